/* Ranks 0 and 1 make five rounds of collectives with rank 2, from the same lines, with each rank as the root in turn.
 * Rank 2 then waits in one more broadcast from rank 1, which has gone on to a receive. */
#include "ready.h"

static int rank, in[4], out[4];
static MPI_Comm bridge;

static int as_root(int world_root)
{
    if (rank == world_root)
        return MPI_ROOT;
    return rank / 2 == world_root / 2 ? MPI_PROC_NULL : world_root % 2;
}

static __attribute__((noinline)) void broadcast(int world_root)
{
    if (MPI_Bcast(in, 1, MPI_INT, as_root(world_root), bridge))
        abort();
}

int main(int argc, char **argv)
{
    const int ones[] = {1, 1}, offsets[] = {0, 1};
    MPI_Comm group;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank < 2 ? 2 : 0, 0, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    for (int round = 0; round < 5; round++) {
        broadcast(round % 3);
        MPI_Allgatherv(in, 1, MPI_INT, out, ones, offsets, MPI_INT, bridge);
        MPI_Ireduce(in, out, 1, MPI_INT, MPI_SUM, as_root(round % 3), bridge, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    ready(rank, "");
    if (rank == 2)
        broadcast(1);
    MPI_Recv(in, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
