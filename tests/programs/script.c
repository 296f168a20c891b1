/* Each rank plays its part of one seeded list of events, which can always finish: every call waits
 * only for events up to its own. Half way, rank 1 either sleeps until the file go-on appears, or
 * waits for a message that never comes. Usage: script SEED sleep|wait */
#include "ready.h"

#define EVENTS 120
#define LARGE (1 << 18)

static int rank, size, open_count, persistent_count;
static unsigned long long shared_seed, own_seed;
static MPI_Request open_requests[2 * EVENTS], persistent[EVENTS];
static char outgoing[LARGE], incoming[EVENTS][LARGE], pool[EVENTS * 1024];

static int draw(unsigned long long *seed, int limit) { return (*seed = *seed * 6364136223846793005u + 1442695040888963407u, *seed >> 33) % limit; }
static int shared(int limit) { return draw(&shared_seed, limit); }
static int own(int limit) { return draw(&own_seed, limit); }
static MPI_Request *later(void) { return open_requests + open_count++; }

static void start(void)
{
    MPI_Start(persistent + persistent_count);
    *later() = persistent[persistent_count++];
}

static void send(int bytes, int to, int tag, MPI_Comm comm)
{
#define ARGUMENTS outgoing, bytes, MPI_BYTE, to, tag, comm
    switch (own(7)) {
    case 0: MPI_Send(ARGUMENTS); break;
    case 1: MPI_Ssend(ARGUMENTS); break;
    case 2: bytes < LARGE ? MPI_Bsend(ARGUMENTS) : MPI_Send(ARGUMENTS); break;
    case 3: MPI_Issend(ARGUMENTS, later()); break;
    case 4: MPI_Send_init(ARGUMENTS, persistent + persistent_count), start(); break;
    default: MPI_Isend(ARGUMENTS, later());
    }
#undef ARGUMENTS
}

static void receive(void *buffer, int from, int tag, MPI_Comm comm)
{
#define ARGUMENTS buffer, LARGE, MPI_BYTE, from, tag, comm
    MPI_Message message;
    switch (own(9)) {
    case 0: case 1: MPI_Recv(ARGUMENTS, MPI_STATUS_IGNORE); break;
    case 2: MPI_Probe(from, tag, comm, MPI_STATUS_IGNORE), MPI_Recv(ARGUMENTS, MPI_STATUS_IGNORE); break;
    case 3: MPI_Mprobe(from, tag, comm, &message, MPI_STATUS_IGNORE), MPI_Imrecv(buffer, LARGE, MPI_BYTE, &message, later()); break;
    case 4: MPI_Recv_init(ARGUMENTS, persistent + persistent_count), start(); break;
    default: MPI_Irecv(ARGUMENTS, later());
    }
#undef ARGUMENTS
}

static void message(int event, MPI_Comm comm, int me)
{
    int from = shared(size), to = (from + 1 + shared(size - 1)) % size, bytes = shared(3) ? 8 : LARGE, way = shared(8);
    /* A tag of its own keeps a wildcard from taking another event's message. */
    int tag = way == 0 ? 100 + event : shared(3);
    if (way == 1 && (me == from || me == to))
        MPI_Sendrecv(outgoing, bytes, MPI_BYTE, from + to - me, tag, incoming[event], LARGE, MPI_BYTE, from + to - me, tag, comm, MPI_STATUS_IGNORE);
    else if (me == from)
        send(bytes, to, tag, comm);
    else if (me == to)
        receive(incoming[event], way == 0 ? MPI_ANY_SOURCE : from, way == 2 ? MPI_ANY_TAG : tag, comm);
}

static void collective(int event, MPI_Comm comm)
{
    int root = shared(size);
    switch (shared(5)) {
    case 0: MPI_Allreduce(outgoing, incoming[event], 1, MPI_INT, MPI_SUM, comm); break;
    case 1: MPI_Bcast(incoming[event], 8, MPI_BYTE, root, comm); break;
    case 2: MPI_Reduce(outgoing, incoming[event], 1, MPI_INT, MPI_SUM, root, comm); break;
    case 3: MPI_Ibcast(incoming[event], 8, MPI_BYTE, root, comm, later()); break;
    default: MPI_Ibarrier(comm, later());
    }
}

static void complete(void)
{
    int flag, index, indices[2 * EVENTS], way = own(12);
    if (!open_count)
        return;
    switch (way) {
    case 0: MPI_Waitall(open_count, open_requests, MPI_STATUSES_IGNORE), open_count = 0; break;
    case 1: MPI_Waitany(open_count, open_requests, &index, MPI_STATUS_IGNORE); break;
    case 2: MPI_Waitsome(open_count, open_requests, &index, indices, MPI_STATUSES_IGNORE); break;
    case 3: MPI_Testall(open_count, open_requests, &flag, MPI_STATUSES_IGNORE); break;
    case 4: MPI_Test(open_requests + own(open_count), &flag, MPI_STATUS_IGNORE); /* and then */
    case 5: MPI_Wait(open_requests + --open_count, MPI_STATUS_IGNORE); break;
    case 6: MPI_Iprobe(own(size), 7, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE); /* and then */
    case 7: MPI_Wait(open_requests + own(open_count), MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comms[0], &rank);
    MPI_Comm_size(comms[0], &size);
    MPI_Comm_split(comms[0], 0, -rank, comms + 1);
    MPI_Buffer_attach(pool, sizeof pool);
    shared_seed = atoi(argv[1]), own_seed = 1000 * shared_seed + rank + 1;
    for (int event = 0; event < EVENTS; event++) {
        int reversed = shared(2);
        if (event == EVENTS / 2 && rank == 1) {
            ready(0, "");
            if (!strcmp(argv[2], "wait"))
                MPI_Recv(incoming, 1, MPI_BYTE, 0, 9, MPI_COMM_SELF, MPI_STATUS_IGNORE);
            while (access("go-on", F_OK))
                usleep(10000);
        }
        shared(10) ? message(event, comms[reversed], reversed ? size - 1 - rank : rank) : collective(event, comms[reversed]);
        if (own(2))
            complete();
    }
    MPI_Waitall(open_count, open_requests, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
