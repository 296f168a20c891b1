/* A launcher with a process table and no debug types, which starts nothing.
 * Usage: false_launcher [ABORT-STRING] -- HOST PID HOST PID ... */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct { char *host, *executable; int pid; } *MPIR_proctable;
int MPIR_proctable_size, MPIR_debug_state = 1;
char *MPIR_debug_abort_string;

int main(int argc, char **argv)
{
    if (strcmp(*++argv, "--"))
        MPIR_debug_abort_string = *argv++, MPIR_debug_state = 2;
    MPIR_proctable = calloc(argc, sizeof *MPIR_proctable);
    for (argv++; *argv; argv += 2)
        MPIR_proctable[MPIR_proctable_size].host = argv[0], MPIR_proctable[MPIR_proctable_size++].pid = atoi(argv[1]);
    return pause();
}
