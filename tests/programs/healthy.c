/* Correct programs for three ranks, which look deadlocked while one rank pauses. Usage: healthy CASE */
#include "librtask.h"
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE

static int rank, word;
static char megabyte[1 << 20];

static void pause_rank(int pauser, enum place place)
{
    if (rank == pauser)
        plan_pause(place, 0);
}

static void pause_here(int pauser)
{
    pause_rank(pauser, IN_PROGRAM);
    maybe_pause(IN_PROGRAM);
}

/* Rank 0 finishes a collective and frees its communicator, while rank 1 still waits for something else. */
static void free_early(int later_frees)
{
    MPI_Comm copy;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 1)
        MPI_Irecv(&word, 1, MPI_INT, 2, 1, WORLD, &requests[0]);
    MPI_Ibarrier(copy, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&copy);
    while (later_frees--) {
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
        MPI_Comm_free(&copy);
    }
    pause_here(2);
    if (rank == 2)
        MPI_Send(&word, 1, MPI_INT, 1, 1, WORLD);
    MPI_Barrier(WORLD);
}

static void freed(void)
{
    free_early(0);
}

static void freed_long_ago(void)
{
    free_early(100);
}

static void slow_operator(void)
{
    MPI_Comm copy;
    MPI_Op sum;
    MPI_Op_create(pausing_sum, 1, &sum);
    MPI_Comm_dup(WORLD, &copy);
    pause_rank(0, IN_OPERATOR);
    MPI_Reduce(&rank, &word, 1, MPI_INT, sum, 0, copy);
    MPI_Comm_free(&copy);
    MPI_Barrier(WORLD);
}

static void finalize_callback(void)
{
    send_on_free(MPI_COMM_SELF, 2, 0);
    pause_rank(2, IN_CALLBACK);
}

static MPI_Request last_request;

static int wait_by_tail_call(MPI_Comm communicator, int key, void *value, void *unused)
{
    return MPI_Wait(&last_request, NO_STATUS);
}

/* Rank 0's first callback leaves no frame while it waits for rank 2. Its second sends to rank 1. */
static void finalize_tail_call(void)
{
    int key;
    if (rank == 0) {
        MPI_Irecv(&word, 1, MPI_INT, 2, 1, WORLD, &last_request);
        send_on_free(MPI_COMM_SELF, 0, 1);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, wait_by_tail_call, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    } else if (rank == 1) {
        MPI_Recv(&word, 1, MPI_INT, 0, LIBRARY_TAG + 1, WORLD, NO_STATUS);
    } else {
        pause_here(2);
        MPI_Send(&word, 1, MPI_INT, 0, 1, WORLD);
    }
}

static void finalize_in_tool(void)
{
    pause_rank(1, IN_PROGRAM);
}

/* Rank 0's broadcast is refused, so that it has made one call more than the others. */
static void refused_collective(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0 && MPI_Bcast(&word, 1, MPI_INT, 99, WORLD) == MPI_SUCCESS)
        abort();
    if (rank == 0)
        MPI_Irecv(&word, 1, MPI_INT, 2, 1, WORLD, &requests[0]);
    MPI_Ibarrier(WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    pause_here(2);
    if (rank != 0)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, rank == 2 ? 0 : MPI_PROC_NULL, 1, 0, 2, WORLD, NO_STATUS);
    for (int peer = 1; rank == 0 && peer < 3; peer++)
        MPI_Send(&word, 1, MPI_INT, peer, 2, WORLD);
}

/* Rank 0 needs either a collective with the slow rank 2, or a message that rank 1 sends only in reply. */
static void either_request(void)
{
    MPI_Comm pair;
    MPI_Request requests[2];
    int which, total;
    MPI_Comm_split(WORLD, rank == 1, rank, &pair);
    pause_here(2);
    MPI_Iallreduce(&rank, &total, 1, MPI_INT, MPI_SUM, pair, &requests[0]);
    if (rank == 0) {
        MPI_Irecv(&word, 1, MPI_INT, 1, 1, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &which, NO_STATUS);
        MPI_Send(&rank, 1, MPI_INT, 1, 1, WORLD);
    }
    MPI_Waitall(rank == 0 ? 2 : 1, requests, MPI_STATUSES_IGNORE);
    if (rank == 1) {
        MPI_Recv(&word, 1, MPI_INT, 0, 1, WORLD, NO_STATUS);
        MPI_Send(&word, 1, MPI_INT, 0, 1, WORLD);
    }
}

