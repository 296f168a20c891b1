/* A tool that defines both names of its functions and finds MPI's own with dlsym, as Darshan does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define NEXT(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))
#define BOTH_NAMES(name) typeof(name) P##name __attribute__((alias(#name)));

static MPI_Comm own;
static int calls;

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *level)
{
    int result = NEXT(PMPI_Init_thread)(argc, argv, wanted, level);
    PMPI_Comm_dup(MPI_COMM_WORLD, &own);
    PMPI_Comm_set_name(own, "the tool's");
    return result;
}
BOTH_NAMES(MPI_Init_thread)

int MPI_Send(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator)
{
    calls++;
    return NEXT(PMPI_Send)(data, count, type, peer, tag, communicator);
}
BOTH_NAMES(MPI_Send)

int MPI_Recv(void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator, MPI_Status *status)
{
    int result = NEXT(PMPI_Recv)(data, count, type, peer, tag, communicator, status);
    calls++;
    return result;
}
BOTH_NAMES(MPI_Recv)

int MPI_Finalize(void)
{
    int rank, total;
    PMPI_Comm_rank(own, &rank);
    PMPI_Allreduce(&calls, &total, 1, MPI_INT, MPI_SUM, own);
    if (rank == 0)
        printf("the tool saw %d calls\n", total);
    PMPI_Comm_free(&own);
    return NEXT(PMPI_Finalize)();
}
BOTH_NAMES(MPI_Finalize)
