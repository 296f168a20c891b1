/* Correct programs that use MPI in ways that the recorder could miss or break. The first argument is the case.
   With a second, two ranks end by waiting for tag 9 from each other, so that the table can be read. */
#define _GNU_SOURCE
#include "ready.h"
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define BY_HANDLE(name) ((typeof(name) *)by_handle(#name))

static int rank, value;

static void *by_handle(const char *name)
{
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Query_thread"), &library);
    return dlsym(dlopen(library.dli_fname, RTLD_LAZY), name);
}

static volatile uint64_t *notices(void) { return dlsym(RTLD_DEFAULT, "mpiq_recorder_notices"); }

static void handle_errors(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
}

static void by_name(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 1, WORLD);
    else
        MPI_Recv(&value, 1, MPI_INT, 0, 1, WORLD, IGNORE);
}

/* Each call by handle meets one by name. MPI_Sendrecv has arguments on the stack. */
static void handles(void)
{
    int other = -1, sum;
    double real = 0;
    if (rank == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 1, WORLD);
        BY_HANDLE(PMPI_Send)(&real, 1, MPI_DOUBLE, 1, 1, WORLD);
    } else {
        BY_HANDLE(MPI_Recv)(&value, 1, MPI_INT, 0, 1, WORLD, IGNORE);
        MPI_Recv(&real, 1, MPI_DOUBLE, 0, 1, WORLD, IGNORE);
    }
    (rank ? BY_HANDLE(MPI_Sendrecv) : MPI_Sendrecv)(&rank, 1, MPI_INT, !rank, 2, &other, 1, MPI_INT, !rank, 2, WORLD, IGNORE);
    (rank ? BY_HANDLE(MPI_Allreduce) : MPI_Allreduce)(&other, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    assert(other == !rank && sum == 1);
}

static void handler_sends(MPI_Comm *communicator, int *code, ...)
{
    assert(PMPI_Send(&value, 1, MPI_INT, 1, 3, WORLD) == MPI_SUCCESS);
}

static int copier_sends(MPI_Comm communicator, int key, void *state, void *old, void *new, int *is_copied)
{
    *is_copied = 0;
    return PMPI_Ssend(&value, 1, MPI_INT, 1, 4, WORLD); /* a tail call */
}

static void operator_sends(void *in, void *out, int *count, MPI_Datatype *type)
{
    if (rank == 0 && !value++)
        assert(BY_HANDLE(MPI_Send)(&value, 1, MPI_INT, 1, 5, WORLD) == MPI_SUCCESS);
}

static void callbacks(void)
{
    int key, in = 0, out = 0;
    MPI_Comm copy;
    MPI_Op operator;
    if (rank == 1) {
        for (int tag = 3; tag <= 5; tag++)
            MPI_Recv(&value, 1, MPI_INT, 0, tag, WORLD, IGNORE);
        return;
    }
    handle_errors(handler_sends);
    MPI_Recv(&value, -1, MPI_INT, 1, 0, WORLD, IGNORE);
    MPI_Comm_create_keyval(copier_sends, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
    MPI_Op_create(operator_sends, 1, &operator);
    MPI_Reduce_local(&in, &out, 1, MPI_INT, operator);
}

static void handler_waits(MPI_Comm *communicator, int *code, ...)
{
    ready(rank, "");
    assert(MPI_Recv(&value, 1, MPI_INT, 1, 5, WORLD, IGNORE) == MPI_SUCCESS);
}

static void suspended(void)
{
    handle_errors(handler_waits);
    if (rank == 0)
        MPI_Recv(&value, -1, MPI_INT, 1, 4, WORLD, IGNORE);
}

static int copier_stays(MPI_Comm communicator, int key, void *state, void *old, void *new, int *is_copied)
{
    assert(MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD) == MPI_SUCCESS);
    *is_copied = 0;
    ready(rank, "");
    pause();
    return MPI_SUCCESS;
}

/* Rank 0 stays in MPI_Comm_dup, after a call of its callback's. */
static void resumed(void)
{
    int key;
    MPI_Comm copy;
    MPI_Comm_create_keyval(copier_stays, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    if (rank == 0)
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
}

static void timers(void)
{
    volatile uint64_t *due = notices() + 1;
    struct timespec now;
    struct itimerval once = {.it_value = {500}}, none = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    errno = EDOM;
    assert(!due[0] && alarm(100) == 0 && errno == EDOM && due[0] > now.tv_sec + 100 && due[0] < now.tv_sec + 130);
    assert(alarm(0) > 70 && !due[0]);
    signal(SIGALRM, SIG_IGN);
    ualarm(900000, 900000);
    assert(due[0] == UINT64_MAX && !setitimer(ITIMER_REAL, &none, NULL) && !due[0]);
    assert(!setitimer(ITIMER_VIRTUAL, &once, NULL) && due[1] == UINT64_MAX && !due[2]);
    assert(!setitimer(ITIMER_PROF, &once, NULL) && due[2] == UINT64_MAX);
    assert(setitimer(99, &once, NULL) == -1 && errno == EINVAL);
}

static void inherited_timer(void) { assert(notices()[1] && notices()[1] != UINT64_MAX); }

static jmp_buf escape;
static void handler_jumps(MPI_Comm *communicator, int *code, ...) { longjmp(escape, 1); }

static void fails(void)
{
    if (!setjmp(escape))
        MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD);
}

/* The second fiber's frames are just below where the first one's were. */
static void fibers(void)
{
    enum { SIZE = 60 << 10 };
    char *stacks = mmap(NULL, 32 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void (*bodies[])(void) = {fails, by_name};
    handle_errors(handler_jumps);
    by_name();
    for (int index = 0; index < 2; index++) {
        ucontext_t home, fiber;
        char *top = stacks + (32 - index) * SIZE;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stacks, .ss_size = top - stacks};
        fiber.uc_link = &home;
        makecontext(&fiber, bodies[index], 0);
        swapcontext(&home, &fiber);
        munmap(top - SIZE, SIZE);
    }
}

/* With libdevice.c, which alone can read the second of three pages. */
static void device(void)
{
    long page = getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Datatype spread;
    MPI_Type_create_resized(MPI_INT, 0, page, &spread);
    MPI_Type_commit(&spread);
    mprotect(pages + page, page, PROT_NONE);
    for (int start = 0; start < 2; start++)
        if (rank == 0)
            MPI_Send(pages + start * page, 2, spread, 1, 0, WORLD);
        else
            MPI_Recv(pages, 2, MPI_INT, 0, 0, WORLD, IGNORE);
}

static MPI_Comm locals[2], peers[2];

static void *bridge(void *index)
{
    MPI_Comm made;
    MPI_Intercomm_create(locals[(long)index], 0, peers[(long)index], !rank, 7, &made);
    return NULL;
}

/* Rank 1 comes late, so both of rank 0's threads are in the call at once. */
static void make_bridges(int at_once)
{
    pthread_t threads[2];
    for (int index = 0; index < 2; index++) {
        MPI_Comm_dup(MPI_COMM_SELF, &locals[index]);
        MPI_Comm_dup(WORLD, &peers[index]);
    }
    sleep(rank * at_once);
    for (long index = 0; index < 2; index++) {
        pthread_create(&threads[index], NULL, bridge, (void *)index);
        if (!at_once)
            pthread_join(threads[index], NULL);
    }
    for (int index = 0; index < 2 * at_once; index++)
        pthread_join(threads[index], NULL);
}

static void bridges_at_once(void) { make_bridges(1); }
static void bridges_in_turn(void) { make_bridges(0); }

static void other_mpi(void) { assert(dlopen(getenv("OTHER_MPI"), RTLD_NOW)); }

int main(int argc, char **argv)
{
    int level, is_threaded = !strncmp(argv[1], "bridges", 7);
#define CASE(name) if (!strcmp(argv[1], #name)) name();
    CASE(other_mpi)
    (strcmp(argv[1], "handles") ? MPI_Init_thread : BY_HANDLE(MPI_Init_thread))(
        &argc, &argv, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    CASE(by_name) CASE(handles) CASE(callbacks) CASE(suspended) CASE(resumed) CASE(timers) CASE(inherited_timer)
    CASE(fibers) CASE(device) CASE(bridges_at_once) CASE(bridges_in_turn)
    if (argc > 2) {
        ready(rank, "");
        MPI_Recv(&value, 1, MPI_INT, !rank, 9, WORLD, IGNORE);
    }
    MPI_Finalize();
    if (rank == 0)
        printf("done, by handle: %d\n", notices() && notices()[0]);
    return 0;
}
