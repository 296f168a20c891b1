/* A library that brings its own MPI, for plugins.c. */
#include <mpi.h>
#include <stdio.h>

void begin(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
}

void end(void)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    printf("sum %d\n", sum);
}
