/* Two ranks make 30 non-blocking broadcasts from one line, and end them in three ways. MPI refuses one more.
 * Rank 0 then begins a broadcast, a receive and another broadcast, and waits for the last.
 * With "thread", a second thread calls MPI during that wait. */
#include "ready.h"
#include <pthread.h>

static int rank, data[3][8];

static void *interrupt(void *unused)
{
    int flag;
    usleep(300000);
    MPI_Iprobe(0, 9, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    ready(rank, "");
    return unused;
}

static __attribute__((noinline)) int is_begun(int *buffer, int count, int root, MPI_Request *request)
{
    return MPI_Ibcast(buffer, count, MPI_INT, root, MPI_COMM_WORLD, request) == MPI_SUCCESS;
}

static void end_both(int way, MPI_Request *requests)
{
    if (way == 0) {
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (way == 1) {
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    } else {
        for (int flag = 0; !flag;)
            MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int level;
    MPI_Request requests[3];
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 15; round++) {
        if (round == 7 && is_begun(data[0], -1, 0, &requests[0]))
            return 1;
        is_begun(data[0], 1, 0, &requests[0]);
        is_begun(data[1], 2, round % 2, &requests[1]);
        end_both(round % 3, requests);
    }
    if (rank == 0 && argc > 1)
        pthread_create(&thread, NULL, interrupt, NULL);
    else
        ready(rank, "");
    if (rank == 0) {
        is_begun(data[0], 5, 1, &requests[0]);
        MPI_Irecv(data[1], 1, MPI_INT, 1, 3, MPI_COMM_WORLD, &requests[1]);
        is_begun(data[2], 6, 1, &requests[2]);
        MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
    }
    MPI_Recv(data[0], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
