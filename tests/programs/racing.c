/* Threads that come and go make all sorts of calls at once, beside a main thread that was alone at
   first. One receive is left open, so the recorder must end by reporting that and no other. */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

static void mixed_calls(void)
{
    enum { COUNT = 80 };
    MPI_Request requests[COUNT];
    MPI_Datatype type = MPI_DOUBLE;
    MPI_Comm own;
    int word, flag;
    MPI_Comm_dup(WORLD, &own);
    for (int index = 0; index < COUNT; index += 2) {
        MPI_Irecv(&word, 1, MPI_INT, index % 4 ? 0 : MPI_ANY_SOURCE, index, own, &requests[index]);
        MPI_Isend(&word, 1, type, 0, index, index % 8 ? own : WORLD, &requests[index + 1]);
    }
    MPI_Testany(COUNT, requests, &word, &flag, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, 1, own, &flag, MPI_STATUS_IGNORE);
    MPI_Cancel(&requests[2]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Send(&word, 1, MPI_INT, 0, 1, WORLD);
    MPI_Bsend(&word, 1, MPI_INT, 0, 1, own);
    MPI_Recv(&word, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(own);
    MPI_Comm_free(&own);
    MPI_Type_free(&type);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

static void *in_session(void *unused)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    for (int round = 0; round < 40; round++)
        mixed_calls();
    MPI_Session_finalize(&session);
    return unused;
}

int main(void)
{
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    MPI_Request left_open;
    int word;
    /* The checker starts another program to name the frames of a report. */
    unsetenv("LD_PRELOAD");
    MPI_Init(NULL, NULL);
    MPI_Irecv(&word, 1, MPI_INT, 0, 99, WORLD, &left_open);
    /* The checker cannot see into the standard library, which guards the first look-up of each function. */
    in_session(NULL);
    for (int generation = 0; generation < 5; generation++) {
        for (int index = 0; index < THREADS; index++)
            pthread_create(&threads[index], NULL, in_session, NULL);
        for (int round = 0; round < 100; round++)
            mixed_calls();
        for (int index = 0; index < THREADS; index++)
            pthread_join(threads[index], NULL);
    }
    return MPI_Finalize();
}
