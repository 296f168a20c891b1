/* Makes the calls that a script gives its rank. A line has a rank, a call, a communicator, and a peer
 * and tag or a root and count. Errors are ignored, as many programs ignore them. */
#include "ready.h"

#define IS(name) !strcmp(call, name)

static int data[1 << 20], other[1 << 20];

int main(int argc, char **argv)
{
    MPI_Comm communicators[3] = {MPI_COMM_WORLD};
    MPI_Request requests[8];
    int rank, line_rank, which, peer, number, begun = 0;
    char call[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, communicators + 1);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, communicators + 2);
    FILE *script = fopen(argv[1], "r");
    ready(rank, "");
    while (fscanf(script, "%d %31s %d %d %d", &line_rank, call, &which, &peer, &number) == 5) {
        MPI_Comm on = communicators[which];
        if (line_rank != rank)
            continue;
        if (IS("Receive"))
            MPI_Recv(other, 1, MPI_INT, peer, number, on, MPI_STATUS_IGNORE);
        else if (IS("Send"))
            MPI_Send(data, 1, MPI_INT, peer, number, on);
        else if (IS("SynchronousSend"))
            MPI_Ssend(data, 1, MPI_INT, peer, number, on);
        else if (IS("BeginReceive"))
            MPI_Irecv(other, 1, MPI_INT, peer, number, on, requests + begun++);
        else if (IS("BeginSend"))
            MPI_Isend(data, 1, MPI_INT, peer, number, on, requests + begun++);
        else if (IS("BeginSynchronousSend"))
            MPI_Issend(data, 1, MPI_INT, peer, number, on, requests + begun++);
        else if (IS("Waitall"))
            MPI_Waitall(begun, requests, MPI_STATUSES_IGNORE), begun = 0;
        else if (IS("MPI_Barrier"))
            MPI_Barrier(on);
        else if (IS("MPI_Allreduce"))
            MPI_Allreduce(data, other, number, MPI_INT, MPI_SUM, on);
        else if (IS("MPI_Allgather"))
            MPI_Allgather(data, number, MPI_INT, other, number, MPI_INT, on);
        else if (IS("MPI_Bcast"))
            MPI_Bcast(data, number, MPI_INT, peer, on);
        else
            MPI_Reduce(data, other, number, MPI_INT, MPI_SUM, peer, on);
    }
    return MPI_Finalize();
}