/* Ranks 0 and 1 wait for each other, but a collective that they have begun can end once rank 2 joins it. */
static void in_background(void)
{
    MPI_Request request;
    int total;
    pause_here(2);
    MPI_Iallreduce(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 1)
        MPI_Recv(&word, 1, MPI_INT, 0, 1, WORLD, NO_STATUS);
    MPI_Wait(&request, NO_STATUS);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 1, WORLD);
}

/* Ranks 0 and 1 wait for each other, until another thread of rank 0 sends. */
static void wait_for_thread(void)
{
    if (rank < 2)
        MPI_Recv(&word, 1, MPI_INT, 1 - rank, LIBRARY_TAG, WORLD, NO_STATUS);
    if (rank == 1)
        MPI_Send(&word, 1, MPI_INT, 0, LIBRARY_TAG, WORLD);
}

static void library_thread(void)
{
    pthread_t thread;
    pause_rank(0, IN_THREAD);
    if (rank == 0)
        pthread_create(&thread, NULL, send_from_thread, (void *)1);
    wait_for_thread();
    if (rank == 0)
        pthread_join(thread, NULL);
}

static void on_timer(union sigval unused)
{
    send_from_thread((void *)1);
}

/* No thread runs the program's code until the timer fires. Rank 2 only tells the test when to look. */
static void timer(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
    if (rank == 0 && !timer_create(CLOCK_MONOTONIC, &event, &timer))
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {.tv_sec = 3}}, NULL);
    pause_here(2);
    wait_for_thread();
    MPI_Barrier(WORLD);
}

/* The first task ends in a tail call, and so leaves no frame of the program's. */
static void openmp_task(void)
{
    int order;
    pause_here(2);
#pragma omp parallel num_threads(2)
#pragma omp master
    {
        if (rank == 0) {
#pragma omp task depend(out : order)
            sleep(3);
#pragma omp task depend(in : order)
            send_from_thread((void *)1);
        }
        wait_for_thread();
    }
}

static void write_slowly(MPI_Comm communicator, int pauser, enum place place)
{
#if defined OPEN_MPI || defined MPIO_INCLUDE
    MPI_File file;
    MPI_File_open(communicator, "slow.data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    pause_rank(pauser, place);
    MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, NO_STATUS);
    MPI_File_close(&file);
#else
    pause_rank(pauser, place);
#endif
    end_pause();
}

static void slow_close(void)
{
    write_slowly(WORLD, 1, IN_CLOSE);
    MPI_Barrier(WORLD);
}

