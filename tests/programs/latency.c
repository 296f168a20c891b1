/* Two ranks print the best of several trials, in nanoseconds per 4-byte message.
 * Usage: latency IN-FLIGHT, where 1 is a ping-pong. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, data[65];

static void ping_pong(void)
{
    MPI_Request request;
    MPI_Irecv(data, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, &request);
    if (rank == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void window(int count)
{
    MPI_Request requests[64];
    for (int index = 0; index < count; index++)
        rank == 0 ? MPI_Isend(data + index, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, requests + index)
                  : MPI_Irecv(data + index, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, requests + index);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    rank == 0 ? MPI_Recv(data + 64, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
              : MPI_Send(data + 64, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int in_flight = atoi(argv[1]), messages = in_flight == 1 ? 2 : in_flight, rounds = 32000 / messages;
    double best = 1e9;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int trial = 0; trial < 20; trial++) {
        double start = MPI_Wtime();
        for (int round = 0; round < rounds; round++)
            in_flight == 1 ? ping_pong() : window(in_flight);
        double each = (MPI_Wtime() - start) * 1e9 / (rounds * messages);
        best = each < best ? each : best;
    }
    if (rank == 0)
        printf("%f\n", best);
    return MPI_Finalize();
}
