/* A correct program for two ranks. Usage: starts SECONDS STATUS

   Rank 1 polls for something else for that long before it receives. Rank 0 prints $GREETING.
   Each rank copies its memory map to maps.RANK. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void copy_map(int rank)
{
    char name[32];
    snprintf(name, sizeof name, "maps.%d", rank);
    FILE *map = fopen("/proc/self/maps", "r"), *copy = fopen(name, "w");
    for (int byte; (byte = getc(map)) != EOF;)
        putc(byte, copy);
    fclose(map);
    fclose(copy);
}

int main(int argc, char **argv)
{
    int rank, word = 0, has_come;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    copy_map(rank);
    if (rank == 0) {
        MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        printf("greeting: %s\n", getenv("GREETING") ?: "none");
        fflush(stdout);
    } else {
        for (double end = MPI_Wtime() + atof(argv[1]); MPI_Wtime() < end; usleep(100000))
            MPI_Iprobe(0, 9, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return atoi(argv[2]);
}