/* Ranks 1 and 2 both ask for a lock that rank 0 is too busy to grant. */
static void lock_at(enum place place)
{
    MPI_Win window;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0 && place == IN_WRITE) {
        write_slowly(MPI_COMM_SELF, 0, place);
    } else if (rank == 0) {
        pause_rank(0, place);
        maybe_pause(IN_PROGRAM);
    } else {
        while (access("paused.0", F_OK))
            usleep(1000);
        usleep(10000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void lock_at_writer(void)
{
    lock_at(IN_WRITE);
}

static void lock_at_stopped(void)
{
    lock_at(BY_SIGNAL);
}

/* Of rank 1's two requests, the one from the finalized rank 0 has ended. */
static void early_finalizer(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Send(&word, 1, MPI_INT, 1, 1, WORLD);
    } else if (rank == 1) {
        while (access("paused.0", F_OK))
            usleep(1000);
        MPI_Irecv(&word, 1, MPI_INT, 0, 1, WORLD, &requests[0]);
        MPI_Isend(megabyte, sizeof megabyte, MPI_BYTE, 2, 1, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Irecv(megabyte, sizeof megabyte, MPI_BYTE, 1, 1, WORLD, &requests[0]);
        write_slowly(MPI_COMM_SELF, 2, IN_WRITE);
        MPI_Wait(&requests[0], NO_STATUS);
    }
}

static MPI_Comm by_tag[2];

static void *create_group(void *tag)
{
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, (intptr_t)tag, &by_tag[(intptr_t)tag]);
    return NULL;
}

/* Two threads make communicators of one group, which only their tags tell apart. */
static void group_tags(void)
{
    pthread_t thread;
    MPI_Request requests[2];
    pthread_create(&thread, NULL, create_group, (void *)(intptr_t)(rank % 2));
    create_group((void *)(intptr_t)(1 - rank % 2));
    pthread_join(thread, NULL);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 1, by_tag[0]);
    pause_here(2);
    if (rank == 2)
        MPI_Send(&word, 1, MPI_INT, 1, 1, by_tag[1]);
    if (rank == 1) {
        MPI_Irecv(megabyte, 1, MPI_INT, 0, 1, by_tag[0], &requests[0]);
        MPI_Irecv(&word, 1, MPI_INT, 2, 1, by_tag[1], &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Barrier(WORLD);
}

#if MPI_VERSION >= 4
static void session_outlives_finalize(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Group_free(&group);
    if (rank == 2)
        MPI_Finalize();
    pause_here(2);
    MPI_Bcast(&word, 1, MPI_INT, 2, all);
    if (rank != 2)
        MPI_Finalize();
    MPI_Comm_free(&all);
    exit(MPI_Session_finalize(&session));
}

static void *mark_ready_later(void *request)
{
    usleep(50000);
    MPI_Pready_range(0, 3, *(MPI_Request *)request);
    return NULL;
}

/* Another thread fills the partitions while rank 0 already waits for them, and rank 1 is late to receive. */
static void partitions_from_thread(void)
{
    MPI_Request request, copy;
    pthread_t thread;
    if (rank == 2)
        return;
    if (rank == 0)
        MPI_Psend_init(megabyte, 4, sizeof megabyte / 4, MPI_BYTE, 1, 1, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(megabyte, 4, sizeof megabyte / 4, MPI_BYTE, 0, 1, WORLD, MPI_INFO_NULL, &request);
    if (rank == 1)
        usleep(200000);
    pause_here(1);
    MPI_Start(&request);
    copy = request;
    if (rank == 0)
        pthread_create(&thread, NULL, mark_ready_later, &copy);
    MPI_Wait(&request, NO_STATUS);
    if (rank == 0)
        pthread_join(thread, NULL);
    MPI_Request_free(&request);
}
#endif

#define CASE(name, level) {#name, name, MPI_THREAD_##level}
static const struct {
    const char *name;
    void (*run)(void);
    int level;
} cases[] = {
    CASE(freed, SINGLE),
    CASE(freed_long_ago, SINGLE),
    CASE(slow_operator, SINGLE),
    CASE(finalize_callback, SINGLE),
    CASE(finalize_tail_call, SINGLE),
    CASE(finalize_in_tool, SINGLE),
    CASE(refused_collective, SINGLE),
    CASE(either_request, SINGLE),
    CASE(in_background, SINGLE),
    CASE(library_thread, MULTIPLE),
    CASE(timer, MULTIPLE),
    CASE(openmp_task, MULTIPLE),
    CASE(slow_close, SINGLE),
    CASE(lock_at_writer, SINGLE),
    CASE(lock_at_stopped, SINGLE),
    CASE(early_finalizer, SINGLE),
    CASE(group_tags, MULTIPLE),
#if MPI_VERSION >= 4
    CASE(session_outlives_finalize, SINGLE),
    CASE(partitions_from_thread, MULTIPLE),
#endif
};

int main(int argc, char **argv)
{
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        if (strcmp(cases[index].name, argv[1]))
            continue;
        int level;
        MPI_Init_thread(&argc, &argv, cases[index].level, &level);
        MPI_Comm_rank(WORLD, &rank);
        cases[index].run();
        return MPI_Finalize();
    }
    return 2;
}
