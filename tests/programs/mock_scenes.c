/* Plays one scene on libmock_mpi.c, prints a number, and waits for its input to end. */
#include "mock_mpi.h"
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum { GROUP = 0x88000000, ROUNDS = 5000 };
static int word;

static __attribute__((noinline)) void helper(void)
{
    MPI_Allreduce(&word, &word, 1, INT, SUM, WORLD); /* mark: in_helper */
}

static void places(void)
{
    helper(); /* mark: once */
    for (int round = 0; round < 100; round++) {
        helper(); /* mark: first_in_loop */
        helper(); /* mark: second_in_loop */
    }
}

/* Sends twice with tag 3 and receives once, in each round. */
static void *exchange(void *unused)
{
    for (int round = 0, requests[2]; round < ROUNDS; round++) {
        MPI_Irecv(&word, 1, INT, 0, 3, WORLD, requests);
        MPI_Isend(&word, round % 2, INT, 0, 3, WORLD, requests + 1);
        MPI_Send(&word, 1, INT, 0, 3, WORLD);
        MPI_Wait(requests + round % 2, IGNORE);
        MPI_Wait(requests + 1 - round % 2, IGNORE);
    }
    return unused;
}

static void messages(void)
{
    pthread_t thread;
    int request, flag;
    exchange(NULL);
    pthread_create(&thread, NULL, exchange, NULL);
    exchange(NULL);
    pthread_join(thread, NULL);
    MPI_Irecv(&word, 1, INT, ANY_SOURCE, 8, WORLD, &request); /* mark: open */
    MPI_Test(&request, &flag, IGNORE);
}

/* Returns the bytes in use afterwards. */
static size_t form_groups(int first_tag, int last_tag)
{
    for (int tag = first_tag, made; tag < last_tag; tag++) {
        MPI_Comm_create_group(WORLD, GROUP, tag, &made);
        MPI_Comm_free(&made);
    }
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

int main(int argc, char **argv)
{
    long growth = 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    MPI_Init(NULL, NULL);
    if (!strcmp(argv[1], "places"))
        places();
    if (!strcmp(argv[1], "messages"))
        messages();
    if (!strcmp(argv[1], "tags")) {
        long before = form_groups(0, 5000);
        growth = form_groups(5000, 20000) - before;
    }
    for (int count = 0, request; !strcmp(argv[1], "leak") && count < 600000; count++)
        MPI_Isend(&word, 0, INT, 0, 3, WORLD, &request);
    printf("%ld\n", growth);
    fflush(stdout);
    getchar();
    return MPI_Finalize();
}
