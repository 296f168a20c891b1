/* Two ranks print the median of several trials, in nanoseconds per 4-byte message or collective.
 * With "ratio", trials take turns to go through any preload and straight to MPI, and the median ratio is printed,
 * followed by the straight time. With -DTHROUGH_FORTRAN, the first of each turn makes its allreduce as Fortran does.
 * Usage: latency PATTERN [ratio], where "wildcard" and "threads" are kinds of ping_pong */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_FLIGHT 64
#define TRIALS 41
#define FUNCTIONS(each) \
    each(Send) each(Recv) each(Isend) each(Irecv) each(Wait) each(Waitall) \
    each(Allreduce) each(Barrier) each(Allgather) each(Alltoallv) each(Alltoallw) each(Iallreduce) \
    each(Reduce_scatter) each(Bcast) each(Gatherv)

#define DECLARE(name) __typeof__(MPI_##name) *name;
static struct functions { FUNCTIONS(DECLARE) } preloaded, straight, mpi;
static int rank, source, root, data[IN_FLIGHT + 1];
static const int ones[] = {1, 1}, places[] = {0, 1};
static MPI_Comm bridge;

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
    mpi.Alltoallv(data, ones, places, MPI_INT, data + 2, ones, places, MPI_INT, MPI_COMM_WORLD);
}

static void alltoallw(void)
{
    static const int offsets[] = {0, sizeof *data};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT};
    mpi.Alltoallw(data, ones, offsets, types, data + 2, ones, offsets, types, MPI_COMM_WORLD);
}

static void reduce_scatter(void) { mpi.Reduce_scatter(data, data + 2, ones, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

static void between_groups(void) { mpi.Allreduce(data, data + 1, 1, MPI_INT, MPI_SUM, bridge); }

/* The ranks take turns as the root, so that each call waits for the one before. */
static void bcast(void) { mpi.Bcast(data, 1, MPI_INT, root ^= 1, MPI_COMM_WORLD); }

static void gatherv(void) { mpi.Gatherv(data, 1, MPI_INT, data + 1, ones, places, MPI_INT, root ^= 1, MPI_COMM_WORLD); }

/* The root runs ahead, so many are in flight. */
static void bcast_stream(void) { mpi.Bcast(data, 1, MPI_INT, 0, MPI_COMM_WORLD); }

#define PATTERN(name, messages) {#name, name, messages}
static const struct pattern { const char *name; void (*run)(void); int messages; } patterns[] = {
    PATTERN(ping_pong, 2), PATTERN(blocking, 2), PATTERN(window, IN_FLIGHT), PATTERN(allreduce, 1),
    PATTERN(barrier, 1), PATTERN(allgather, 1), PATTERN(alltoallv, 1), PATTERN(allgather_in_place, 1),
    PATTERN(iallreduce, 1), PATTERN(alltoallw, 1), PATTERN(reduce_scatter, 1), PATTERN(between_groups, 1),
    PATTERN(bcast, 1), PATTERN(gatherv, 1), PATTERN(bcast_stream, 1),
};

#ifdef THROUGH_FORTRAN
void mpi_allreduce_(const void *, void *, MPI_Fint *, MPI_Fint *, MPI_Fint *, MPI_Fint *, MPI_Fint *);

/* Its handles are the same in every call. */
static int fortran_allreduce(const void *terms, void *sums, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    static MPI_Fint handles[3], error = -1;
    if (error < 0)
        handles[0] = MPI_Type_c2f(datatype), handles[1] = MPI_Op_c2f(op), handles[2] = MPI_Comm_c2f(comm);
    mpi_allreduce_(terms, sums, &count, handles, handles + 1, handles + 2, &error);
    return error;
}
#endif

/* MPI's library is found by a function that no preload has. */
static void find_functions(void)
{
    Dl_info library;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Wtick"), &library);
    void *handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
#define FIND(name) preloaded.name = dlsym(RTLD_DEFAULT, "MPI_" #name), straight.name = dlsym(handle, "MPI_" #name);
    FUNCTIONS(FIND)
#ifdef THROUGH_FORTRAN
    preloaded.Allreduce = fortran_allreduce;
#endif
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

static double median(double *values)
{
    qsort(values, TRIALS, sizeof *values, compare);
    return values[TRIALS / 2];
}

int main(int argc, char **argv)
{
    const struct pattern *pattern = patterns;
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++)
        if (!strcmp(argv[1], patterns[index].name))
            pattern = patterns + index;
    int level;
    double times[TRIALS], straight_times[TRIALS], ratios[TRIALS];
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    source = strcmp(argv[1], "wildcard") ? 1 - rank : MPI_ANY_SOURCE;
    if (pattern->run == between_groups)
        MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 0, &bridge);
    find_functions();
    for (int index = 0; index < TRIALS; index++) {
        times[index] = trial(pattern, &preloaded);
        if (argc > 2) {
            straight_times[index] = trial(pattern, &straight);
            ratios[index] = times[index] / straight_times[index];
        }
    }
    if (rank == 0 && argc > 2)
        printf("%f %f\n", median(ratios), median(straight_times));
    else if (rank == 0)
        printf("%f\n", median(times));
    return MPI_Finalize();
}
