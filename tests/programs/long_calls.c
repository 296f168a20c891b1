/* Rank 0 makes system calls that move much data, and that a signal or a stop would cut short, until there is a
   file "stop". Rank 1 waits for it. Usage: long_calls CALL nothing|computing|mpi

   The second word is what it does between two calls. It fails if any came back short. */
#define _GNU_SOURCE
#include "ready.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

enum { LENGTH = 16 << 20 };

static char buffer[LENGTH];
static int from, to;

static ssize_t write_to_pipe(void)
{
    return write(to, buffer, LENGTH);
}

static ssize_t receive_all(void)
{
    return recv(from, buffer, LENGTH, MSG_WAITALL);
}

static ssize_t send_file(void)
{
    lseek(to, 0, SEEK_SET);
    return sendfile(to, from, &(off_t){0}, LENGTH);
}

static ssize_t copy_range(void)
{
    return copy_file_range(from, &(off_t){0}, to, &(off_t){0}, LENGTH, 0);
}

static ssize_t read_random(void)
{
    return read(from, buffer, LENGTH);
}

/* A child serves the other end, and ends when the rank does. */
static void connect_to_child(int child_reads)
{
    int ends[2];
    if (child_reads ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        abort();
    from = ends[0];
    to = ends[1];
    int is_child = !fork();
    close(is_child == child_reads ? to : from);
    if (!is_child)
        return;
    while ((child_reads ? read(from, buffer, LENGTH) : send(to, buffer, LENGTH, MSG_NOSIGNAL)) > 0)
        continue;
    _exit(0);
}

static ssize_t (*prepare(const char *call))(void)
{
    if (!strcmp(call, "write") || !strcmp(call, "recv")) {
        connect_to_child(*call == 'w');
        return *call == 'w' ? write_to_pipe : receive_all;
    }
    if (!strcmp(call, "urandom")) {
        from = open("/dev/urandom", O_RDONLY);
        return read_random;
    }
    from = memfd_create("from", 0);
    to = memfd_create("to", 0);
    if (write(from, buffer, LENGTH) != LENGTH)
        abort();
    return !strcmp(call, "sendfile") ? send_file : !strcmp(call, "copy_file_range") ? copy_range : NULL;
}

int main(int argc, char **argv)
{
    int rank, calls = 0, short_calls = 0, word;
    ssize_t (*call)(void) = prepare(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (ready(rank, ""); rank == 0 && access("stop", F_OK); calls++) {
        short_calls += call() != LENGTH;
        for (volatile int round = 0; !strcmp(argv[2], "computing") && round < 20000 << calls % 8; round++)
            continue;
        for (int round = 0; !strcmp(argv[2], "mpi") && round < 10 << calls % 8; round++)
            MPI_Sendrecv(&calls, 1, MPI_INT, 0, 0, &word, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        printf("%d of %d calls came back short\n", short_calls, calls);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return short_calls || (rank == 0 && !calls);
}
