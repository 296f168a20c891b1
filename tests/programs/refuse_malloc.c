/* A preload that refuses the recorder, and only the recorder, any large block. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    Dl_info caller;
    int refuse = size > 50000 && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "recorder");
    return refuse ? NULL : __libc_malloc(size);
}
