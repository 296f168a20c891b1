/* Healthy jobs whose ranks wait in receives for 5 s, until something that no queue shows releases them. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { PAUSE_SECONDS = 5 };

static int word;

static void receive(int source, MPI_Comm comm)
{
    int received;
    MPI_Recv(&received, 1, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE);
}

static void send_once(int number)
{
    signal(number, SIG_IGN);
    MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void signal_from_orphan(void)
{
    char command[80];
    signal(SIGUSR1, send_once);
    snprintf(command, sizeof command, "(sleep %d; kill -USR1 %d) &", PAUSE_SECONDS, getpid());
    if (system(command))
        abort();
}

static void signal_at_cpu_limit(void)
{
    signal(SIGXCPU, send_once);
    setrlimit(RLIMIT_CPU, &(struct rlimit){PAUSE_SECONDS, 100});
}

/* With -O2 it leaves no frame. */
__attribute__((noipa)) int pthread_join_until(pthread_t thread, const struct timespec *deadline)
{
    return pthread_timedjoin_np(thread, NULL, deadline);
}

static void *await_answer(void *unused)
{
    receive(1, MPI_COMM_WORLD);
    return unused;
}

static void send_after_timed_join(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, await_answer, NULL);
    pthread_join_until(thread, &(struct timespec){time(NULL) + PAUSE_SECONDS});
    MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    pthread_join(thread, NULL);
}

#ifdef WITH_TOOL_INTERFACE
#include "ready.h"

static void *send_much_later(void *unused)
{
    sleep(20 * PAUSE_SECONDS);
    MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return unused;
}
#endif

#ifdef WITH_HOOK
static double due;

static int send_when_due(MPIX_Async_thing thing)
{
    MPI_Request request;
    if (MPI_Wtime() < due)
        return MPIX_ASYNC_NOPROGRESS;
    MPI_Isend(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    return MPIX_ASYNC_DONE;
}
#endif

#ifdef WITH_REVOKE
static void revoke_late(int rank)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 2) {
        sleep(PAUSE_SECONDS);
        MPIX_Comm_revoke(comm);
    } else {
        receive(1 - rank, comm);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
#endif

int main(int argc, char **argv)
{
    int rank, level;
    MPI_Init_thread(&argc, &argv, strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#ifdef WITH_TOOL_INTERFACE
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    ready(rank, "");
    if (rank == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, send_much_later, NULL);
        receive(1, MPI_COMM_WORLD);
        pthread_join(thread, NULL);
        return MPI_Finalize();
    }
#endif
#ifdef WITH_REVOKE
    revoke_late(rank);
    return MPI_Finalize();
#endif
    if (rank == 1) {
        receive(0, MPI_COMM_WORLD);
        MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return MPI_Finalize();
    }
    if (!strcmp(argv[1], "joined_thread")) {
        send_after_timed_join();
        return MPI_Finalize();
    }
    if (!strcmp(argv[1], "orphan"))
        signal_from_orphan();
    if (!strcmp(argv[1], "cpu_limit"))
        signal_at_cpu_limit();
#ifdef WITH_HOOK
    due = MPI_Wtime() + PAUSE_SECONDS;
    MPIX_Async_start(send_when_due, NULL, MPIX_STREAM_NULL);
#endif
    receive(1, MPI_COMM_WORLD);
    return MPI_Finalize();
}
