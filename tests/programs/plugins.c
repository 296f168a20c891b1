/* plugins now|lazy early|late FIRST SECOND [stay]: loads two builds of libplugin.c privately, and uses both.
   The second is loaded before or after the first has initialised its MPI. */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void call(void *plugin, const char *name)
{
    assert(plugin);
    ((void (*)(void))dlsym(plugin, name))();
}

int main(int argc, char **argv)
{
    int binding = strcmp(argv[1], "now") ? RTLD_LAZY : RTLD_NOW;
    void *first = dlopen(argv[3], binding);
    if (!strcmp(argv[2], "early"))
        dlopen(argv[4], binding);
    call(first, "begin");
    void *second = dlopen(argv[4], binding);
    call(second, "begin");
    if (argc > 5) {
        FILE *file = fopen("draft", "w");
        assert(fprintf(file, "%d\n", getpid()) > 0 && !fclose(file) && !rename("draft", "ready.0"));
        pause();
    }
    call(first, "end");
    call(second, "end");
    return 0;
}
