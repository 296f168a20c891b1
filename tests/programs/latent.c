/* Faults for `mpiq check`, on four ranks. Most end without it. Usage: latent CASE...
 * The cases run in turn, each on a communicator of its own. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size, in[1 << 20], out[1 << 20];
static MPI_Comm comm;

static void head_to_head(void)
{
    for (int step = 0; step < 1000; step++) {
        out[0] = step;
        MPI_Send(out, 4, MPI_INT, rank ^ 1, 0, comm); // mark: head_to_head
        MPI_Recv(in, 4, MPI_INT, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
        if (in[0] != step)
            abort();
    }
}

static void early_wait(void)
{
    MPI_Request request;
    MPI_Isend(out, 1, MPI_INT, (rank + 1) % size, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // mark: early_wait
    MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
}

static void persistent_wait(void)
{
    MPI_Request request;
    int index;
    MPI_Send_init(out, 1, MPI_INT, rank ^ 1, 0, comm, &request);
    for (int step = 0; step < 3; step++) {
        MPI_Start(&request);
        MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE); // mark: persistent_wait
        MPI_Recv(in, 1, MPI_INT, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

static void polled_send(void)
{
    MPI_Request request;
    MPI_Isend(out, 1, MPI_INT, rank ^ 1, 0, comm, &request);
    for (int flag = 0; !flag;) MPI_Test(&request, &flag, MPI_STATUS_IGNORE); // mark: polled_send
    MPI_Recv(in, 1, MPI_INT, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
}

static void send_over_barrier(void)
{
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 0, comm); // mark: send_over_barrier
    MPI_Barrier(comm);
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
}

static void early_root(void)
{
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Bcast(out, 1, MPI_INT, 0, comm); // mark: early_root
    if (rank == 0)
        MPI_Ssend(out, 1, MPI_INT, 1, 0, comm);
}

static void swapped(void)
{
    if (rank != 2)
        MPI_Bcast(out, 1, MPI_INT, 0, comm);
    MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, comm); // mark: swapped
    if (rank == 2)
        MPI_Bcast(out, 1, MPI_INT, 0, comm);
}

static void root(void) { MPI_Bcast(out, 1, MPI_INT, rank == 3 ? 3 : 0, comm); } // mark: root

/* Long before the end, and in one step only. */
static void operator(void)
{
    for (int step = 0; step < 500; step++)
        MPI_Allreduce(out, in, 1, MPI_INT, rank == 1 && step == 7 ? MPI_MAX : MPI_SUM, comm); // mark: operator
}

static void nonblocking_type(void)
{
    MPI_Request request;
    MPI_Ibcast(out, 2, rank == 2 ? MPI_FLOAT : MPI_INT, 0, comm, &request); // mark: nonblocking_type
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void peer_counts(void)
{
    int counts[] = {2, 2, 2, 2}, offsets[] = {0, 2, 4, 6};
    MPI_Gatherv(out, rank == 3 ? 1 : 2, MPI_INT, in, counts, offsets, MPI_INT, 0, comm); // mark: peer_counts
}

static void skipped(void)
{
    if (rank == 0)
        MPI_Bcast(out, 1, MPI_INT, 0, comm); // mark: skipped
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &pair);
    MPI_Type_commit(&pair);
    return pair;
}

static void field_order(void)
{
    if (rank == 0)
        MPI_Send(out, 3, pair_of(MPI_INT, MPI_DOUBLE), 1, 0, comm); // mark: field_order
    if (rank == 1)
        MPI_Recv(in, 3, pair_of(MPI_DOUBLE, MPI_INT), MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
}

static void message_order(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Isend(out, 1, MPI_INT, 1, 0, comm, &requests[0]);
        MPI_Isend(out, 1, MPI_FLOAT, 1, 0, comm, &requests[1]);
    } else if (rank == 1) {
        MPI_Irecv(in, 1, MPI_FLOAT, 0, 0, comm, &requests[1]); // mark: message_order
        MPI_Irecv(in + 1, 1, MPI_FLOAT, 0, 0, comm, &requests[0]);
    }
    for (int index = 0; index < 2 && rank < 2; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

static void too_long(void)
{
    if (rank == 0)
        MPI_Send(out, 5, MPI_INT, 1, 0, comm);
    if (rank == 1)
        MPI_Recv(in, 4, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE); // mark: too_long
}

static void unreceived(void)
{
    for (int step = 0; step < 5 && rank > 0; step++)
        MPI_Send(out, 1, MPI_INT, 0, 7, comm); // mark: unreceived
    MPI_Barrier(comm);
}

static void uncompleted(void)
{
    MPI_Request request;
    for (int step = 0; step < 3; step++) {
        MPI_Isend(out, 1, MPI_INT, rank ^ 1, 0, comm, &request); // mark: uncompleted
        MPI_Recv(in, 1, MPI_INT, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
    }
}

static void unfreed(void)
{
    MPI_Comm copy;
    for (int step = 0; step < 20; step++)
        MPI_Comm_dup(comm, &copy); // mark: unfreed
}

static void large_sends(void)
{
    MPI_Send(out, 1 << 20, MPI_INT, rank ^ 1, 0, comm); // mark: large_sends
    MPI_Recv(in, 1 << 20, MPI_INT, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 1, comm);
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 2, comm, MPI_STATUS_IGNORE); // mark: wrong_tag
    MPI_Barrier(comm);
}

static void endless_poll(void)
{
    for (int flag = 0; !flag;) MPI_Iprobe(rank ^ 1, 0, comm, &flag, MPI_STATUS_IGNORE); // mark: endless_poll
}

static void asleep(void)
{
    while (rank == 2) sleep(100);
    MPI_Barrier(comm); // mark: asleep
}

/* Longer than a send is held. */
static void slow_receivers(void)
{
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 2, 0, comm); // mark: first_held
    if (rank == 1)
        MPI_Send(out, 2, MPI_INT, 3, 0, comm); // mark: second_held
    if (rank >= 2) {
        sleep(25);
        MPI_Recv(in, 2, MPI_INT, rank - 2, 0, comm, MPI_STATUS_IGNORE);
    }
}

static char **words;

static void spawned(void)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, comm, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv)
{
#define CASE(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        CASE(head_to_head), CASE(early_wait), CASE(persistent_wait), CASE(polled_send), CASE(send_over_barrier),
        CASE(early_root), CASE(swapped), CASE(root), CASE(operator), CASE(nonblocking_type), CASE(peer_counts),
        CASE(skipped), CASE(field_order), CASE(message_order), CASE(too_long), CASE(unreceived), CASE(uncompleted),
        CASE(unfreed), CASE(large_sends), CASE(wrong_tag), CASE(endless_poll), CASE(asleep), CASE(spawned),
        CASE(slow_receivers),
    };
    MPI_Comm comms[argc];
    words = argv;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int word = 1; word < argc; word++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[word]);
        MPI_Comm_set_name(comms[word], argv[word]);
    }
    for (int word = 1; word < argc; word++) {
        comm = comms[word];
        for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
            if (!strcmp(argv[word], cases[index].name))
                cases[index].run();
    }
    for (int word = 1; word < argc; word++)
        MPI_Comm_free(&comms[word]);
    MPI_Finalize();
    printf("rank %d is done\n", rank);
}
