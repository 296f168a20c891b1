/* Hangs of three ranks in sessions and in MPI's newer and rarer calls. Usage: rare_calls CASE */
#include "ready.h"
#include <arpa/inet.h>

#define WORLD MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE
#define NO_INFO MPI_INFO_NULL

static int rank, word, total;
static char *program, large[8 << 20], buffer[9 << 20];

static void go(void)
{
    ready(rank, "");
}

/* Rank 1 waits for rank 0 and rank 2 for rank 1, so the hang is complete once rank 0 waits for rank 1. */
static void wait_for_rank_0(MPI_Comm communicator)
{
    go();
    MPI_Recv(&word, 1, MPI_INT, rank - 1, 1, communicator, NO_STATUS);
}

static void receive_cycle(MPI_Comm communicator)
{
    if (rank != 0)
        wait_for_rank_0(communicator);
    go();
    MPI_Recv(&word, 1, MPI_INT, 1, 1, communicator, NO_STATUS);
}

static void create_group(int tag_of_rank_0)
{
    MPI_Group all;
    MPI_Comm made;
    MPI_Comm_group(WORLD, &all);
    MPI_Comm_create_group(WORLD, all, 6, &made);
    go();
    if (rank != 0 || tag_of_rank_0)
        MPI_Comm_create_group(WORLD, all, rank == 0 ? tag_of_rank_0 : 6, &made);
    MPI_Barrier(WORLD);
}

static void group_missing(void)
{
    create_group(0);
}

static void group_tags(void)
{
    create_group(7);
}

static void fill_buffer(void)
{
    if (rank != 0)
        wait_for_rank_0(WORLD);
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend(&word, 1, MPI_INT, 0, 2, WORLD);
    MPI_Recv(&word, 1, MPI_INT, 0, 2, WORLD, NO_STATUS);
    MPI_Bsend(large, sizeof large, MPI_BYTE, 2, 3, WORLD);
    go();
}

static void detach(void)
{
    void *detached;
    fill_buffer();
    MPI_Buffer_detach(&detached, &word);
}

static void split_write(void)
{
#if defined MPI_MODE_CREATE || defined MPI_ABI_VERSION /* not in our own builds of MPICH */
    MPI_File file;
    MPI_Datatype strided;
    MPI_File_open(WORLD, "split", MPI_MODE_CREATE | MPI_MODE_WRONLY, NO_INFO, &file);
    MPI_Type_vector(1000, 1, 3, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_File_set_view(file, 4 * rank, MPI_INT, strided, "native", NO_INFO);
    if (rank == 1)
        wait_for_rank_0(WORLD);
    go();
    MPI_File_write_all_begin(file, large, 1000, MPI_INT);
    MPI_File_write_all_end(file, large, NO_STATUS);
    MPI_File_close(&file);
#endif
}

/* Some MPIs wait in the call, and others in the receive. */
static void set_info(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    if (rank == 1)
        wait_for_rank_0(WORLD);
    go();
    MPI_Comm_set_info(WORLD, info);
    MPI_Recv(&word, 1, MPI_INT, 1, 1, WORLD, NO_STATUS);
}

/* Ranks 0 and 1 join over a socket, and then both receive. */
static void join(void)
{
    MPI_Comm joined;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int end = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 0 && (bind(end, (void *)&address, length) || listen(end, 1) || getsockname(end, (void *)&address, &length)))
        abort();
    MPI_Bcast(&address, length, MPI_BYTE, 0, WORLD);
    if (rank == 2)
        wait_for_rank_0(WORLD);
    if (rank == 0)
        end = accept(end, NULL, NULL);
    else if (connect(end, (void *)&address, length))
        abort();
    MPI_Comm_join(end, &joined);
    MPI_Comm_set_name(joined, "joined");
    go();
    MPI_Recv(&word, 1, MPI_INT, 0, 1, joined, NO_STATUS);
}

/* Started as one rank. Its three children hang on what they have merged with their parent. */
static void spawned(void)
{
    MPI_Comm parent, merged;
    MPI_Comm_get_parent(&parent);
    int is_child = parent != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"spawned", NULL}, 3, NO_INFO, 0, WORLD, &parent, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(parent, !is_child, &merged);
    MPI_Comm_set_name(merged, "family");
    if (!is_child)
        pause();
    if (rank != 2)
        receive_cycle(merged);
    MPI_Comm_set_name(parent, "to the parent");
    go();
    MPI_Recv(&word, 1, MPI_INT, 0, 5, parent, NO_STATUS);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static MPI_Session session;

