/* Two ranks print the median of several trials, in nanoseconds per 4-byte message or collective.
 * Usage: latency blocking|ping-pong|wildcard|threads|window|allreduce|barrier|alltoallv */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_FLIGHT 64
#define TRIALS 41

static int rank, source, data[IN_FLIGHT + 1];

static void blocking(void)
{
    if (rank == 1)
        MPI_Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void ping_pong(void)
{
    MPI_Request request;
    MPI_Irecv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, &request);
    if (rank == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void window(void)
{
    MPI_Request requests[IN_FLIGHT];
    for (int index = 0; index < IN_FLIGHT; index++)
        rank == 0 ? MPI_Isend(data + index, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, requests + index)
                  : MPI_Irecv(data + index, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, requests + index);
    MPI_Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    rank == 0 ? MPI_Recv(data + IN_FLIGHT, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
              : MPI_Send(data + IN_FLIGHT, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
}

static void allreduce(void) { MPI_Allreduce(data, data + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static void alltoallv(void)
{
    static const int counts[] = {1, 1}, offsets[] = {0, 1};
    MPI_Alltoallv(data, counts, offsets, MPI_INT, data + 2, counts, offsets, MPI_INT, MPI_COMM_WORLD);
}

#define PATTERN(name, messages) {#name, name, messages}
static const struct { const char *name; void (*run)(void); int messages; } patterns[] = {
    PATTERN(blocking, 2), PATTERN(window, IN_FLIGHT), PATTERN(allreduce, 1), PATTERN(barrier, 1), PATTERN(alltoallv, 1),
};

static int compare(const void *one, const void *other) { return *(double *)one < *(double *)other ? -1 : 1; }

int main(int argc, char **argv)
{
    void (*exchange)(void) = ping_pong;
    int messages = 2, level;
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++)
        if (!strcmp(argv[1], patterns[index].name))
            exchange = patterns[index].run, messages = patterns[index].messages;
    int rounds = 8000 / messages;
    double times[TRIALS];
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    source = strcmp(argv[1], "wildcard") ? 1 - rank : MPI_ANY_SOURCE;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = MPI_Wtime();
        for (int round = 0; round < rounds; round++)
            exchange();
        times[trial] = (MPI_Wtime() - start) * 1e9 / (rounds * messages);
    }
    qsort(times, TRIALS, sizeof *times, compare);
    if (rank == 0)
        printf("%f\n", times[TRIALS / 2]);
    return MPI_Finalize();
}
