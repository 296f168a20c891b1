/* The ways in which jobs hang, and some in which they only seem to.
 * Usage: hangs CASE SHIFT. Role r is played by rank (r + SHIFT) % size, and SHIFT also moves the tags. */
#include "ready.h"
#include <pthread.h>
#include <signal.h>

#define WORLD MPI_COMM_WORLD
#define LARGE (8 << 20)

static int rank, size, shift, role;
static char buffer[LARGE], other[LARGE];
static MPI_Request requests[256];

static int of(int some_role) { return (some_role + shift) % size; }
static int tag(int base) { return base + 100 * shift; }
static void go(void) { ready(rank, ""); }

static void receive(int from, int base, MPI_Comm comm)
{
    MPI_Recv(other, LARGE, MPI_BYTE, from, tag(base), comm, MPI_STATUS_IGNORE); /* the receive */
}

static void send(int bytes, int to, int base, MPI_Comm comm)
{
    MPI_Send(buffer, bytes, MPI_BYTE, to, tag(base), comm); /* the send */
}

/* Each further role waits for the one before it. */
static void queue_up(void) { receive(of(role - 1), 9, WORLD); }

__attribute__((noinline)) static void *compute(void *unused)
{
    for (volatile unsigned long step = 0;; step++) continue; /* the computation */
    return unused;
}

static MPI_Comm part(int colour, const char *name)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, colour, role, &comm);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_set_name(comm, name);
    return comm;
}

static MPI_Win window(void)
{
    MPI_Win made;
    void *base;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &base, &made);
    return made;
}

static void send_ring(void) { go(); send(LARGE, of(role + 1), 3, WORLD); }

static void send_cycle(void)
{
    go();
    role < 2 ? send(LARGE, of(1 - role), 3, WORLD) : queue_up();
}

static void receive_cycle(void)
{
    /* A receive that is posted and not waited for is no wait. */
    MPI_Irecv(buffer, 1, MPI_BYTE, of(size - 1), tag(50), WORLD, requests);
    go();
    role < 2 ? receive(of(1 - role), 3, WORLD) : queue_up();
}

