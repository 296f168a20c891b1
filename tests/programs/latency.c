/* Prints the median of several trials, in nanoseconds for each 4-byte message, collective or call. It takes two
 * ranks, but "two_threads" takes one. With "ratio", trials take turns to go through any preload and straight to MPI,
 * and the median ratio is printed, followed by the straight time. With -DTHROUGH_FORTRAN, the first of each turn makes
 * its allreduce as Fortran does.
 * Usage: latency PATTERN [ratio] */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IN_FLIGHT = 64, OUT_OF_ORDER = 32, HALO = 4, TRIALS = 41, PER_TRIAL = 2048 };
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define FUNCTIONS(each) \
    each(Send) each(Recv) each(Isend) each(Irecv) each(Wait) each(Waitall) each(Test) each(Sendrecv) \
    each(Send_init) each(Recv_init) each(Startall) each(Request_free) each(Iprobe) each(Mprobe) each(Mrecv) \
    each(Put) each(Get) each(Fetch_and_op) each(Win_flush) each(Comm_dup) each(Comm_free) \
    each(Allreduce) each(Barrier) each(Alltoallv) each(Iallreduce) each(Bcast)

#define DECLARE(name) __typeof__(MPI_##name) *name;
static struct functions { FUNCTIONS(DECLARE) } preloaded, straight, mpi;
static int rank, source, root, data[IN_FLIGHT + 1];
static const int ones[] = {1, 1}, places[] = {0, 1};
static MPI_Win exposed;
static MPI_Comm of_thread[2];

static void ping_pong(void)
{
    if (rank == 1)
        mpi.Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    mpi.Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        mpi.Recv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void posted_ping_pong(void)
{
    MPI_Request request;
    mpi.Irecv(data, 1, MPI_INT, source, 1, MPI_COMM_WORLD, &request);
    if (rank == 1)
        mpi.Wait(&request, MPI_STATUS_IGNORE);
    mpi.Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        mpi.Wait(&request, MPI_STATUS_IGNORE);
}

static void in_flight(void)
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

/* The ranks take turns as the root, so that each call waits for the one before. */
static void bcast(void) { mpi.Bcast(data, 1, MPI_INT, root ^= 1, WORLD); }

static void sendrecv(void) { mpi.Sendrecv(data, 1, MPI_INT, 1 - rank, 1, data + 1, 1, MPI_INT, source, 1, WORLD, IGNORE); }

/* A whole trial, with requests of its own. */
static void persistent_halo(void)
{
    MPI_Request requests[HALO];
    for (int tag = 0; tag < HALO / 2; tag++) {
        mpi.Recv_init(data + tag, 1, MPI_INT, source, tag, WORLD, requests + tag);
        mpi.Send_init(data + HALO, 1, MPI_INT, 1 - rank, tag, WORLD, requests + HALO / 2 + tag);
    }
    for (int round = 0; round < PER_TRIAL / HALO; round++) {
        mpi.Startall(HALO, requests);
        mpi.Waitall(HALO, requests, MPI_STATUSES_IGNORE);
    }
    for (int index = 0; index < HALO; index++)
        mpi.Request_free(requests + index);
}

static void test_loop(void)
{
    MPI_Request requests[2];
    mpi.Irecv(data, 1, MPI_INT, source, 1, WORLD, requests);
    mpi.Isend(data + 1, 1, MPI_INT, 1 - rank, 1, WORLD, requests + 1);
    for (int index = 0; index < 2; index++)
        for (int has_ended = 0; !has_ended;)
            mpi.Test(requests + index, &has_ended, IGNORE);
}

static void out_of_order(void)
{
    MPI_Request requests[OUT_OF_ORDER];
    for (int index = 0; index < OUT_OF_ORDER / 2; index++)
        mpi.Irecv(data + index, 1, MPI_INT, source, index, WORLD, requests + index);
    for (int index = 0; index < OUT_OF_ORDER / 2; index++)
        mpi.Isend(data + IN_FLIGHT, 1, MPI_INT, 1 - rank, index, WORLD, requests + OUT_OF_ORDER / 2 + index);
    for (int index = 0; index < OUT_OF_ORDER; index++)
        mpi.Wait(requests + index * 13 % OUT_OF_ORDER, IGNORE);
}

static void matched_probe(void)
{
    MPI_Message message;
    MPI_Status status;
    if (rank == 0)
        mpi.Send(data + 1, 1, MPI_INT, 1, 1, WORLD);
    mpi.Mprobe(source, 1, WORLD, &message, &status);
    mpi.Mrecv(data, 1, MPI_INT, &message, IGNORE);
    if (rank == 1)
        mpi.Send(data + 1, 1, MPI_INT, 0, 1, WORLD);
}

static void empty_probe(void) { mpi.Iprobe(source, 9, WORLD, data, IGNORE); }

static void put(void) { mpi.Put(data, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, exposed), mpi.Win_flush(1 - rank, exposed); }

static void get(void) { mpi.Get(data, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, exposed), mpi.Win_flush(1 - rank, exposed); }

static void fetch_and_op(void)
{
    mpi.Fetch_and_op(data, data + 1, MPI_INT, 1 - rank, 0, MPI_SUM, exposed);
    mpi.Win_flush(1 - rank, exposed);
}

static void churn(void)
{
    MPI_Comm copy;
    mpi.Comm_dup(WORLD, &copy);
    mpi.Barrier(copy);
    mpi.Comm_free(&copy);
}

static void *talk_to_self(void *communicator)
{
    int words[2] = {0};
    for (int round = 0; round < 4 * PER_TRIAL; round++)
        mpi.Sendrecv(words, 1, MPI_INT, 0, 1, words + 1, 1, MPI_INT, 0, 1, *(MPI_Comm *)communicator, IGNORE);
    return NULL;
}

/* A whole trial. */
static void two_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, talk_to_self, of_thread + 1);
    talk_to_self(of_thread);
    pthread_join(thread, NULL);
}

