/* Jobs that can never end, in which every rank comes to be blocked. Usage: blocked CASE */
#include "ready.h"
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(argv[1], name))
enum { MIB = 1 << 20 };

static int rank;

/* Ranks 0 and 1 wait for each other, and any other waits for rank 0. */
static void *wait_for_good(void *unused)
{
    int word;
    ready(rank, "");
    MPI_Recv(&word, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void *sleep_in_turns(void *unused)
{
    for (;;)
        usleep(100000);
}

static void on_alarm(int signal)
{
}

/* These two go on until the test says so, and leave a file to show that they were not cut off. */
static void compute(void)
{
    while (access("go", F_OK))
        for (volatile int round = 0; round < 1000000; round++)
            continue;
    fclose(fopen("finished", "w"));
}

static void *write_checkpoint(void *unused)
{
    static char block[4096];
    FILE *file = fopen("checkpoint", "w");
    for (; access("go", F_OK); usleep(10000))
        fwrite(block, sizeof block, 1, file);
    fclose(file);
    rename("checkpoint", "finished");
    return NULL;
}

int main(int argc, char **argv)
{
    int level, word, has_come = 0, ends[2];
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, IS("joined_thread") || IS("idle_thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                    &level);
    MPI_Comm_rank(WORLD, &rank);
    if (IS("idle_pool")) {
#pragma omp parallel num_threads(3)
        usleep(1000);
    } else if (IS("team_at_barrier")) {
#pragma omp parallel num_threads(3)
        {
#pragma omp master
            wait_for_good(NULL);
#pragma omp barrier
        }
    } else if (IS("joined_thread")) {
        pthread_create(&thread, NULL, wait_for_good, NULL);
        pthread_join(thread, NULL);
    } else if (IS("ticker") || IS("idle_thread")) {
        pthread_create(&thread, NULL, sleep_in_turns, NULL);
    } else if (IS("unarmed_handler")) {
        signal(SIGALRM, on_alarm);
    } else if (IS("blocked_child")) {
        if (!pipe(ends) && !fork())
            _exit(close(ends[1]) || read(ends[0], &word, 1));
    } else if (IS("finalized")) {
        if (rank == 1) {
            ready(rank, "");
            return MPI_Finalize();
        }
    } else if (IS("missing_root")) {
        if (rank != 0) {
            ready(rank, "");
            MPI_Bcast(malloc(64 * MIB), 64 * MIB, MPI_CHAR, 0, WORLD);
        }
    } else if (IS("missing_member")) {
        if (rank != 1) {
            ready(rank, "");
            MPI_Reduce(calloc(8, MIB), malloc(8 * MIB), MIB, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        }
    } else if (IS("polling")) {
        for (ready(rank, ""); !has_come; usleep(1000))
            MPI_Iprobe(!rank, 0, WORLD, &has_come, MPI_STATUS_IGNORE);
    } else if (IS("third_computes")) {
        if (rank == 2) {
            ready(rank, "");
            compute();
        }
    } else if (IS("child_writes")) {
        if (rank == 0 && !fork()) {
            /* So that a failed test leaves nothing behind. */
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            write_checkpoint(NULL);
            _exit(0);
        }
    } else if (IS("thread_writes")) {
        if (rank == 0)
            pthread_create(&thread, NULL, write_checkpoint, NULL);
    } else if (!IS("plain")) {
        abort();
    }
    wait_for_good(NULL);
    return MPI_Finalize();
}
