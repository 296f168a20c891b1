/* Two ranks print the median of several trials, in nanoseconds per 4-byte message or collective.
 * With "ratio", trials take turns to go through any preload and straight to MPI, and the median ratio is printed.
 * Usage: latency blocking|ping-pong|wildcard|threads|window|allreduce|barrier|allgather|alltoallv|
 *                allgather_in_place|iallreduce [ratio] */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_FLIGHT 64
#define TRIALS 201
#define FUNCTIONS(each) \
    each(Send) each(Recv) each(Isend) each(Irecv) each(Wait) each(Waitall) \
    each(Allreduce) each(Barrier) each(Allgather) each(Alltoallv) each(Iallreduce)

#define DECLARE(name) __typeof__(MPI_##name) *name;
static struct functions { FUNCTIONS(DECLARE) } preloaded, straight, mpi;
static int rank, source, data[IN_FLIGHT + 1];

static void blocking(void)
{
    if (rank == 1)
        mpi.Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    mpi.Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        mpi.Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void ping_pong(void)
{
    MPI_Request request;
    mpi.Irecv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, &request);
    if (rank == 1)
        mpi.Wait(&request, MPI_STATUS_IGNORE);
    mpi.Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        mpi.Wait(&request, MPI_STATUS_IGNORE);
}

static void window(void)
{
    MPI_Request requests[IN_FLIGHT];
    for (int index = 0; index < IN_FLIGHT; index++)
        rank == 0 ? mpi.Isend(data + index, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, requests + index)
                  : mpi.Irecv(data + index, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, requests + index);
    mpi.Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    rank == 0 ? mpi.Recv(data + IN_FLIGHT, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
              : mpi.Send(data + IN_FLIGHT, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
}

static void allreduce(void) { mpi.Allreduce(data, data + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

static void barrier(void) { mpi.Barrier(MPI_COMM_WORLD); }

static void allgather(void) { mpi.Allgather(data, 1, MPI_INT, data + 1, 1, MPI_INT, MPI_COMM_WORLD); }

static void allgather_in_place(void)
{
    mpi.Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, 1, MPI_INT, MPI_COMM_WORLD);
}

static void iallreduce(void)
{
    MPI_Request request;
    mpi.Iallreduce(data, data + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    mpi.Wait(&request, MPI_STATUS_IGNORE);
}

static void alltoallv(void)
{
    static const int counts[] = {1, 1}, offsets[] = {0, 1};
    mpi.Alltoallv(data, counts, offsets, MPI_INT, data + 2, counts, offsets, MPI_INT, MPI_COMM_WORLD);
}

#define PATTERN(name, messages) {#name, name, messages}
static const struct pattern { const char *name; void (*run)(void); int messages; } patterns[] = {
    PATTERN(ping_pong, 2), PATTERN(blocking, 2), PATTERN(window, IN_FLIGHT), PATTERN(allreduce, 1),
    PATTERN(barrier, 1), PATTERN(allgather, 1), PATTERN(alltoallv, 1), PATTERN(allgather_in_place, 1),
    PATTERN(iallreduce, 1),
};

/* MPI's library is found by a function that no preload has. */
static void find_functions(void)
{
    Dl_info library;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Wtick"), &library);
    void *handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
#define FIND(name) preloaded.name = dlsym(RTLD_DEFAULT, "MPI_" #name), straight.name = dlsym(handle, "MPI_" #name);
    FUNCTIONS(FIND)
}

static double trial(const struct pattern *pattern, const struct functions *functions)
{
    int rounds = 2048 / pattern->messages;
    mpi = *functions;
    double start = MPI_Wtime();
    for (int round = 0; round < rounds; round++)
        pattern->run();
    return (MPI_Wtime() - start) * 1e9 / (rounds * pattern->messages);
}

static int compare(const void *one, const void *other) { return *(double *)one < *(double *)other ? -1 : 1; }

int main(int argc, char **argv)
{
    const struct pattern *pattern = patterns;
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++)
        if (!strcmp(argv[1], patterns[index].name))
            pattern = patterns + index;
    int level;
    double results[TRIALS];
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    source = strcmp(argv[1], "wildcard") ? 1 - rank : MPI_ANY_SOURCE;
    find_functions();
    for (int index = 0; index < TRIALS; index++) {
        results[index] = trial(pattern, &preloaded);
        if (argc > 2)
            results[index] /= trial(pattern, &straight);
    }
    qsort(results, TRIALS, sizeof *results, compare);
    if (rank == 0)
        printf("%f\n", results[TRIALS / 2]);
    return MPI_Finalize();
}
