/* Makes enough rounds of calls to be favoured by the recorder's lock, and runs the last one instruction at a time, which x86-64 lets a program do.
 * After as many as the second argument says, MPI is called by another "thread" or by the signal's "handler".
 * It then leaves one receive open, prints whether the round was long enough, and sleeps. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define WORLD MPI_COMM_WORLD
enum { TRAP_FLAG = 0x100, PATIENCE_NS = 2000000 };
static volatile int steps_left;
static int has_thread;
static sem_t may_probe, has_probed;

static __attribute__((noinline)) void make_calls(void)
{
    static int word;
    static MPI_Request requests[3];
    MPI_Irecv(&word, 1, MPI_INT, 0, 7, WORLD, &requests[0]);
    MPI_Isend(&word, 1, MPI_INT, 0, 7, WORLD, &requests[1]);
    MPI_Ibarrier(WORLD, &requests[2]);
    MPI_Send(&word, 1, MPI_INT, 0, 7, WORLD);
    MPI_Recv(&word, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void probe(void)
{
    int flag;
    MPI_Iprobe(0, 1, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void *probe_when_told(void *unused)
{
    sem_wait(&may_probe);
    probe();
    sem_post(&has_probed);
    return unused;
}

/* The wait is short, since the other thread may in turn be waiting for this one. */
static void let_thread_probe(void)
{
    sem_post(&may_probe);
    for (int naps = 0; naps < 20 && sem_trywait(&has_probed); naps++)
        nanosleep(&(struct timespec){.tv_nsec = PATIENCE_NS / 20}, NULL);
}

static void after_instruction(int signal, siginfo_t *details, void *context)
{
    if (--steps_left > 0)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    has_thread ? let_thread_probe() : probe();
}

int main(int argc, char **argv)
{
    pthread_t thread;
    MPI_Request left_open;
    has_thread = !strcmp(argv[1], "thread");
    steps_left = atoi(argv[2]);
    sem_init(&may_probe, 0, 0);
    sem_init(&has_probed, 0, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_instruction, .sa_flags = SA_SIGINFO}, NULL);
    MPI_Init(NULL, NULL);
    probe();
    pthread_create(&thread, NULL, probe_when_told, NULL);
    /* All from one place, since a new call path takes very many instructions to unwind. */
    for (volatile int round = 1; round <= 100; round++) {
        __writeeflags(__readeflags() | TRAP_FLAG * (round / 100));
        make_calls();
    }
    __writeeflags(__readeflags() & ~TRAP_FLAG);

    if (has_thread && steps_left <= 0)
        pthread_join(thread, NULL);
    MPI_Irecv(&argc, 1, MPI_INT, 0, 99, WORLD, &left_open);
    puts(steps_left > 0 ? "too short" : "interrupted");
    fflush(stdout);
    return pause();
}