#define PATTERN(name, count) {#name, name, count}
static const struct pattern { const char *name; void (*run)(void); int count; } patterns[] = {
    PATTERN(ping_pong, 2), PATTERN(posted_ping_pong, 2), {"wildcard", posted_ping_pong, 2},
    {"after_second_thread", ping_pong, 2}, PATTERN(two_threads, 8 * PER_TRIAL), PATTERN(in_flight, IN_FLIGHT),
    PATTERN(sendrecv, 1), PATTERN(persistent_halo, PER_TRIAL), PATTERN(test_loop, 1), PATTERN(out_of_order, OUT_OF_ORDER),
    PATTERN(matched_probe, 2), PATTERN(empty_probe, 1), PATTERN(put, 1), PATTERN(get, 1), PATTERN(fetch_and_op, 1),
    PATTERN(churn, 1), PATTERN(allreduce, 1), PATTERN(barrier, 1), PATTERN(alltoallv, 1), PATTERN(iallreduce, 1),
    PATTERN(bcast, 1), {0},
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

/* The recorder leads even calls by the library's handle back to itself, so the addresses come from the file. */
static void find_functions(void)
{
    Dl_info library;
    char text[4096];
    size_t offset;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Wtick"), &library);
    snprintf(text, sizeof text, "nm -D --defined-only '%s'", library.dli_fname);
    FILE *symbols = popen(text, "r");
    while (fscanf(symbols, "%zx %*c %4095s", &offset, text) == 2) {
#define MATCH(name) if (!strcmp(text, "PMPI_" #name)) straight.name = library.dli_fbase + offset;
        FUNCTIONS(MATCH)
    }
    pclose(symbols);
#define FIND(name) preloaded.name = dlsym(RTLD_DEFAULT, "MPI_" #name);
    FUNCTIONS(FIND)
#ifdef THROUGH_FORTRAN
    preloaded.Allreduce = fortran_allreduce;
#endif
}

static double trial(const struct pattern *pattern, const struct functions *functions)
{
    int rounds = (PER_TRIAL + pattern->count - 1) / pattern->count;
    mpi = *functions;
    double start = MPI_Wtime();
    for (int round = 0; round < rounds; round++)
        pattern->run();
    return (MPI_Wtime() - start) * 1e9 / (rounds * pattern->count);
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
    while (strcmp(argv[1], pattern->name))
        pattern++;
    int level, has_threads = strstr(argv[1], "thread") != NULL, *memory;
    int is_one_sided = pattern->run == put || pattern->run == get || pattern->run == fetch_and_op;
    double times[TRIALS], straight_times[TRIALS], ratios[TRIALS];
    find_functions();
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    source = strcmp(argv[1], "wildcard") ? 1 - rank : MPI_ANY_SOURCE;
    if (has_threads) {
        MPI_Comm_dup(MPI_COMM_SELF, of_thread);
        MPI_Comm_dup(MPI_COMM_SELF, of_thread + 1);
        mpi = preloaded;
        two_threads();
    }
    if (is_one_sided) {
        MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &memory, &exposed);
        MPI_Win_lock_all(0, exposed);
    }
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
    if (is_one_sided) {
        MPI_Win_unlock_all(exposed);
        MPI_Win_free(&exposed);
    }
    return MPI_Finalize();
}
