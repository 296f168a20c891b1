/* Each rank exchanges a message with every rank on many communicators. Rank 0 prints
 * by how many bytes the messages have grown its heap, per peer and communicator. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>

#define COMMUNICATORS 1000

static double heap(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

int main(int argc, char **argv)
{
    int rank, size, data = 0;
    MPI_Comm communicators[COMMUNICATORS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int index = 0; index < COMMUNICATORS; index++)
        MPI_Comm_dup(MPI_COMM_WORLD, communicators + index);
    double before = heap();
    for (int index = 0; index < COMMUNICATORS; index++)
        for (int step = 0; step < size; step++)
            MPI_Sendrecv_replace(&data, 1, MPI_INT, (rank + step) % size, step, (rank + size - step) % size, step,
                                 communicators[index], MPI_STATUS_IGNORE);
    if (rank == 0)
        printf("%f\n", (heap() - before) / COMMUNICATORS / size);
    return MPI_Finalize();
}
