/* What has hurt programs under other tools. Two ranks print what they computed, and then hang in
 * a cycle if asked to, so that a test can see that nothing was left behind in the table. */
#include "ready.h"
#include <pthread.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) do { if (!(condition)) { printf("line %d: not so: %s\n", __LINE__, #condition); exit(1); } } while (0)

static int rank, peer;

static long resident_pages(void)
{
    long size, resident;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%ld %ld", &size, &resident) == 2 && !fclose(file));
    return resident;
}

static void every_mode(void)
{
    static char pool[1 << 16];
    int (*blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    int (*later[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend, MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Buffer_attach(pool, sizeof pool);
    for (int mode = 0; mode < 12; mode++) {
        int got = -1, index, count, indices[2], flag = 0;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Irecv(&got, 1, MPI_INT, mode % 2 ? MPI_ANY_SOURCE : peer, mode % 3 ? MPI_ANY_TAG : mode, WORLD, requests);
        MPI_Barrier(WORLD);
        mode < 4 ? blocking[mode](&mode, 1, MPI_INT, peer, mode, WORLD) : later[mode - 4](&mode, 1, MPI_INT, peer, mode, WORLD, requests + 1);
        if (mode >= 8)
            MPI_Start(requests + 1);
        while (!flag) {
            switch (mode % 7) {
            case 0: MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), flag = 1; break;
            case 1: MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE); break;
            case 2: MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE), flag = index == MPI_UNDEFINED; break;
            case 3: MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE), flag = flag && index == MPI_UNDEFINED; break;
            case 4: MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE), flag = count == MPI_UNDEFINED; break;
            case 5: MPI_Testsome(2, requests, &count, indices, MPI_STATUSES_IGNORE), flag = count == MPI_UNDEFINED; break;
            case 6: MPI_Wait(requests + 1, MPI_STATUS_IGNORE), MPI_Test(requests, &flag, MPI_STATUS_IGNORE); break;
            }
        }
        CHECK(got == mode);
        if (mode >= 8)
            MPI_Request_free(requests + 1);
    }
}

static void odd_requests(void)
{
    static int values[200];
    int got, flag = 0;
    MPI_Request requests[200], persistent[2];
    MPI_Message message;
    MPI_Status status;
    /* Small sends that finish at once may all be given one handle. */
    for (int index = 0; index < 200; index++)
        values[index] = index, MPI_Isend(values + index, 1, MPI_INT, peer, index, WORLD, requests + index);
    MPI_Request_free(requests + 7);
    for (int index = 0; index < 198; index++)
        CHECK(!MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE) && got == index);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(!MPI_Mrecv(&got, 1, MPI_INT, &message, &status) && status.MPI_TAG == 198);
    while (!flag)
        MPI_Improbe(peer, 199, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(&got, 1, MPI_INT, &message, requests + 7);
    for (int index = 0; index < 200; index++)
        MPI_Wait(requests + index, MPI_STATUS_IGNORE);
    CHECK(got == 199);

    MPI_Recv_init(&got, 1, MPI_INT, peer, 1, WORLD, persistent);
    MPI_Send_init(values, 1, MPI_INT, peer, 1, WORLD, persistent + 1);
    for (*values = 0; *values < 500; ++*values)
        CHECK(!MPI_Startall(2, persistent) && !MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE) && got == *values);
    MPI_Request_free(persistent);
    MPI_Request_free(persistent + 1);

    MPI_Irecv(&got, 1, MPI_INT, peer, 2, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    got = rank;
    CHECK(!MPI_Sendrecv_replace(&got, 1, MPI_INT, peer, 3, MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE) && got == peer);
#if MPI_VERSION >= 4
    CHECK(!MPI_Sendrecv_c(&rank, 1, MPI_INT, peer, 4, &got, 1, MPI_INT, peer, 4, WORLD, MPI_STATUS_IGNORE) && got == peer);
    MPI_Isendrecv(&peer, 1, MPI_INT, peer, 5, &got, 1, MPI_INT, peer, 5, WORLD, requests);
    CHECK(!MPI_Wait(requests, MPI_STATUS_IGNORE) && got == rank);
#endif
}

