/* An MPI of one rank, with MPICH's handles, in which every operation ends at once. It gives a freed
   request's handle out again straight away, and has no lock that could hide a race in its caller. */
#include <stdatomic.h>
#include <string.h>

enum { FIRST_REQUEST = 0xac000000, NULL_REQUEST = 0x2c000000, ENDED_AT_ONCE = 0x6c000000 };
enum { FIRST_COMMUNICATOR = 0x84000000, SLOTS = 4096 };
typedef struct { int count[2], source, tag, error; } status_t;
#define IGNORED ((status_t *)1)

static atomic_bool requests[SLOTS], communicators[SLOTS];

static int take(atomic_bool *slots)
{
    int slot = 0;
    while (atomic_exchange_explicit(&slots[slot], 1, memory_order_relaxed))
        slot++;
    return slot;
}

static int fill(status_t *status)
{
    if (status != IGNORED)
        *status = (status_t){.source = 0, .tag = 7};
    return 0;
}

static int end(int *request, status_t *status)
{
    if (*request != NULL_REQUEST && *request != ENDED_AT_ONCE)
        atomic_store_explicit(&requests[*request - FIRST_REQUEST], 0, memory_order_relaxed);
    *request = NULL_REQUEST;
    return fill(status);
}

#define FUNCTION(name, ...) int MPI_##name(__VA_ARGS__) __attribute__((alias("PMPI_" #name))); int PMPI_##name(__VA_ARGS__)
#define MESSAGE void *data, int count, int type, int peer, int tag, int communicator

#ifndef VERSION
#define VERSION "MPICH, as a mock"
#endif

int MPIR_Dup_fn(void) { return 0; }
FUNCTION(Get_library_version, char *text, int *length) { return *length = strlen(strcpy(text, VERSION)), 0; }
FUNCTION(Init, int *argc, char ***argv) { return 0; }
FUNCTION(Finalize, void) { return 0; }
FUNCTION(Query_thread, int *level) { return *level = 1, 0; }
FUNCTION(Session_init, int info, int handler, int *session) { return *session = 0xb8000000, 0; }
FUNCTION(Session_finalize, int *session) { return 0; }
FUNCTION(Group_from_session_pset, int session, char *name, int *group) { return *group = 0x88000000, 0; }
FUNCTION(Group_rank, int group, int *rank) { return *rank = 0; }
FUNCTION(Group_size, int group, int *size) { return *size = 1, 0; }
FUNCTION(Group_free, int *group) { return 0; }
FUNCTION(Comm_rank, int communicator, int *rank) { return *rank = 0; }
FUNCTION(Comm_size, int communicator, int *size) { return *size = 1, 0; }
FUNCTION(Comm_get_name, int communicator, char *name, int *length) { return *name = *length = 0; }
FUNCTION(Comm_dup, int communicator, int *copy) { return *copy = FIRST_COMMUNICATOR + take(communicators), 0; }
FUNCTION(Comm_group, int communicator, int *group) { return *group = 0x88000000, 0; }
FUNCTION(Group_translate_ranks, int group, int count, int *ranks, int other, int *others) { return *others = 0; }
FUNCTION(Comm_create_group, int communicator, int group, int tag, int *made) { return PMPI_Comm_dup(communicator, made); }
FUNCTION(Type_size_x, int type, long *size) { return *size = type >> 8 & 0xff, 0; }
FUNCTION(Type_free, int *type) { return 0; }
FUNCTION(Test_cancelled, status_t *status, int *flag) { return *flag = 0; }
FUNCTION(Barrier, int communicator) { return 0; }
FUNCTION(Bcast, void *data, int count, int type, int root, int communicator) { return 0; }
FUNCTION(Allreduce, void *terms, void *sums, int count, int type, int operator, int communicator) { return 0; }
FUNCTION(Ibarrier, int communicator, int *request) { return *request = FIRST_REQUEST + take(requests), 0; }
FUNCTION(Cancel, int *request) { return 0; }
FUNCTION(Send, MESSAGE) { return 0; }
FUNCTION(Bsend, MESSAGE) { return 0; }
FUNCTION(Recv, MESSAGE, status_t *status) { return fill(status); }
FUNCTION(Isend, MESSAGE, int *request) { return *request = count ? FIRST_REQUEST + take(requests) : ENDED_AT_ONCE, 0; }
FUNCTION(Irecv, MESSAGE, int *request) { return *request = FIRST_REQUEST + take(requests), 0; }
FUNCTION(Iprobe, int peer, int tag, int communicator, int *flag, status_t *status) { return *flag = 0; }
FUNCTION(Wait, int *request, status_t *status) { return end(request, status); }
FUNCTION(Test, int *request, int *flag, status_t *status) { return *flag = 0; }
FUNCTION(Testany, int count, int *all, int *index, int *flag, status_t *status) { return *flag = 0; }

FUNCTION(Comm_free, int *communicator)
{
    atomic_store_explicit(&communicators[*communicator - FIRST_COMMUNICATOR], 0, memory_order_relaxed);
    return 0;
}

FUNCTION(Waitall, int count, int *all, status_t *statuses)
{
    for (int index = 0; index < count; index++)
        end(&all[index], statuses == IGNORED ? IGNORED : &statuses[index]);
    return 0;
}