static MPI_Comm from_session(const char *tag_of_rank_0, const char *tag)
{
    MPI_Group all;
    MPI_Comm made;
    MPI_Session_init(NO_INFO, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    if (strcmp(tag_of_rank_0, tag))
        go();
    MPI_Comm_create_from_group(all, rank == 0 ? tag_of_rank_0 : tag, NO_INFO, MPI_ERRORS_ARE_FATAL, &made);
    MPI_Group_free(&all);
    MPI_Comm_set_name(made, "of the session");
    return made;
}

static void session_cycle(void)
{
    MPI_Comm part;
    MPI_Comm_split(from_session("app", "app"), 0, 0, &part);
    receive_cycle(part);
}

static void session_tags(void)
{
    from_session("app.a", "app.b");
}

static void session_ended(void)
{
    MPI_Comm made = from_session("app", "app");
    if (rank != 0)
        wait_for_rank_0(made);
    MPI_Comm_free(&made);
    go();
    MPI_Session_finalize(&session);
    pause();
}

static void session_beside_world(void)
{
    receive_cycle(from_session("app", "app"));
}

/* The ranks start two collectives in different orders, which is allowed, and then rank 1 skips one. */
static void persistent_missing(void)
{
    MPI_Request requests[2];
    MPI_Allreduce_init(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD, NO_INFO, &requests[0]);
    MPI_Barrier_init(WORLD, NO_INFO, &requests[1]);
    MPI_Start(&requests[rank % 2]);
    MPI_Start(&requests[1 - rank % 2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    go();
    if (rank == 1)
        MPI_Finalize();
    MPI_Start(&requests[0]);
    MPI_Wait(&requests[0], NO_STATUS);
}

/* Rank 0 sends four partitions to rank 1, and forgets partition 2 the second time. */
static void send_partitions(MPI_Request *request)
{
    if (rank == 2)
        wait_for_rank_0(WORLD);
    if (rank == 0)
        MPI_Psend_init(large, 4, 10, MPI_INT, 1, 4, WORLD, NO_INFO, request);
    else
        MPI_Precv_init(large, 4, 10, MPI_INT, 0, 4, WORLD, NO_INFO, request);
#ifndef OPEN_MPI /* which can hang by itself in this correct first round */
    MPI_Start(request);
    if (rank == 0)
        MPI_Pready_range(0, 3, *request);
    MPI_Wait(request, NO_STATUS);
#endif
    MPI_Start(request);
    if (rank == 0) {
        MPI_Pready(1, *request);
        MPI_Pready_list(2, (int[]){3, 0}, *request);
    }
    go();
}

static void partition(void)
{
    MPI_Request request;
    send_partitions(&request);
    MPI_Wait(&request, NO_STATUS);
}

static void partition_elsewhere(void)
{
    MPI_Request request;
    send_partitions(&request);
    if (rank == 0)
        MPI_Recv(&word, 1, MPI_INT, 1, 1, WORLD, NO_STATUS);
    MPI_Wait(&request, NO_STATUS);
}
#endif

#if MPI_VERSION >= 5
static void flush(void)
{
    fill_buffer();
    MPI_Buffer_flush();
}

static void flush_later(void)
{
    MPI_Request request;
    fill_buffer();
    MPI_Buffer_iflush(&request);
    MPI_Wait(&request, NO_STATUS);
}

/* Each rank polls in its own way, for the next. */
static void get_status(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    int found = 0, indices[2];
    MPI_Irecv(&word, 1, MPI_INT, (rank + 1) % 3, 1, WORLD, &requests[1]);
    go();
    while (!found && rank == 0)
        MPI_Request_get_status_any(2, requests, indices, &found, NO_STATUS);
    while (!found && rank == 1)
        MPI_Request_get_status_all(2, requests, &found, MPI_STATUSES_IGNORE);
    while (!found && rank == 2)
        MPI_Request_get_status_some(2, requests, &found, indices, MPI_STATUSES_IGNORE);
}
#endif

static void long_arrays(void)
{
    static MPI_Request requests[500];
    int found = 0, index;
    for (index = 0; index < 500; index++)
        MPI_Irecv(&large[4 * index], 1, MPI_INT, (rank + 1) % 3, index, WORLD, &requests[index]);
    for (index = 0; index < 499; index++)
        MPI_Send(&word, 1, MPI_INT, (rank + 2) % 3, index, WORLD);
    for (int left = 499; left > 0; left--)
        MPI_Waitany(500, requests, &index, NO_STATUS);
    go();
    while (!found && rank == 0)
        MPI_Testany(500, requests, &index, &found, NO_STATUS);
    MPI_Waitany(500, requests, &index, NO_STATUS);
}

/* Neither the control request nor the wait for an inactive one hides the long array. */
static void mixed_polls(void)
{
    MPI_Request requests[100], control, inactive;
    int found = 0, index;
    for (index = 0; index < 100; index++)
        MPI_Irecv(&large[4 * index], 1, MPI_INT, (rank + 1) % 3, index, WORLD, &requests[index]);
    MPI_Irecv(&word, 1, MPI_INT, (rank + 1) % 3, 100, WORLD, &control);
    MPI_Send_init(&total, 1, MPI_INT, 0, 999, MPI_COMM_SELF, &inactive);
    for (go(); !found;) {
        MPI_Testany(100, requests, &index, &found, NO_STATUS);
        MPI_Test(&control, &found, NO_STATUS);
        MPI_Wait(&inactive, NO_STATUS);
    }
}

static void detach_after_free(void)
{
    MPI_Comm copies[9];
    MPI_Request request;
    void *detached;
    for (int index = 0; index < 9; index++)
        MPI_Comm_dup(WORLD, &copies[index]);
    if (rank != 0)
        wait_for_rank_0(WORLD);
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Ibsend(large, sizeof large, MPI_CHAR, 1, 3, copies[0], &request);
    for (int index = 0; index < 9; index++) {
        MPI_Comm_free(&copies[index]);
        MPI_Wait(&request, NO_STATUS);
    }
    go();
    MPI_Buffer_detach(&detached, &word);
}

/* Freed communicators leave their classes of tags to later ones, however long they stay in the table. */
static void many_freed(void)
{
    static MPI_Request requests[20000];
    for (int index = 0; index < 20000; index++)
        MPI_Isend(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[index]);
    for (int index = 0; index < 20000; index++)
        MPI_Wait(&requests[index], NO_STATUS);
    for (int count = 0; count < 200; count++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 0, 0, 0, 0, copy, NO_STATUS);
        MPI_Comm_free(&copy);
    }
    for (int tag = 2; tag < 5 && rank == 0; tag++)
        MPI_Send(&word, 1, MPI_INT, 1, tag, WORLD);
    receive_cycle(WORLD);
}

/* Rank 0 has had so many peers that it keeps one class of tags for the last, where rank 1 keeps all. */
static void many_peers(void)
{
    MPI_Comm last;
    for (int count = 0; count < 200 && rank == 0; count++) {
        MPI_Comm_dup(MPI_COMM_SELF, &last);
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 0, 0, 0, 0, last, NO_STATUS);
    }
    MPI_Comm_dup(WORLD, &last);
    for (int tag = 0; tag < 30 && rank < 2; tag++)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 1 - rank, tag, 1 - rank, tag, last, NO_STATUS);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 41, last);
    receive_cycle(last);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(group_missing), CASE(group_tags), CASE(detach), CASE(split_write), CASE(set_info), CASE(join), CASE(spawned),
    CASE(long_arrays), CASE(many_peers), CASE(mixed_polls), CASE(detach_after_free), CASE(many_freed),
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    CASE(session_cycle), CASE(session_tags), CASE(session_ended), CASE(session_beside_world), CASE(persistent_missing),
    CASE(partition), CASE(partition_elsewhere),
#endif
#if MPI_VERSION >= 5
    CASE(flush), CASE(flush_later), CASE(get_status),
#endif
};

int main(int argc, char **argv)
{
    program = argv[0];
    if (strncmp(argv[1], "session", 7) || strstr(argv[1], "world")) {
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(WORLD, &rank);
    }
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
        if (!strcmp(argv[1], cases[index].name))
            cases[index].run();
    return 2;
}
