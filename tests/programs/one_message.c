/* Rank 0 sends with tag 5, and rank 1 receives with the tag that is its argument, and then replies. */
#include "ready.h"

int main(int argc, char **argv)
{
    int rank, level, word = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 5, MPI_COMM_WORLD);
    ready(rank, "");
    MPI_Recv(&word, 1, MPI_INT, 1 - rank, atoi(argv[1]), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&word, 1, MPI_INT, 0, 5, MPI_COMM_WORLD);
    return MPI_Finalize();
}
