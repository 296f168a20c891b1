/* Makes one kind of call many times on libmock_mpi.c, for counting instructions.
 * Usage: mock_calls FUNCTION TIMES, where a request is always waited for. */
#include "mock_mpi.h"
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int word = 0, request, open;
    MPI_Init(NULL, NULL);
    MPI_Irecv(&word, 1, INT, 0, 9, WORLD, &open);
#define IS(name) !strcmp(argv[1], name)
    for (int times = atoi(argv[2]); times > 0; times--) {
        if (IS("Send"))
            MPI_Send(&word, 1, INT, 0, 7, WORLD);
        if (IS("Recv"))
            MPI_Recv(&word, 1, INT, 0, 7, WORLD, IGNORE);
        if (IS("Isend"))
            MPI_Isend(&word, 1, INT, 0, 7, WORLD, &request), MPI_Wait(&request, IGNORE);
        if (IS("Irecv"))
            MPI_Irecv(&word, 1, INT, 0, 7, WORLD, &request), MPI_Wait(&request, IGNORE);
        if (IS("Test"))
            MPI_Test(&open, &word, IGNORE);
        if (IS("Allreduce"))
            MPI_Allreduce(&word, &word, 1, INT, SUM, WORLD);
    }
    MPI_Wait(&open, IGNORE);
    return MPI_Finalize();
}
