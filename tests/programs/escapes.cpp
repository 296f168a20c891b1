// Two ranks leave MPI calls in unusual ways, say what they saw, and then hang in a cycle if asked to.
// Usage: escapes CASE [hang]
#include "ready.h"
#include <atomic>
#include <csetjmp>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <vector>

#define WORLD MPI_COMM_WORLD

static int rank, data[4];
static MPI_Comm risky;
static std::jmp_buf escape;

static void say_caught(int count)
{
    if (rank == 0)
        printf("caught %d\n", count);
}

static void throwing(MPI_Comm *, int *code, ...) { throw *code; }
static void jumping(MPI_Comm *, int *code, ...) { std::longjmp(escape, *code); }

static void set_handler(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    for (MPI_Comm communicator : {risky, WORLD, MPI_COMM_SELF})
        MPI_Comm_set_errhandler(communicator, handler);
}

static void fail(int way)
{
    MPI_Request request;
    if (way == 0)
        MPI_Send(data, 1, MPI_INT, 99, 0, risky);
    if (way == 1)
        MPI_Bcast(data, 1, MPI_INT, 99, risky);
    if (way == 2)
        MPI_Irecv(data, 1, MPI_INT, 99, 0, risky, &request);
    if (way == 3) {
        MPI_Send(data, 2, MPI_INT, 1 - rank, 0, risky);
        MPI_Irecv(data + 2, 1, MPI_INT, 1 - rank, 0, risky, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// A call from deeper in the stack than the one that was left.
__attribute__((noinline)) static void exchange(int depth)
{
    volatile char padding[100] = {};
    if (depth > 0)
        exchange(depth - 1);
    else
        MPI_Sendrecv_replace(data, 1, MPI_INT, 1 - rank, 1, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    padding[0] = padding[1];
}

static void exceptions()
{
    int caught = 0;
    set_handler(throwing);
    for (int round = 0; round < 12; round++) {
        try {
            fail(round % 4);
        } catch (int) {
            caught++;
        }
        exchange(round / 4 * 5);
    }
    say_caught(caught);
}

static void jumps()
{
    static int jumped, round;
    set_handler(jumping);
    for (round = 0; round < 12; round++) {
        if (setjmp(escape))
            jumped++;
        else
            fail(round % 4);
        exchange(round / 4 * 5);
    }
    say_caught(jumped);
}

static void talk_to_self(MPI_Comm communicator, int tag, const std::atomic<bool> &stop)
{
    for (int sent = 0, received; !stop || sent < 2000; sent++) {
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, tag, communicator, &request);
        MPI_Send(&sent, 1, MPI_INT, 0, tag, communicator);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (received != sent)
            abort();
    }
}

static ucontext_t scheduler, coroutine;
static int sums_made;

// Stands for an MPI that yields to other user-level threads while it waits. The calls before it are quick repeats.
static void add_after_yielding(void *term, void *sum, int *, MPI_Datatype *)
{
    if (sums_made == 4)
        swapcontext(&coroutine, &scheduler);
    *(int *)sum += *(int *)term;
}

static void make_sums()
{
    MPI_Op add;
    MPI_Op_create(add_after_yielding, 1, &add);
    for (int one = 1; sums_made < 8; sums_made++) {
        MPI_Allreduce(&one, data + 1, 1, MPI_INT, add, WORLD);
        data[2] += data[1];
    }
}

static void coroutines()
{
    static char stack[1 << 20];
    getcontext(&coroutine);
    coroutine.uc_stack = {stack, 0, sizeof stack};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, make_sums, 0);
    while (sums_made < 8) {
        swapcontext(&scheduler, &coroutine);
        MPI_Sendrecv_replace(data, 1, MPI_INT, 0, 1, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    say_caught(data[2]);
}

// Each child ends through `exit`, which runs the destructors of its thread, and one stays.
static void forks()
{
    std::atomic<bool> stop(false);
    std::thread talker([&] { talk_to_self(MPI_COMM_SELF, 2, stop); });
    int ended_well = 0, status;
    fflush(stdout);
    for (int round = 0; round < 30; round++) {
        if (fork() == 0)
            exit(0);
        ended_well += wait(&status) > 0 && status == 0;
    }
    stop = true;
    talker.join();
    if (getenv("STAYING_CHILD") && fork() == 0)
        pause();
    say_caught(ended_well);
}

#if MPI_VERSION >= 4
static MPI_Session session;
#endif

// MPICH is safe for threads only if the first to initialise it asks for that.
static void open_session()
{
#if MPI_VERSION >= 4
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
#endif
}

// The main thread is busy in a funnelled MPI while others use a session.
static void session_threads()
{
#if MPI_VERSION >= 4
    std::atomic<bool> stop(false), never(true);
    std::thread opener([&] {
        MPI_Group self;
        MPI_Comm own;
        MPI_Group_from_session_pset(session, "mpi://SELF", &self);
        MPI_Comm_create_from_group(self, "own", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
        std::thread second([&] { talk_to_self(own, 3, never); });
        talk_to_self(own, 4, never);
        second.join();
        MPI_Comm_free(&own);
        MPI_Group_free(&self);
        MPI_Session_finalize(&session);
        stop = true;
    });
    talk_to_self(MPI_COMM_SELF, 2, stop);
    opener.join();
    say_caught(0);
#endif
}

// A message that is too long, ended by each completion call with its statuses ignored.
static void truncations()
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int way = 0; way < 8; way++) {
        MPI_Request requests[2];
        int found = 0, indices[2], result = 0;
        MPI_Isend(data, 2, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
        MPI_Irecv(data + 2, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_SELF, &requests[0]);
        while (!found && !result) {
            switch (way) {
            case 0: result = MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), found = 1; break;
            case 1: result = MPI_Testall(2, requests, &found, MPI_STATUSES_IGNORE); break;
            case 2: result = MPI_Waitsome(1, requests, &found, indices, MPI_STATUSES_IGNORE); break;
            case 3: result = MPI_Testsome(1, requests, &found, indices, MPI_STATUSES_IGNORE); break;
            case 4: result = MPI_Waitany(1, requests, indices, MPI_STATUS_IGNORE), found = 1; break;
            case 5: result = MPI_Testany(1, requests, indices, &found, MPI_STATUS_IGNORE); break;
            case 6: result = MPI_Wait(requests, MPI_STATUS_IGNORE), found = 1; break;
            case 7: result = MPI_Test(requests, &found, MPI_STATUS_IGNORE); break;
            }
        }
        MPI_Error_class(result, &result);
        if (rank == 0)
            printf("caught class %d, with the request %s\n", result, *requests == MPI_REQUEST_NULL ? "gone" : "left");
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
}

// The same with a persistent receive, whose message has come before the wait.
static void persistent_truncation()
{
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(risky, MPI_ERRORS_RETURN);
    MPI_Recv_init(data + 2, 1, MPI_INT, MPI_ANY_SOURCE, 1, risky, &request);
    MPI_Start(&request);
    MPI_Send(data, 2, MPI_INT, 1 - rank, 1, risky);
    exchange(0);
    int result = MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Error_class(result, &result);
    say_caught(result);
}

// The same with a message that comes during the wait.
static void late_truncation()
{
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(risky, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Irecv(data + 2, 1, MPI_INT, MPI_ANY_SOURCE, 1, risky, &request);
        MPI_Send(data, 1, MPI_INT, 1, 2, risky);
        say_caught(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
    } else {
        MPI_Recv(data, 1, MPI_INT, 0, 2, risky, MPI_STATUS_IGNORE);
        usleep(200000);
        MPI_Send(data, 2, MPI_INT, 0, 1, risky);
    }
}

int main(int argc, char **argv)
{
    std::string name = argv[1];
    int level;
    if (name == "session")
        open_session();
    MPI_Init_thread(&argc, &argv, name == "forks" ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &risky);
    // A request that has been polled outlives the calls that fail.
    MPI_Request polled;
    int late, found;
    MPI_Irecv(&late, 1, MPI_INT, rank, 20, WORLD, &polled);
    MPI_Testall(1, &polled, &found, MPI_STATUSES_IGNORE);
    name == "exceptions"    ? exceptions()
    : name == "jumps"       ? jumps()
    : name == "coroutines"  ? coroutines()
    : name == "forks"       ? forks()
    : name == "session"     ? session_threads()
    : name == "late"        ? late_truncation()
    : name == "truncations" ? truncations()
                            : persistent_truncation();
    MPI_Send(&rank, 1, MPI_INT, rank, 20, WORLD);
    MPI_Wait(&polled, MPI_STATUS_IGNORE);
    if (argc > 2) {
        MPI_Send(data, 1, MPI_INT, 1 - rank, 8, WORLD);
        ready(rank, "");
        MPI_Recv(data, 1, MPI_INT, 1 - rank, 9, WORLD, MPI_STATUS_IGNORE);
    }
    fflush(stdout);
    return MPI_Finalize();
}
