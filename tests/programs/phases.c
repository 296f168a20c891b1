/* Jobs for the watchdog. Usage: phases slow|busy|asleep|cycle|spawn_cycle|spawn_asleep
 * slow: rank 0 keeps the rest waiting until the file go.0 is there, then go.1, and so on.
 * busy: broadcasts until the file stop is there, for each of which rank 0 is late.
 * spawn_*: rank 0 waits for a spawned job of two ranks, which does what the rest of the word says. */
#include "ready.h"
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank, data = 0;
    char name[32];
    MPI_Comm parent, children;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (!strncmp(argv[1], "spawn_", 6)) {
        char *arguments[] = {argv[1] + 6, NULL};
        MPI_Comm_spawn(argv[0], arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
        MPI_Recv(&data, 1, MPI_INT, 1, 5, children, MPI_STATUS_IGNORE);
    }
    ready(rank, "");
    for (int phase = 0; !strcmp(argv[1], "slow"); phase++) {
        snprintf(name, sizeof name, "go.%d", phase);
        while (rank == 0 && access(name, F_OK))
            usleep(10000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    while (!strcmp(argv[1], "busy") && !data) {
        if (rank == 0)
            usleep(50000), data = !access("stop", F_OK);
        MPI_Bcast(&data, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    if (!strcmp(argv[1], "asleep"))
        pause();
    if (!strcmp(argv[1], "cycle"))
        MPI_Recv(&data, 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
