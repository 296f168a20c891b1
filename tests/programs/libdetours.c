#define _GNU_SOURCE
#include "libdetours.h"
#include "librtask.h"
#include "slow_page.h"
#include <dlfcn.h>
#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#define WORLD MPI_COMM_WORLD
typedef __typeof__(MPI_Send) send_function;
typedef __typeof__(MPI_Recv) receive_function;

static struct detour now;
static int rank;

static void send_by(send_function *send, int to)
{
    send(&now.seed, 1, MPI_INT, to, now.tag, WORLD);
}

static void receive_by(receive_function *receive, int from)
{
    int seed = -1;
    receive(&seed, 1, MPI_INT, from, now.tag, WORLD, MPI_STATUS_IGNORE);
    if (seed != now.seed)
        MPI_Abort(WORLD, 9);
}

static void rest(void)
{
    sleep_for(now.seconds);
}

static void pause_and_send(int to)
{
    announce_pause(now.seed, "waits");
    rest();
    send_by(MPI_Send, to);
}

/* Calls that the recorder misses, or that lie inside another call. */

/* As ctypes and other foreign-function interfaces find a function. */
static void *by_handle(const char *name)
{
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &library);
    return dlsym(dlopen(library.dli_fname, RTLD_NOW), name);
}

static receive_function *handlers_receive;

static void on_error(MPI_Comm *communicator, int *error, ...)
{
    receive_by(handlers_receive, now.third);
}

