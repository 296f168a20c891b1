/* A preload that has waiting ranks sleep, so that dozens of jobs can share two cores.

   Unlike nap_when_idle.c, it only makes tail calls. A frame of ours under an MPI call would pass for a callback
   of the program's, and that doubt would spare the job whatever else mpiq got wrong. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

enum { NAP_MICROSECONDS = 4000, POLLS_PER_NAP = 64 };

/* Open MPI calls this with mpi_yield_when_idle. */
int sched_yield(void)
{
    return usleep(NAP_MICROSECONDS);
}

/* For MPICH. What it returns is a count of events, which MPICH does not use. */
int ucp_worker_progress(void *worker)
{
    static int (*real)(void *);
    static __thread unsigned polls __attribute__((tls_model("initial-exec")));
    if (!real)
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    return ++polls % POLLS_PER_NAP ? real(worker) : usleep(NAP_MICROSECONDS);
}
