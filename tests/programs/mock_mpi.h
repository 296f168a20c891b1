/* As much of MPICH's interface as the programs on libmock_mpi.c use, so that they need no MPI. */
enum { WORLD = 0x44000000, INT = 0x4c000405, SUM = 0x58000003, ANY_SOURCE = -2, ANY_TAG = -1 };
#define IGNORE ((void *)1)

#define MESSAGE void *data, int count, int type, int peer, int tag, int communicator
int MPI_Init(int *argc, char ***argv), MPI_Finalize(void);
int MPI_Send(MESSAGE), MPI_Recv(MESSAGE, void *status), MPI_Isend(MESSAGE, int *request), MPI_Irecv(MESSAGE, int *request);
int MPI_Wait(int *request, void *status), MPI_Test(int *request, int *flag, void *status);
int MPI_Barrier(int communicator), MPI_Allreduce(void *terms, void *sums, int count, int type, int operator, int communicator);
int MPI_Comm_dup(int communicator, int *copy), MPI_Comm_free(int *communicator);
int MPI_Comm_create_group(int communicator, int group, int tag, int *made);
