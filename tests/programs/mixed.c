/* Two ranks make the same seeded mix of calls, report what is left of it, and hang.
 * From seed 5 on, a second thread makes its first call while the first thread waits. Usage: mixed SEED */
#include "report.h"
#include <pthread.h>

#define MOST 300
/* No message has a tag from the first on, and no receive one from the second on. */
enum { NEVER_SENT = 1000, NEVER_RECEIVED = 2000 };

static MPI_Comm comms[2];
static MPI_Request open_requests[2 * MOST];
static int peer, has_thread, open_count, left_count;
static unsigned long long seed, sent[3], received[3];
static double space[4 * MOST + 4096][8];

static struct operation {
    int comm, count, size, tag, is_send;
    MPI_Datatype type;
    void *buffer;
    MPI_Request request;
} left[2048];

/* Not rand(), which MPI may call too. */
static int below(int limit) { return (seed = seed * 6364136223846793005u + 1442695040888963407u, seed >> 33) % limit; }

static struct operation any_operation(int first_tag, void *buffer)
{
    struct operation made = {.comm = below(2), .buffer = buffer};
    made.count = below(8), made.tag = first_tag + below(40);
    made.type = (MPI_Datatype[]){MPI_INT, MPI_BYTE, MPI_DOUBLE}[below(3)];
    MPI_Type_size(made.type, &made.size);
    return made;
}

#define ARGUMENTS(it) (it).buffer, (it).count, (it).type, peer, (it).tag, comms[(it).comm]
#define FROM_ANY(it) (it).buffer, (it).count, (it).type, below(8) ? peer : MPI_ANY_SOURCE, (it).tag, comms[(it).comm]

static void add(unsigned long long *sums, struct operation it)
{
    if (it.comm == 0)
        sums[0]++, sums[1] += it.tag, sums[2] += it.tag * it.tag;
}

static void leave(int is_send)
{
    struct operation *it = left + left_count;
    *it = any_operation(is_send ? NEVER_RECEIVED : NEVER_SENT, space[4 * MOST + left_count++]);
    if ((it->is_send = is_send))
        add(sent, *it), MPI_Issend(ARGUMENTS(*it), &it->request);
    else
        MPI_Irecv(ARGUMENTS(*it), &it->request);
}

/* Receives first, or each beside its send. */
static void begin_exchange(int count)
{
    struct operation all[MOST];
    int is_paired = below(2);
    for (int index = 0; index < count; index++) {
        all[index] = any_operation(0, space[open_count]);
        add(sent, all[index]), add(received, all[index]);
        MPI_Irecv(FROM_ANY(all[index]), open_requests + open_count++);
        all[index].buffer = space[2 * MOST];
        if (is_paired)
            MPI_Isend(ARGUMENTS(all[index]), open_requests + open_count++);
    }
    for (int index = 0; index < count && !is_paired; index++)
        MPI_Isend(ARGUMENTS(all[index]), open_requests + open_count++);
}

static void end_exchanges(void)
{
    int way = below(7), half = open_count / 2, done = 0;
    for (int index = 0; index < open_count && way < 3; index++) {
        MPI_Request copy = open_requests[index];
        MPI_Wait(way == 0 ? open_requests + index : way == 1 ? open_requests + open_count - 1 - index : &copy, MPI_STATUS_IGNORE);
    }
    if (way == 3)
        MPI_Waitall(half, open_requests, MPI_STATUSES_IGNORE);
    if (way == 4)
        MPI_Waitall(open_count - half, open_requests + half, MPI_STATUSES_IGNORE), open_count = half;
    while (way == 5 && !done)
        MPI_Testall(open_count, open_requests, &done, MPI_STATUSES_IGNORE);
    if (way >= 3)
        MPI_Waitall(way == 3 ? open_count - half : open_count, open_requests + (way == 3 ? half : 0), MPI_STATUSES_IGNORE);
    open_count = 0;
}

static void exchange_at_once(int rank)
{
    struct operation it = any_operation(0, space[2 * MOST + 1]);
    add(sent, it), add(received, it);
    if (below(2))
        MPI_Sendrecv(space[2 * MOST], it.count, it.type, peer, it.tag, ARGUMENTS(it), MPI_STATUS_IGNORE);
    else if (rank == 0)
        MPI_Ssend(ARGUMENTS(it)), MPI_Recv(FROM_ANY(it), MPI_STATUS_IGNORE);
    else
        MPI_Recv(FROM_ANY(it), MPI_STATUS_IGNORE), MPI_Send(ARGUMENTS(it));
}

static void *send_later(void *operation)
{
    usleep(200000);
    MPI_Send(ARGUMENTS(*(struct operation *)operation));
    return NULL;
}

