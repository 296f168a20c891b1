/* Each rank posts receives that never match, and sleeps. Usage: many RECEIVES COMMUNICATORS */
#include "ready.h"

int main(int argc, char **argv)
{
    int rank, receives = atoi(argv[1]), count = atoi(argv[2]), *data = calloc(receives + 1, sizeof *data);
    MPI_Comm *comms = calloc(count, sizeof *comms);
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int index = 0; index < count; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, comms + index);
    for (int index = 0; index < receives; index++)
        MPI_Irecv(data + index, 1, MPI_INT, 0, index, comms[index % count], &request);
    ready(rank, "");
    return pause();
}