/* The refused receive names a rank that waits for this one. */
static void receive_in_handler(int is_profiled)
{
    MPI_Errhandler handler;
    int nothing;
    if (rank == now.first) {
        handlers_receive = is_profiled ? PMPI_Recv : MPI_Recv;
        MPI_Comm_create_errhandler(on_error, &handler);
        MPI_Comm_set_errhandler(WORLD, handler);
        MPI_Recv(&nothing, -1, MPI_INT, now.second, now.tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Errhandler_free(&handler);
        send_by(MPI_Send, now.second);
    } else if (rank == now.second) {
        receive_by(MPI_Recv, now.first);
    } else if (rank == now.third) {
        pause_and_send(now.first);
    }
}

/* One wait is for two messages: the first rank's, which has come, and the third's, which is late. */
static void await_both(void)
{
    MPI_Request requests[2];
    int seeds[2];
    if (rank == now.second) {
        MPI_Irecv(&seeds[0], 1, MPI_INT, now.first, now.tag, WORLD, &requests[0]);
        MPI_Irecv(&seeds[1], 1, MPI_INT, now.third, now.tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == now.third) {
        pause_and_send(now.second);
    }
}

static int on_delete(MPI_Comm communicator, int key, void *send, void *unused)
{
    send_by(send, now.second);
    return MPI_SUCCESS;
}

static void send_in_callback(int is_profiled)
{
    int key;
    if (rank == now.first) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
        MPI_Comm_set_attr(WORLD, key, is_profiled ? PMPI_Send : MPI_Send);
        MPI_Comm_delete_attr(WORLD, key);
        MPI_Comm_free_keyval(&key);
    }
    await_both();
}

static void send_by_handle(int unused)
{
    if (rank == now.first)
        send_by(by_handle("MPI_Send"), now.second);
    await_both();
}

/* One wait is for a send that has been received, and for a message that is late. */
static void receive_by_handle(int unused)
{
    MPI_Request requests[2];
    int seed;
    if (rank == now.first) {
        receive_by(by_handle("MPI_Recv"), now.second);
    } else if (rank == now.second) {
        MPI_Issend(&now.seed, 1, MPI_INT, now.first, now.tag, WORLD, &requests[0]);
        MPI_Irecv(&seed, 1, MPI_INT, now.third, now.tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == now.third) {
        pause_and_send(now.second);
    }
}

/* In the rest, two ranks wait for each other, until something in the first one sends. */

static void ask(void)
{
    send_by(MPI_Send, now.second);
}

static void await_answer(void)
{
    announce_pause(now.seed, "waits");
    receive_by(MPI_Recv, now.second);
}

static void answer(void)
{
    receive_by(MPI_Recv, now.first);
    send_by(MPI_Send, now.first);
}

static void on_event(evutil_socket_t socket, short events, void *sends)
{
    if (sends)
        ask();
}

static void *join_and_ask(void *thread)
{
    pthread_join(*(pthread_t *)thread, NULL);
    ask();
    return NULL;
}

static void event_thread(int is_joined)
{
    pthread_t loop, joiner;
    struct event_base *base = event_base_new();
    event_base_once(base, -1, EV_TIMEOUT, on_event, is_joined ? NULL : base, &(struct timeval){now.seconds});
    /* This leaves the stack that a tail call would, whatever the compiler does. */
    pthread_create(&loop, NULL, (void *(*)(void *))event_base_dispatch, base);
    if (is_joined)
        pthread_create(&joiner, NULL, join_and_ask, &loop);
    await_answer();
    pthread_join(is_joined ? joiner : loop, NULL);
    event_base_free(base);
}

static int has_interrupted_nap(ucontext_t *context)
{
#ifdef __x86_64__
    long result = context->uc_mcontext.gregs[REG_RAX];
#else
    long result = context->uc_mcontext.regs[0];
#endif
    return result == -EINTR && gettid() == getpid();
}

/* No MPI can be entered again at just any point, so this tries until it finds the rank in a nap. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    if (has_interrupted_nap(context))
        ask();
    else
        ualarm(5000, 0);
}

static void handle_signals(int handles)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (!handles)
        action = (struct sigaction){.sa_handler = SIG_DFL};
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
}

enum { ALARM, INTERVAL_TIMER, POSIX_TIMER };

static void timer(int kind)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = now.form % 2 ? SIGUSR2 : SIGALRM};
    handle_signals(1);
    if (kind == ALARM)
        alarm(now.seconds);
    else if (kind == INTERVAL_TIMER)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {now.seconds}}, NULL);
    else if (timer_create(now.form / 2 % 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC, &event, &timer) ||
             timer_settime(timer, 0, &(struct itimerspec){.it_value = {now.seconds}}, NULL))
        abort();
    await_answer();
    if (kind == POSIX_TIMER)
        timer_delete(timer);
    handle_signals(0);
}

static void *supply_late(void *page)
{
    rest();
    supply(page);
    return NULL;
}

/* Both ranks take part, and the first one's buffer is slow. */
static void slow_page(int unused)
{
    static int quick[2][16];
    int *out = quick[0], *in = quick[1], peer = now.first + now.second - rank;
    struct slow_page page;
    pthread_t pager;
    MPI_Request request;
    if (rank == now.first) {
        page = map_slow_page();
        *(now.form % 2 ? &in : &out) = page.start;
        pthread_create(&pager, NULL, supply_late, &page);
        announce_pause(now.seed, "waits");
    } else if (rank != now.second) {
        return;
    }
    if (now.form / 2 % 2) {
        MPI_Sendrecv(out, 16, MPI_INT, peer, now.tag, in, 16, MPI_INT, peer, now.tag, WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(in, 16, MPI_INT, peer, now.tag, WORLD, &request);
        MPI_Send(out, 16, MPI_INT, peer, now.tag, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == now.first) {
        pthread_join(pager, NULL);
        munmap(page.start, SLOW_BYTES);
    }
}

static double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void compute(int rounds)
{
    for (volatile int round = 0; round < rounds; round++)
        continue;
}

/* It ends by writing to `pipe_end`, or if that is -1, by signalling the rank. */
static pid_t start_child(int works, int pipe_end)
{
    char script[64];
    snprintf(script, sizeof script, pipe_end < 0 ? "sleep %d; kill -USR2 $PPID" : "sleep %d; echo", now.seconds);
    pid_t child = fork();
    if (child)
        return child;
    if (pipe_end >= 0)
        dup2(pipe_end, STDOUT_FILENO);
    /* Here the child only waits, for a child of its own. */
    if (!works && now.form % 2)
        execl("/bin/sh", "sh", "-c", script, NULL);
    if (!works)
        rest();
    for (double end = seconds_now() + now.seconds; works && seconds_now() < end;)
        compute(100000);
    _exit(pipe_end < 0 ? kill(getppid(), SIGUSR2) : write(STDOUT_FILENO, "\n", 1) != 1);
}

static void child_signals(int works)
{
    handle_signals(1);
    pid_t child = start_child(works, -1);
    await_answer();
    waitpid(child, NULL, 0);
    handle_signals(0);
}

/* For a message that tells the rank to give up, which never comes. */
static void poll_in_vain(void)
{
    int has_come;
    MPI_Iprobe(now.second, now.tag, WORLD, &has_come, MPI_STATUS_IGNORE);
}

static void *read_and_ask(void *pipe_end)
{
    char byte;
    int level;
    MPI_Query_thread(&level);
    while (read(*(int *)pipe_end, &byte, 1) != 1 && level != MPI_THREAD_MULTIPLE) {
        poll_in_vain();
        usleep(20000);
    }
    ask();
    return NULL;
}

/* A thread waits for the pipe if threads may call MPI. Otherwise the rank polls both the pipe and MPI. */
static void child_writes(int works)
{
    int ends[2], level;
    pthread_t reader;
    MPI_Query_thread(&level);
    if (pipe2(ends, level == MPI_THREAD_MULTIPLE ? 0 : O_NONBLOCK))
        abort();
    pid_t child = start_child(works, ends[1]);
    announce_pause(now.seed, "waits");
    if (level == MPI_THREAD_MULTIPLE)
        pthread_create(&reader, NULL, read_and_ask, ends);
    else
        read_and_ask(ends);
    receive_by(MPI_Recv, now.second);
    if (level == MPI_THREAD_MULTIPLE)
        pthread_join(reader, NULL);
    waitpid(child, NULL, 0);
    close(ends[0]);
    close(ends[1]);
}

static void compute_between_polls(int unused)
{
    announce_pause(now.seed, "waits");
    for (double end = seconds_now() + now.seconds; seconds_now() < end; poll_in_vain())
        compute(1000 << now.form % 12);
    ask();
    receive_by(MPI_Recv, now.second);
}

static const struct {
    const char *name;
    /* If set, only the first rank runs the function, and the second answers it. */
    int is_answered;
    void (*function)(int);
    int argument;
} kinds[] = {
    {"ErrorHandler", 0, receive_in_handler, 0},
    {"ErrorHandlerPmpi", 0, receive_in_handler, 1},
    {"CallbackSend", 0, send_in_callback, 0},
    {"CallbackSendPmpi", 0, send_in_callback, 1},
    {"SendByHandle", 0, send_by_handle},
    {"ReceiveByHandle", 0, receive_by_handle},
    {"SlowPage", 0, slow_page},
    {"EventThread", 1, event_thread, 0},
    {"JoinedEventThread", 1, event_thread, 1},
    {"Alarm", 1, timer, ALARM},
    {"IntervalTimer", 1, timer, INTERVAL_TIMER},
    {"PosixTimer", 1, timer, POSIX_TIMER},
    {"ChildSleepsAndSignals", 1, child_signals, 0},
    {"ChildWorksAndSignals", 1, child_signals, 1},
    {"ChildSleepsAndWrites", 1, child_writes, 0},
    {"ChildWorksAndWrites", 1, child_writes, 1},
    {"ComputingBetweenPolls", 1, compute_between_polls},
};

int take_detour(const char *kind, struct detour detour)
{
    now = detour;
    MPI_Comm_rank(WORLD, &rank);
    for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++) {
        if (strcmp(kind, kinds[index].name))
            continue;
        if (!kinds[index].is_answered || rank == now.first)
            kinds[index].function(kinds[index].argument);
        else if (rank == now.second)
            answer();
        return 1;
    }
    return 0;
}
