/* A preload that has an idle rank sleep instead of spin in UCX, so that ten ranks can share two cores. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*real)(void *);
    static __thread unsigned idle_polls;
    if (!real)
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    idle_polls = events ? 0 : idle_polls + 1;
    if (idle_polls % 256 == 255)
        usleep(1);
    return events;
}