static void wait_cycle(void)
{
    MPI_Irecv(other, 1, MPI_BYTE, of(size - 1), tag(50), WORLD, requests + 1);
    go();
    if (role >= 2)
        queue_up();
    MPI_Isend(buffer, LARGE, MPI_BYTE, of(1 - role), tag(3), WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void waitall_cycle(void)
{
    go();
    if (role >= 2)
        queue_up();
    MPI_Isend(buffer, 4, MPI_BYTE, MPI_PROC_NULL, tag(4), WORLD, requests);
    for (int index = 1; index < 4; index++)
        MPI_Irecv(other + index, 1, MPI_BYTE, of(1 - role), tag(index), WORLD, requests + index);
    send(1, of(1 - role), 2, WORLD);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void persistent_cycle(void)
{
    MPI_Irecv(other, 1, MPI_BYTE, of(size - 1), tag(50), WORLD, requests + 1);
    go();
    if (role >= 2)
        queue_up();
    MPI_Recv_init(buffer, 1, MPI_BYTE, of(1 - role), tag(3), WORLD, requests);
    MPI_Start(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void long_waitall_cycle(void)
{
    go();
    if (role >= 2)
        queue_up();
    for (int index = 0; index < 100; index++)
        MPI_Irecv(other + index, 1, MPI_BYTE, of(1 - role), tag(index), WORLD, requests + index);
    MPI_Waitall(100, requests, MPI_STATUSES_IGNORE);
}

/* Of 200 receives, some are null and only one gets no message. The one beyond them is no wait. */
static void post_and_leave_one(void)
{
    go();
    if (role >= 2)
        queue_up();
    MPI_Irecv(buffer, 1, MPI_BYTE, of(size - 1), tag(50), WORLD, requests + 200);
    for (int index = 0; index < 200; index++) {
        requests[index] = MPI_REQUEST_NULL;
        if (index % 7 != 0)
            MPI_Irecv(other + index, 1, MPI_BYTE, of(1 - role), tag(index), WORLD, requests + index);
    }
    for (int index = 0; index < 200; index++)
        if (index % 7 != 0 && index != 150)
            send(1, of(1 - role), index, WORLD);
}

static void last_of_waitall(void)
{
    post_and_leave_one();
    MPI_Waitall(200, requests, MPI_STATUSES_IGNORE);
}

static void last_of_waitany(void)
{
    post_and_leave_one();
    for (int index;;)
        MPI_Waitany(200, requests, &index, MPI_STATUS_IGNORE);
}

/* Small sends may all be given one handle. The second and the fourth are left. */
static void shared_handles(void)
{
    for (int round = 0; round < 2; round++) {
        for (int index = 0; index < 4; index++)
            MPI_Isend(buffer, 1, MPI_BYTE, of(role + 1), 10 * round + index, WORLD, requests + index);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        MPI_Wait(requests + 2, MPI_STATUS_IGNORE);
        if (round == 0)
            MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
    go();
    pause();
}

static int succeed() { return MPI_SUCCESS; }

/* Role 0 waits for something outside MPI, as for I/O. Its receive is only left on its stack. */
static void wait_for_other(int count)
{
    int flag;
    go();
    if (role > 0)
        queue_up();
    MPI_Grequest_start(succeed, succeed, succeed, 0, requests);
    MPI_Irecv(other, 1, MPI_BYTE, of(1), tag(3), WORLD, requests + 1);
    MPI_Test(requests + 1, &flag, MPI_STATUS_IGNORE);
    count == 1 ? MPI_Wait(requests, MPI_STATUS_IGNORE) : MPI_Waitany(count, requests, &flag, MPI_STATUS_IGNORE);
}

static void generalized(void) { wait_for_other(1); }
static void generalized_or_receive(void) { wait_for_other(2); }

static void bridge_cycle(void)
{
    MPI_Comm bridge;
    MPI_Intercomm_create(part(role % 2, "half"), 0, WORLD, of(1 - role % 2), 1, &bridge);
    go();
    receive(0, 3, bridge);
}

static void self_send(void)
{
    go();
    if (role == 0)
        MPI_Ssend(buffer, 4, MPI_BYTE, rank, tag(3), WORLD);
    queue_up();
}

static void tag_mismatch(void)
{
    if (role == 0)
        send(4, of(1), 5, WORLD);
    /* Many later messages must not hide the lost one. */
    for (int step = 0; step < 60 && role < 2; step++)
        role == 0 ? send(4, of(1), 10 + step, WORLD) : receive(of(0), 10 + step, WORLD);
    go();
    if (role == 1)
        receive(of(0), 6, WORLD);
    MPI_Barrier(WORLD);
}

static void communicator_mismatch(void)
{
    MPI_Comm solver = part(0, "solver");
    go();
    if (role == 0)
        send(LARGE, 1, 5, solver);
    role == 1 ? receive(of(0), 5, WORLD) : queue_up();
}

/* After a call, it keeps the compiler from dropping the caller's frame. */
static void go_no_further(void) { abort(); }

static void dropped_send(void)
{
    go();
    if (role == 3)
        receive(of(1), 3, WORLD);
    MPI_Allreduce(buffer, other, 1, MPI_INT, MPI_SUM, WORLD);
    go_no_further();
}

static void collective_missing(void)
{
    go();
    if (role != 1)
        MPI_Allreduce(buffer, other, 1, MPI_INT, MPI_SUM, WORLD);
    receive(of(0), 3, WORLD);
    go_no_further();
}

static void barrier_missing(void)
{
    go();
    if (role != 1)
        MPI_Barrier(WORLD);
    receive(of(2), 3, WORLD);
    go_no_further();
}

/* After a few collectives, MPICH runs them through shared memory, with no messages. */
static void late_barrier_missing(void)
{
    for (int step = 0; step < 20; step++)
        MPI_Barrier(WORLD);
    barrier_missing();
}

static void collective_mismatch(void)
{
    go();
    role == 1 ? MPI_Barrier(WORLD) : MPI_Allreduce(buffer, other, 1, MPI_INT, MPI_SUM, WORLD);
}

/* The roles before the one that skips the scan may finish it. */
static void skipped_scan(void)
{
    MPI_Comm by_role = part(0, "by role");
    go();
    if (role != 2)
        MPI_Scan(buffer, other, 1, MPI_INT, MPI_SUM, by_role);
    MPI_Barrier(by_role);
}

static void root_mismatch(void)
{
    go();
    MPI_Bcast(buffer, LARGE, MPI_BYTE, role == 0 ? of(1) : of(0), WORLD);
    MPI_Barrier(WORLD);
}

static void collective_order(void)
{
    MPI_Comm first = part(role < 2 ? 0 : MPI_UNDEFINED, "first"), second = part(role < 2 ? 0 : MPI_UNDEFINED, "second");
    go();
    role < 2 ? (void)MPI_Barrier(role ? second : first) : queue_up();
}

static void nonblocking_missing(void)
{
    go();
    if (role != 1) {
        MPI_Ibarrier(WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    receive(of(0), 3, WORLD);
    go_no_further();
}

static void split_missing(void)
{
    go();
    if (role != 1)
        part(0, "late");
    receive(of(0), 3, WORLD);
    go_no_further();
}

static void file_call(int opens)
{
#if defined MPI_MODE_CREATE || defined MPI_ABI_VERSION /* not in our own builds of MPICH */
    MPI_File file;
    if (opens)
        MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    go();
    if (role != 1 && !opens)
        MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (role != 1)
        MPI_File_write_ordered(file, buffer, 64, MPI_BYTE, MPI_STATUS_IGNORE);
    receive(of(0), 3, WORLD);
    MPI_File_close(&file);
#endif
}

static void file_open_missing(void) { file_call(0); }
static void file_write_missing(void) { file_call(1); }

static void finalized(void)
{
    go();
    if (role > 0)
        queue_up();
}

static void finalized_collective(void)
{
    go();
    if (role > 0)
        MPI_Allreduce(buffer, other, 1, MPI_INT, MPI_SUM, WORLD);
}

static void extra_collective(void)
{
    go();
    if (role == 0)
        MPI_Allreduce(buffer, other, 1, MPI_INT, MPI_SUM, WORLD);
}

/* The test kills role 0. */
static void dead(void)
{
    go();
    role == 0 ? (void)pause() : queue_up();
}

static void probe_cycle(void)
{
    go();
    if (role == 0)
        MPI_Ssend(buffer, 4, MPI_BYTE, of(1), tag(3), WORLD);
    role == 1 ? (void)MPI_Probe(of(0), tag(4), WORLD, MPI_STATUS_IGNORE) : queue_up();
}

static void window_lock(void)
{
    MPI_Win shared = window();
    if (role == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, shared);
        MPI_Win_flush(rank, shared);
    }
    MPI_Barrier(WORLD);
    go();
    if (role == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, of(0), 0, shared);
        MPI_Put(buffer, 1, MPI_BYTE, of(0), 0, 1, MPI_BYTE, shared);
        MPI_Win_unlock(of(0), shared);
    }
    MPI_Barrier(WORLD);
}

static void fence_missing(void)
{
    MPI_Win shared = window();
    MPI_Win_fence(0, shared);
    go();
    if (role != 1)
        MPI_Win_fence(0, shared);
    receive(of(0), 3, WORLD);
    go_no_further();
}

static void exposure_cycle(void)
{
    MPI_Win shared = window();
    MPI_Group all, origin;
    MPI_Win_get_group(shared, &all);
    MPI_Group_incl(all, 1, (int[]){of(1)}, &origin);
    go();
    if (role > 0)
        queue_up();
    MPI_Win_post(origin, 0, shared);
    MPI_Win_wait(shared);
}

/* Two messages for three wildcard receives. */
static void worker_lost(void)
{
    go();
    for (int index = 0; index < size - 1 && role == 0; index++)
        MPI_Irecv(other + index, 1, MPI_BYTE, MPI_ANY_SOURCE, tag(3), WORLD, requests + index);
    if (role == 0)
        MPI_Waitall(size - 1, requests, MPI_STATUSES_IGNORE);
    if (role > 1)
        send(1, of(0), 3, WORLD);
}

static void computing(void)
{
    go();
    role == 0 ? (void)compute(0) : (void)MPI_Barrier(WORLD);
}

/* Only a group's members call MPI_Comm_create_group, so the others may be in any collective. */
static void group_computing(void)
{
    MPI_Group all, first_three;
    MPI_Comm made;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 3, (int[]){of(0), of(1), of(2)}, &first_three);
    go();
    if (role == 0)
        compute(0);
    role < 3 ? MPI_Comm_create_group(WORLD, first_three, 6, &made) : MPI_Barrier(WORLD);
}

static void wildcard(void)
{
    go();
    if (role == 2)
        compute(0);
    role == 0 ? receive(MPI_ANY_SOURCE, 3, WORLD) : receive(of(0), 3, WORLD);
}

static void wait_any(void)
{
    int index;
    go();
    if (role == 2)
        compute(0);
    if (role > 0)
        receive(of(0), 3, WORLD);
    MPI_Irecv(buffer, 1, MPI_BYTE, of(1), tag(3), WORLD, requests);
    MPI_Irecv(other, 1, MPI_BYTE, of(2), tag(3), WORLD, requests + 1);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
}

/* The receive that was only tested is no wait. */
static void tested_then_waited(void)
{
    int flag;
    go();
    if (role == 2)
        compute(0);
    if (role > 0)
        receive(of(0), 3, WORLD);
    MPI_Irecv(buffer, 1, MPI_BYTE, of(1), tag(3), WORLD, requests);
    MPI_Irecv(other, 1, MPI_BYTE, of(2), tag(3), WORLD, requests + 1);
    MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
    MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
}

/* The small send has gone, though the program has not yet been told. */
static void buffered_send(void)
{
    go();
    if (role == 2)
        compute(0);
    if (role > 0)
        receive(of(0), 3, WORLD);
    MPI_Isend(buffer, 4000, MPI_BYTE, of(1), tag(4), WORLD, requests);
    MPI_Irecv(other, 1, MPI_BYTE, of(2), tag(3), WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void *use_mpi_then_compute(void *unused)
{
    int flag;
    MPI_Iprobe(MPI_ANY_SOURCE, tag(1), WORLD, &flag, MPI_STATUS_IGNORE);
    return compute(unused);
}

static void thread_helper(void)
{
    pthread_t helper;
    if (role == 0)
        pthread_create(&helper, 0, use_mpi_then_compute, 0);
    receive_cycle();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void thread_idle(void)
{
    pthread_t helper;
    pthread_create(&helper, 0, idle, 0);
    receive_cycle();
}

static void *receive_in_thread(void *unused)
{
    role < 2 ? receive(of(1 - role), 3, WORLD) : queue_up();
    return unused;
}

static void thread_joined(void)
{
    pthread_t worker;
    pthread_create(&worker, 0, receive_in_thread, 0);
    go();
    pthread_join(worker, 0);
    abort();
}

static void polling(void)
{
    int flag = 0;
    go();
    if (role >= 2)
        queue_up();
    MPI_Irecv(other, 1, MPI_BYTE, of(1 - role), tag(3), WORLD, requests);
    while (!flag)
        MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
}

static void probing(void)
{
    int flag = 0;
    go();
    if (role >= 2)
        queue_up();
    for (; !flag; usleep(2000))
        MPI_Iprobe(of(1 - role), tag(3), WORLD, &flag, MPI_STATUS_IGNORE);
}

/* The receiver is stopped inside its receive, before the sender begins. */
static void transport(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, of(1), WORLD);
    MPI_Barrier(WORLD);
    if (role == 0) {
        sleep(1);
        kill(pid, SIGSTOP);
    }
    go();
    if (role == 0)
        MPI_Ssend(buffer, 4, MPI_BYTE, of(1), tag(3), WORLD);
    role == 1 ? receive(of(0), 3, WORLD) : queue_up();
}

/* No counter and no changing data: every look shows the same. */
static void healthy(void)
{
    go();
    for (;;)
        MPI_Sendrecv(buffer, 1, MPI_BYTE, of(role + 1), 1, other, 1, MPI_BYTE, of(role + size - 1), 1, WORLD, MPI_STATUS_IGNORE);
}

/* Each receive finds its message waiting, so nothing counts it. */
static void healthy_probing(void)
{
    go();
    for (int is_my_turn = role % 2;; is_my_turn = 1) {
        if (is_my_turn)
            send(1, of(role ^ 1), 1, WORLD);
        MPI_Probe(of(role ^ 1), tag(1), WORLD, MPI_STATUS_IGNORE);
        receive(of(role ^ 1), 1, WORLD);
    }
}

/* Role 0's short sends leave no request, so its old one must not be taken for theirs. */
static void healthy_beside_old_send(void)
{
    if (role == 0)
        MPI_Issend(other, 1, MPI_BYTE, of(2), tag(4), WORLD, requests);
    go();
    if (role >= 2)
        receive(of(0), 3, WORLD);
    for (;; role == 0 ? send(1, of(1), 1, WORLD) : receive(of(0), 1, WORLD))
        continue;
}

/* One of the two receives has lost its communicator, and its sender computes. */
static void freed_then_waited(void)
{
    int index;
    MPI_Comm brief = part(0, "brief");
    if (role == 0) {
        MPI_Irecv(buffer, 1, MPI_BYTE, of(1), tag(3), WORLD, requests);
        MPI_Irecv(other, 1, MPI_BYTE, 2, tag(3), brief, requests + 1);
        MPI_Comm_free(&brief);
    }
    go();
    if (role == 2)
        compute(0);
    role == 0 ? (void)MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE) : receive(of(0), 3, WORLD);
}

static void healthy_collective(void)
{
    go();
    for (;;)
        MPI_Barrier(WORLD);
}

/* Two ranks can never go on, though the others do. */
static void partly_stuck(void)
{
    go();
    if (role < 2)
        receive(of(1 - role), 3, WORLD);
    for (;;)
        MPI_Sendrecv(buffer, 1, MPI_BYTE, of(role ^ 1), 1, other, 1, MPI_BYTE, of(role ^ 1), 1, WORLD, MPI_STATUS_IGNORE);
}

static void finished(void)
{
    part(0, "never freed");
    MPI_Finalize();
    go();
    pause();
}

static void slow_but_fine(void)
{
    go();
    while (role == 0 && access("go-on", F_OK))
        usleep(10000);
    MPI_Barrier(WORLD);
}

static void leak(void)
{
    if (role == 0)
        MPI_Irecv(other, 1, MPI_BYTE, of(1), tag(77), WORLD, requests);
    go();
}

static void nothing(void) { go(); }

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(send_ring), CASE(send_cycle), CASE(receive_cycle), CASE(wait_cycle), CASE(waitall_cycle),
    CASE(bridge_cycle), CASE(self_send), CASE(tag_mismatch), CASE(communicator_mismatch),
    CASE(collective_missing), CASE(collective_mismatch), CASE(root_mismatch), CASE(collective_order),
    CASE(nonblocking_missing), CASE(split_missing), CASE(file_open_missing), CASE(file_write_missing),
    CASE(finalized), CASE(finalized_collective), CASE(dead), CASE(probe_cycle), CASE(window_lock),
    CASE(fence_missing), CASE(exposure_cycle), CASE(worker_lost), CASE(computing), CASE(wildcard),
    CASE(wait_any), CASE(buffered_send), CASE(thread_helper), CASE(thread_idle), CASE(thread_joined),
    CASE(polling),
    CASE(probing), CASE(transport), CASE(healthy), CASE(healthy_collective), CASE(partly_stuck),
    CASE(finished), CASE(slow_but_fine), CASE(leak), CASE(nothing),
    CASE(persistent_cycle), CASE(long_waitall_cycle), CASE(generalized), CASE(generalized_or_receive),
    CASE(shared_handles), CASE(tested_then_waited), CASE(last_of_waitall), CASE(last_of_waitany),
    CASE(barrier_missing), CASE(extra_collective), CASE(skipped_scan), CASE(healthy_probing), CASE(late_barrier_missing),
    CASE(healthy_beside_old_send), CASE(freed_then_waited), CASE(group_computing), CASE(dropped_send),
};

int main(int argc, char **argv)
{
    int provided;
    if (!strcmp(argv[1], "before_init")) {
        ready(0, "");
        pause();
    }
    MPI_Init_thread(&argc, &argv, strncmp(argv[1], "thread", 6) ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    shift = atoi(argv[2]);
    role = (rank + size - shift % size) % size;
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
        if (!strcmp(argv[1], cases[index].name)) {
            cases[index].run();
            return MPI_Finalize();
        }
    return 2;
}
