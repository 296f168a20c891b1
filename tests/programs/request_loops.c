/* Rank 0 ends 5,000 receives by a loop of one call on their array, and prints the median
 * of several trials, in nanoseconds per message.
 * Usage: request_loops testany|waitany|testsome */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUESTS 5000
#define TRIALS 11

static int data[REQUESTS], indices[REQUESTS];
static MPI_Request requests[REQUESTS];

static int test_any(void)
{
    int found;
    MPI_Testany(REQUESTS, requests, indices, &found, MPI_STATUS_IGNORE);
    return found;
}

static int wait_any(void)
{
    MPI_Waitany(REQUESTS, requests, indices, MPI_STATUS_IGNORE);
    return 1;
}

static int test_some(void)
{
    int count;
    MPI_Testsome(REQUESTS, requests, &count, indices, MPI_STATUSES_IGNORE);
    return count;
}

static int compare(const void *one, const void *other) { return *(double *)one < *(double *)other ? -1 : 1; }

int main(int argc, char **argv)
{
    int (*end_some)(void) = !strcmp(argv[1], "testany") ? test_any : !strcmp(argv[1], "waitany") ? wait_any : test_some;
    int rank;
    double times[TRIALS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int index = 0; rank == 0 && index < REQUESTS; index++)
            MPI_Irecv(data + index, 1, MPI_INT, 1, index, MPI_COMM_WORLD, requests + index);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int ended = 0; rank == 0 && ended < REQUESTS;)
            ended += end_some();
        /* Synchronous, so that they come one by one and each call finds few. */
        for (int index = 0; rank == 1 && index < REQUESTS; index++)
            MPI_Ssend(data + index, 1, MPI_INT, 0, index, MPI_COMM_WORLD);
        times[trial] = (MPI_Wtime() - start) * 1e9 / REQUESTS;
    }
    qsort(times, TRIALS, sizeof *times, compare);
    if (rank == 0)
        printf("%f\n", times[TRIALS / 2]);
    return MPI_Finalize();
}