static void wait_for_other_thread(int way)
{
    struct operation it = {.comm = 0, .count = 1, .tag = 7, .type = MPI_INT, .buffer = space[0]}, outgoing = it;
    int source = way % 2 ? MPI_ANY_SOURCE : peer;
    pthread_t thread;
    MPI_Request request;
    outgoing.buffer = space[1];
    add(sent, it), add(received, it);
    pthread_create(&thread, NULL, send_later, &outgoing);
    if (way < 2)
        MPI_Recv(it.buffer, 1, MPI_INT, source, it.tag, comms[0], MPI_STATUS_IGNORE);
    else
        MPI_Irecv(it.buffer, 1, MPI_INT, source, it.tag, comms[0], &request);
    if (way >= 2)
        way < 4 ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    pthread_join(thread, NULL);
}

static void cancel_newest(void)
{
    if (left_count && !left[left_count - 1].is_send)
        MPI_Cancel(&left[--left_count].request), MPI_Wait(&left[left_count].request, MPI_STATUS_IGNORE);
}

static void on_error(MPI_Comm *comm, int *code, ...)
{
    /* MPICH allows a handler no call under MPI_THREAD_MULTIPLE. */
    if (!has_thread && below(2))
        leave(0);
}

/* A bad rank, and a message that is too long. The handler may make calls of its own meanwhile. */
static void fail(void)
{
    MPI_Request requests[2];
    int way = below(3);
    if (way == 0)
        MPI_Send(space, 1, MPI_INT, 99, 1, comms[1]);
    if (way == 1)
        MPI_Irecv(space, 1, MPI_INT, 99, 1, comms[1], requests);
    if (way == 2) {
        MPI_Isend(space[2 * MOST], 2, MPI_INT, peer, 500, comms[1], requests);
        MPI_Irecv(space[2 * MOST + 1], 1, MPI_INT, peer, 500, comms[1], requests + 1);
        MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int rank, level;
    MPI_Errhandler handler;
    has_thread = atoi(argv[1]) >= 5;
    MPI_Init_thread(&argc, &argv, has_thread ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(comms[0] = MPI_COMM_WORLD, &rank);
    peer = 1 - rank, seed = atoi(argv[1]);
    MPI_Comm_dup(comms[0], comms + 1);
    MPI_Comm_set_name(comms[1], "second");
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(comms[0], handler);
    MPI_Comm_set_errhandler(comms[1], handler);
    for (int step = 0; step < 1500; step++) {
        int choice = below(40), count = below(50) ? 1 + below(4) : MOST - 10;
        if (choice < 14 && open_count + 2 * count <= 2 * MOST)
            begin_exchange(count);
        else if (choice < 28)
            end_exchanges();
        else if (choice < 35)
            exchange_at_once(rank);
        else if (choice < 37)
            leave(choice - 35);
        else
            choice == 37 ? cancel_newest() : choice == 38 ? fail() : (void)MPI_Barrier(comms[0]);
    }
    end_exchanges();
    MPI_Barrier(comms[0]);
    if (has_thread)
        wait_for_other_thread(atoi(argv[1]) % 5);

    /* Three more, and then a wait for the oldest, the newest or all of them, or a blocking call. */
    int ending = atoi(argv[1]) % 5, first = left_count;
    leave(0), leave(1), leave(0);
    struct operation last = any_operation(ending == 3 ? NEVER_RECEIVED : NEVER_SENT, space);
    if (ending >= 3)
        last.is_send = ending == 3, left[left_count++] = last;
    if (ending == 3)
        add(sent, last);
    say("{\"sent\":[%llu,%llu,%llu],\"received\":[%llu,%llu,%llu],\"awaited\":%d}\n", sent[0], sent[1], sent[2],
        received[0], received[1], received[2], ending == 2 ? 3 : 1);
    say_communicator(comms[0]), say_communicator(comms[1]), say_communicator(MPI_COMM_SELF);
    for (struct operation *it = left; it < left + left_count; it++)
        say_operation(it->is_send ? "sends" : "receives", "", comms[it->comm], it->buffer, it->count * it->size, peer, it->tag);
    ready(rank, report);
    if (ending < 2)
        MPI_Wait(&left[first + 2 * ending].request, MPI_STATUS_IGNORE);
    if (ending == 2)
        MPI_Waitall(3, (MPI_Request[]){left[first].request, left[first + 1].request, left[first + 2].request}, MPI_STATUSES_IGNORE);
    ending == 3 ? MPI_Ssend(ARGUMENTS(last)) : MPI_Recv(ARGUMENTS(last), MPI_STATUS_IGNORE);
    return 1;
}
