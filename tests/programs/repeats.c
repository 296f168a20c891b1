/* Two ranks make 40 rounds of collectives from the same lines, and rank 0 then begins one more.
 * On the way, MPI refuses two calls, and calls an operator that uses MPI. With "thread", one comes during the last. */
#include "ready.h"
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

static int rank;

static void probe(void)
{
    int flag;
    MPI_Iprobe(0, 9, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
}

static void probing_operator(void *in, void *out, int *count, MPI_Datatype *type) { probe(); }

static void *interrupt(void *unused)
{
    usleep(300000);
    probe();
    ready(rank, "");
    return NULL;
}

static __attribute__((noinline)) int reduce(MPI_Op operator, int count)
{
    int in[4] = {0}, out[4];
    return MPI_Allreduce(in, out, count, MPI_INT, operator, MPI_COMM_WORLD) != MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    int level, counts[] = {1, 1}, refused[] = {-1, 5}, offsets[] = {0, 1}, in[2] = {0}, out[2];
    MPI_Op probing;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Op_create(probing_operator, 1, &probing);
    for (int round = 0; round < 40; round++) {
        if (rank == 0 && round == 20 && !reduce(MPI_OP_NULL, 1))
            return 1;
        reduce(round % 3 ? MPI_SUM : probing, 1);
        if (round == 39 && !MPI_Alltoallv(in, refused, offsets, MPI_INT, out, refused, offsets, MPI_INT, MPI_COMM_WORLD))
            return 1;
        MPI_Alltoallv(in, counts, offsets, MPI_INT, out, counts, offsets, MPI_INT, MPI_COMM_WORLD);
    }
    if (rank == 0 && argc > 1)
        pthread_create(&thread, NULL, interrupt, NULL);
    else
        ready(rank, "");
    if (rank == 0)
        reduce(MPI_MAX, 3);
    MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
