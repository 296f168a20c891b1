/* Rank 1 stays outside MPI in the way that the argument names, and the others wait for it. */
#include "ready.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char byte;

static void spin(void)
{
    volatile double error = 1;
    while (error > 0) { /* mark: the loop's start */
        error = error / 3 + 1;
        error = error / 7 + 1;
    } /* mark: the loop's end */
}

static void read_named_pipe(void)
{
    mkfifo("mesh.fifo", 0600);
    byte = read(open("mesh.fifo", O_RDWR), &byte, 1);
}

static void read_input(void)
{
    int ends[2];
    if (pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == 0)
        byte = getchar();
}

static void read_socket(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (void *)&address, length) || listen(server, 1) || getsockname(server, (void *)&address, &length) ||
        connect(client, (void *)&address, length))
        abort();
    byte = recv(client, &byte, 1, 0);
}

static void *keep_lock(void *is_held)
{
    prctl(PR_SET_NAME, "writer");
    pthread_mutex_lock(&lock);
    *(volatile int *)is_held = 1;
    pause();
    return NULL;
}

static void wait_for_lock(void)
{
    volatile int is_held = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, keep_lock, (void *)&is_held);
    while (!is_held) {}
    pthread_mutex_lock(&lock);
}

static void lock_twice(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
}

static void note(void)
{
#pragma omp critical /* mark: the inner section */
    byte++;
}

static void nest_sections(void)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 0)
            usleep(100000);
#pragma omp critical
        note();
    }
}

static void nap(void) { sleep(1000); }

static void stop(void) { raise(SIGSTOP); }

/* All ranks end MPI properly, and only rank 0 lives on. It then makes the file "ended". */
static void outlast_mpi(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Finalize();
    if (rank == 0 && creat("ended", 0600) >= 0)
        pause();
    exit(0);
}

#define WAY(name) {#name, name}
static const struct { const char *name; void (*run)(void); } ways[] = {
    WAY(spin), WAY(nap), WAY(read_named_pipe), WAY(read_input), WAY(read_socket), WAY(wait_for_lock),
    WAY(lock_twice), WAY(nest_sections), WAY(stop), WAY(outlast_mpi),
};

/* With a second argument, all ranks go that way. */
int main(int argc, char **argv)
{
    int rank, level;
    MPI_Comm half;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &half); /* mark: the split */
    ready(rank, "");
    for (size_t index = 0; index < sizeof ways / sizeof *ways; index++)
        if ((rank == 1 || argc > 2) && !strcmp(argv[1], ways[index].name))
            ways[index].run();
    MPI_Barrier(half);
    return MPI_Finalize();
}
