/* Threads in system calls that a stop would cut short or begin again, and one that cannot be stopped.
   Each prints how its call ended, and after how many milliseconds. Usage: sleepers SECONDS */
#define _GNU_SOURCE
#include "ready.h"
#include <errno.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ipc.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

static struct timespec timeout;

static long in_epoll(void)
{
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000 * timeout.tv_sec);
}

static long in_sigtimedwait(void)
{
    sigset_t none;
    sigemptyset(&none);
    return sigtimedwait(&none, NULL, &timeout);
}

static long in_io_getevents(void)
{
    aio_context_t context = 0;
    syscall(SYS_io_setup, 1, &context);
    return syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, &timeout);
}

static long in_socket(void)
{
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = timeout.tv_sec}, sizeof(struct timeval));
    return read(pair[0], pair, 1);
}

static long in_semtimedop(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result = semtimedop(set, &(struct sembuf){.sem_op = -1}, 1, &timeout);
    int error = errno;
    semctl(set, 0, IPC_RMID);
    errno = error;
    return result;
}

static long in_poll(void)
{
    return poll(NULL, 0, 1000 * timeout.tv_sec);
}

/* The parent of a vfork is in state D until its child ends. */
static long in_vfork(void)
{
    if (vfork() == 0)
        _exit(syscall(SYS_nanosleep, &timeout, NULL));
    return 0;
}

static struct sleeper {
    const char *name;
    long (*call)(void);
    pthread_t thread;
} sleepers[] = {
    {"epoll_wait", in_epoll},      {"sigtimedwait", in_sigtimedwait}, {"io_getevents", in_io_getevents},
    {"socket", in_socket},         {"semtimedop", in_semtimedop},     {"poll", in_poll},
    {"vfork", in_vfork},
};

static void *run(void *argument)
{
    struct sleeper *sleeper = argument;
    double start = MPI_Wtime();
    int timed_out = sleeper->call() == 0 || errno == EAGAIN;
    printf("%s %s %.0f\n", sleeper->name, timed_out ? "timed-out" : "failed", 1000 * (MPI_Wtime() - start));
    return NULL;
}

int main(int argc, char **argv)
{
    enum { COUNT = sizeof sleepers / sizeof *sleepers };
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    timeout.tv_sec = atoi(argv[1]);
    for (int index = 0; index < COUNT; index++)
        pthread_create(&sleepers[index].thread, NULL, run, &sleepers[index]);
    ready(0, "");
    for (int index = 0; index < COUNT; index++)
        pthread_join(sleepers[index].thread, NULL);
    return MPI_Finalize();
}
