/* Correct programs whose progress is hard to see from outside. Usage: slow_transfers CASE

   Each ends once there is a file "stop", or its messages have come. */
#include "ready.h"
#include "slow_page.h"
#include <pthread.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(argv[1], name))

static int rank;

static void wait_for(const char *file)
{
    while (access(file, F_OK))
        usleep(20000);
}

static int all_go_on(void)
{
    int goes_on = access("stop", F_OK);
    MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD);
    return goes_on;
}

static void two_barriers(void)
{
    MPI_Comm copies[2];
    MPI_Comm_dup(WORLD, &copies[0]);
    MPI_Comm_dup(WORLD, &copies[1]);
    for (ready(rank, ""); all_go_on();)
        for (int round = 0; round < 200; round++)
            MPI_Barrier(copies[round % 2]);
}

/* For three ranks. Rank 2 gives its share only when rank 1 is done, whose own is packed byte by byte. */
static void packed_gather(void)
{
    enum { LENGTH = 128 << 20 };
    int counts[] = {0, LENGTH, 2}, starts[] = {0, 0, LENGTH};
    char *own = calloc(LENGTH, 1), *all = malloc(LENGTH + 2);
    MPI_Datatype swapped, repeated;
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){2, 0}, MPI_CHAR, &swapped);
    MPI_Type_create_resized(swapped, 0, 0, &repeated);
    MPI_Type_commit(&repeated);
    for (ready(rank, ""); all_go_on();) {
        if (rank == 2)
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Gatherv(own, counts[rank] / 2, repeated, all, counts, starts, MPI_CHAR, 0, WORLD);
        if (rank == 1)
            MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    }
    MPI_Type_free(&swapped);
    MPI_Type_free(&repeated);
}

static void request_and_reply(int length)
{
    char *request = calloc(length, 1);
    if (rank == 0)
        MPI_Send(request, length, MPI_CHAR, 1, 0, WORLD);
    MPI_Recv(request, length, MPI_CHAR, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(request, 1, MPI_CHAR, 0, 0, WORLD);
}

/* The ranks connect first. The test then slows the link, and makes the file "go". */
static void over_slow_link(int length)
{
    request_and_reply(1);
    ready(rank, "");
    wait_for("go");
    request_and_reply(length);
}

static void *supply_at_stop(void *page)
{
    wait_for("stop");
    supply(page);
    return NULL;
}

/* Rank 1's buffer is missing: the one that it sends, or the one that it reduces into. */
static void missing_page(int reduces)
{
    static int quick[2][16];
    static struct slow_page page;
    int *buffer = quick[0];
    pthread_t pager;
    MPI_Request request;
    if (rank == 1) {
        page = map_slow_page();
        buffer = page.start;
        pthread_create(&pager, NULL, supply_at_stop, &page);
    }
    ready(rank, "");
    if (reduces) {
        MPI_Iallreduce(quick[1], buffer, 16, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Sendrecv(buffer, 16, MPI_INT, !rank, 0, quick[1], 16, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    if (IS("two_barriers"))
        two_barriers();
    else if (IS("packed_gather"))
        packed_gather();
    else if (IS("eager_message") || IS("long_message"))
        over_slow_link(IS("eager_message") ? 60000 : 1 << 20);
    else if (IS("page_to_send") || IS("page_to_reduce"))
        missing_page(IS("page_to_reduce"));
    else
        abort();
    return MPI_Finalize();
}
