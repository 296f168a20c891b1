#define _GNU_SOURCE
#include "librtask.h"
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic enum place planned;
static int planned_number, pause_seconds;
static char go[32];

void plan_pause(enum place place, int number)
{
    planned_number = number;
    snprintf(go, sizeof go, "go.%d", number);
    planned = place;
}

void time_pauses(int seconds)
{
    pause_seconds = seconds;
}

void announce_pause(int number, const char *way)
{
    char draft[32], paused[32];
    snprintf(draft, sizeof draft, "draft.%d", (int)getpid());
    snprintf(paused, sizeof paused, "paused.%d", number);
    FILE *file = fopen(draft, "w");
    if (!file || fprintf(file, "%d %s", (int)getpid(), way) < 0 || fclose(file) || rename(draft, paused))
        abort();
}

void sleep_for(int seconds)
{
    for (struct timespec left = {seconds}; nanosleep(&left, &left);)
        continue;
}

static void wait_for_test(void)
{
    while (access(go, F_OK))
        usleep(20000);
}

static void signal_after(int signal, struct timespec delay)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value = delay}, NULL))
        abort();
}

/* The signal comes a little later, and so most often inside an MPI call. */
static void stop_soon(void)
{
    if (pause_seconds)
        signal_after(SIGCONT, (struct timespec){pause_seconds});
    signal_after(SIGSTOP, (struct timespec){.tv_nsec = 1000 * (1 + getpid() % 200)});
}

void maybe_pause(enum place place)
{
    enum place plan = planned;
    if (plan != place && !(plan == BY_SIGNAL && place == IN_PROGRAM))
        return;
    planned = NOWHERE;
    announce_pause(planned_number, plan == BY_SIGNAL ? "stops" : "waits");
    if (plan == BY_SIGNAL)
        stop_soon();
    else if (pause_seconds)
        sleep_for(pause_seconds);
    else
        wait_for_test();
}

void end_pause(void)
{
    if (planned != NOWHERE)
        maybe_pause(planned);
    if (*go && !pause_seconds)
        wait_for_test();
}

void pausing_sum(void *in, void *sum, int *count, MPI_Datatype *type)
{
    maybe_pause(IN_OPERATOR);
    for (int index = 0; index < *count; index++)
        ((int *)sum)[index] += ((int *)in)[index];
}

static int on_free(MPI_Comm communicator, int key, void *value, void *unused)
{
    int rank, from = (intptr_t)value >> 8, to = (intptr_t)value & 0xff;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    maybe_pause(IN_CALLBACK);
    if (rank == from)
        MPI_Send(&rank, 1, MPI_INT, to, LIBRARY_TAG + 1, MPI_COMM_WORLD);
    if (rank == to)
        MPI_Recv(&rank, 1, MPI_INT, from, LIBRARY_TAG + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_SUCCESS;
}

void send_on_free(MPI_Comm communicator, int from, int to)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &key, NULL);
    MPI_Comm_set_attr(communicator, key, (void *)(intptr_t)(from << 8 | to));
}

void *send_from_thread(void *to)
{
    int nothing = 0;
    maybe_pause(IN_THREAD);
    MPI_Send(&nothing, 1, MPI_INT, (intptr_t)to, LIBRARY_TAG, MPI_COMM_WORLD);
    return NULL;
}

static int is_data_file(int descriptor)
{
    char link[32], path[512] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, sizeof path - 1);
    return length > 5 && !strcmp(path + length - 5, ".data");
}

int close(int descriptor)
{
    if (planned == IN_CLOSE && is_data_file(descriptor))
        maybe_pause(IN_CLOSE);
    return syscall(SYS_close, descriptor);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t offset)
{
    if (planned == IN_WRITE && is_data_file(descriptor))
        maybe_pause(IN_WRITE);
    return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off_t offset)
{
    return pwrite(descriptor, bytes, count, offset);
}
