/* Two ranks make ten million calls of many kinds. Rank 0 prints its peak memory in KiB, after a tenth of them and at the end. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

#define STEPS 1250000

int main(int argc, char **argv)
{
    int rank, out[2] = {0}, in[2];
    struct rusage usage;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 1; step <= STEPS; step++) {
        MPI_Request requests[3];
        MPI_Comm comm = MPI_COMM_WORLD;
        MPI_Datatype pair;
        if (step % 100 == 0)
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        MPI_Irecv(in, 1, pair, MPI_ANY_SOURCE, step, comm, &requests[0]);
        MPI_Isend(out, 2, MPI_INT, 1 - rank, step, comm, &requests[1]);
        MPI_Ibarrier(comm, &requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        MPI_Sendrecv_replace(in, 1, pair, 1 - rank, 0, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, comm);
        MPI_Bcast(in, 1, pair, step % 2, comm);
        MPI_Type_free(&pair);
        if (comm != MPI_COMM_WORLD)
            MPI_Comm_free(&comm);
        if (rank == 0 && (step == STEPS / 10 || step == STEPS) && !getrusage(RUSAGE_SELF, &usage))
            printf("%ld\n", usage.ru_maxrss);
    }
    return MPI_Finalize();
}
