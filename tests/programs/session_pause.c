/* A healthy job that never calls MPI_Init, and pauses for so many seconds. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group all;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "pause", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    sleep(atoi(argv[argc - 1]));
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&all);
    return MPI_Session_finalize(&session);
}