/* Open MPI gives such a request a new handle, if its last message is still in the buffer. */
static void restart_buffered(void)
{
    static char message[16 << 10];
    MPI_Request request;
    MPI_Bsend_init(message, sizeof message, MPI_BYTE, peer, 6, WORLD, &request);
    for (int round = 0; round < 3; round++)
        CHECK(!MPI_Start(&request) && !MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    for (int round = 0; round < 3; round++)
        MPI_Recv(message, sizeof message, MPI_BYTE, peer, 6, WORLD, MPI_STATUS_IGNORE);
}

/* The last receive is like earlier ones, and like the probe before it. */
static void hang(void)
{
    int word = 0;
    for (int round = 0; round < 2; round++) {
        MPI_Send(&word, 1, MPI_INT, peer, 1, WORLD);
        MPI_Recv(&word, 1, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE);
    }
    ready(rank, "");
    MPI_Iprobe(peer, 1, WORLD, &word, MPI_STATUS_IGNORE);
    MPI_Recv(&word, 1, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE);
}

static void errors(void)
{
    int data[2] = {0}, results[6], class;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    results[0] = MPI_Send(data, 1, MPI_INT, 99, 0, comm);
    results[1] = MPI_Send(data, 1, MPI_DATATYPE_NULL, peer, 0, comm);
    results[2] = MPI_Recv(data, -1, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
    results[3] = MPI_Sendrecv(data, 2, MPI_INT, peer, 0, &class, 1, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
    /* MPICH refuses a null status. Twice, since a call after an error must be refused too. */
    for (int index = 4; index < 6; index++) {
        MPI_Send(data, 1, MPI_INT, peer, 1, comm);
        results[index] = MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, NULL);
        if (results[index])
            MPI_Recv(data, 1, MPI_INT, peer, 1, comm, MPI_STATUS_IGNORE);
    }
    for (int index = 0; index < 6 && rank == 0; index++)
        MPI_Error_class(results[index], &class), printf("error class %d\n", class);
    MPI_Comm_free(&comm);
}

static void *talk(void *number)
{
    for (int step = 0; step < 3000; step++) {
        int tag = 10 + (int)(size_t)number, got;
        MPI_Request requests[2];
        MPI_Irecv(&got, 1, MPI_INT, rank, tag, WORLD, requests);
        MPI_Isend(&step, 1, MPI_INT, rank, tag, WORLD, requests + 1);
        CHECK(!MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) && got == step);
    }
    return 0;
}

static void eight_threads(void)
{
    pthread_t threads[8];
    for (size_t index = 0; index < 8; index++)
        pthread_create(threads + index, 0, talk, (void *)index);
    for (int index = 0; index < 8; index++)
        pthread_join(threads[index], 0);
}

/* With ever new tags, and communicators that come and go. */
static void ten_million_operations(void)
{
    long before = 0;
    for (int round = 0; round < 1000; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        for (int step = 0, got; step < 5000; step++) {
            MPI_Request request;
            MPI_Irecv(&got, 1, MPI_INT, 0, MPI_ANY_TAG, comm, &request);
            MPI_Send(&step, 1, MPI_INT, 0, round * 5000 + step, comm);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Comm_free(&comm);
        before = round == 10 ? resident_pages() : before;
    }
    CHECK(resident_pages() - before < 64);
}

int main(int argc, char **argv)
{
    int provided, threaded = !strcmp(argv[1], "threads");
    MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    if (!strcmp(argv[1], "memory"))
        ten_million_operations();
    if (threaded)
        eight_threads();
    every_mode();
    odd_requests();
    restart_buffered();
    errors();
    if (argc > 2)
        hang();
    return MPI_Finalize();
}
