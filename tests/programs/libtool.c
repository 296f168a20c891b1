/* A second PMPI tool. It makes a communicator of its own in MPI_Init, carries out MPI_Recv by other
   calls, and adds up its counts in MPI_Finalize, where it may pause. */
#include "librtask.h"
#include <stdio.h>

#pragma weak maybe_pause

static MPI_Comm own;
static int calls;

static int made_own(int result)
{
    PMPI_Comm_dup(MPI_COMM_WORLD, &own);
    PMPI_Comm_set_name(own, "the tool's");
    return result;
}

int MPI_Init(int *argc, char ***argv)
{
    return made_own(PMPI_Init(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int wanted, int *level)
{
    return made_own(PMPI_Init_thread(argc, argv, wanted, level));
}

int MPI_Send(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator)
{
    int result = PMPI_Send(data, count, type, peer, tag, communicator);
    calls++;
    return result;
}

int MPI_Recv(void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator, MPI_Status *status)
{
    MPI_Request request;
    PMPI_Irecv(data, count, type, peer, tag, communicator, &request);
    int result = PMPI_Wait(&request, status);
    calls++;
    return result;
}

int MPI_Finalize(void)
{
    int rank, total;
    if (maybe_pause)
        maybe_pause(IN_PROGRAM);
    PMPI_Comm_rank(own, &rank);
    PMPI_Allreduce(&calls, &total, 1, MPI_INT, MPI_SUM, own);
    if (rank == 0)
        printf("the tool saw %d calls\n", total);
    PMPI_Comm_free(&own);
    return PMPI_Finalize();
}
