/* Stands for a transport that can read a device's memory, which MPI_Pack cannot. It sends two integers of its own. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>

int MPI_Send(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator)
{
    int fetched[2] = {0};
    return ((typeof(MPI_Send) *)dlsym(RTLD_NEXT, "PMPI_Send"))(fetched, 2, MPI_INT, peer, tag, communicator);
}
