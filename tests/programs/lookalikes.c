/* Two ranks make calls from the same lines with other arguments, and then sleep outside MPI. */
#include "ready.h"

#define ONE_LINE static __attribute__((noinline)) void
static int rank;
static double in[64], out[64];

ONE_LINE broadcast(int count, MPI_Datatype type)
{
    if (MPI_Bcast(in, count, type, 0, MPI_COMM_WORLD))
        abort();
}

ONE_LINE gather(MPI_Comm comm, int root, int first, int second)
{
    int counts[] = {first, second}, offsets[] = {0, 8};
    if (MPI_Gatherv(in, counts[rank], MPI_INT, out, rank == root ? counts : NULL, offsets, MPI_INT, root, comm))
        abort();
}

ONE_LINE gather_to_all(void *buffer, int sent, int received)
{
    if (MPI_Allgather(buffer, sent, MPI_INT, out, received, MPI_INT, MPI_COMM_WORLD))
        abort();
}

ONE_LINE pass_on(MPI_Comm graph, int count)
{
    int counts[] = {count}, offsets[] = {0};
    if (MPI_Neighbor_alltoallv(in, counts, offsets, MPI_INT, out, counts, offsets, MPI_INT, graph))
        abort();
    if (MPI_Neighbor_allgather(in, count, MPI_INT, out, count, MPI_INT, graph))
        abort();
}

ONE_LINE gather_shares(MPI_Comm comm, const int *counts)
{
    if (MPI_Allgatherv(MPI_IN_PLACE, 7, MPI_DATATYPE_NULL, out, counts, (int[]){0, 8}, MPI_INT, comm))
        abort();
}

ONE_LINE scatter_sums(MPI_Comm comm, const int *counts)
{
    if (MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm))
        abort();
}

/* Each rank keeps its own count of items, and swaps as many as the first. */
ONE_LINE swap(MPI_Comm comm, const int *counts)
{
    int own[] = {counts[0], counts[rank]};
    if (MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, out, own, (int[]){0, 8}, MPI_INT, comm))
        abort();
}

enum manner { BLOCKING, WITH_REQUEST };

/* Rank 0 is sent items of one type, and rank 1 of another. */
ONE_LINE deal(MPI_Comm comm, enum manner manner, const int *counts, const MPI_Datatype *types)
{
    int own_counts[] = {counts[rank], counts[rank]}, offsets[] = {0, 64};
    MPI_Datatype own_types[] = {types[rank], types[rank]};
    MPI_Request request;
    if (manner == BLOCKING) {
        MPI_Alltoallw(in, counts, offsets, types, out, own_counts, offsets, own_types, comm);
    } else {
        MPI_Ialltoallw(in, counts, offsets, types, out, own_counts, offsets, own_types, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

ONE_LINE deal_along_edges(MPI_Comm graph)
{
    MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE};
    MPI_Aint offsets[] = {0, 64};
    int counts[] = {1, 1};
    if (MPI_Neighbor_alltoallw(in, counts, offsets, types, out, counts, offsets, types, graph))
        abort();
}

/* MPI gives it the handle of the one that was last freed. */
static MPI_Datatype row_of(int count, MPI_Datatype item)
{
    MPI_Datatype row;
    MPI_Type_contiguous(count, item, &row);
    MPI_Type_commit(&row);
    return row;
}

static void make_collectives(void)
{
    for (int round = 0; round < 7; round++)
        gather(MPI_COMM_WORLD, 0, 1, 1);
    broadcast(2, MPI_INT), broadcast(5, MPI_INT), broadcast(0, MPI_INT), broadcast(1, MPI_DOUBLE);
    MPI_Datatype row = row_of(2, MPI_INT);
    broadcast(1, row);
    MPI_Type_free(&row);
    row = row_of(3, MPI_DOUBLE);
    broadcast(1, row);
    MPI_Type_free(&row);
    gather(MPI_COMM_WORLD, 0, 3, 1), gather(MPI_COMM_WORLD, 0, 0, 0), gather(MPI_COMM_WORLD, 1, 2, 4);
    gather_to_all(in, 1, 1), gather_to_all(in, 2, 2), gather_to_all(MPI_IN_PLACE, 7, 3), gather_to_all(MPI_IN_PLACE, 7, 4);
}

/* Rank 0 is the root only at first. */
static void change_root(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "roots");
    gather(comm, 0, 3, 1);
    for (int round = 1; round <= 7; round++)
        gather(comm, 1, round, 8);
}

/* For calls that name only what they receive. */
static void repeat_and_vary(const char *name, void (*collective)(MPI_Comm, const int *))
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    for (int round = 0; round < 7; round++)
        collective(comm, (int[]){1, 1});
    collective(comm, (int[]){2, 3});
}

/* The graph's one edge goes from rank 0 to rank 1. */
static void use_neighbours(void)
{
    MPI_Comm graph;
    int other = 1 - rank, weight = 1, sources = rank, destinations = 1 - rank;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, sources, &other, &weight, destinations, &other, &weight,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Comm_set_name(graph, "graph");
    pass_on(graph, 2), pass_on(graph, 5), pass_on(graph, 3);
}

/* Only the last call sends a datatype whose size the recorder does not know yet. */
static void vary_datatypes(const char *name, enum manner manner, MPI_Datatype unseen)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    for (int round = 0; round < 7; round++)
        deal(comm, manner, (int[]){1, 1}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE});
    deal(comm, manner, (int[]){0, 2}, (MPI_Datatype[]){MPI_CHAR, MPI_INT});
    deal(comm, manner, (int[]){2, 3}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT});
    deal(comm, manner, (int[]){1, 3}, (MPI_Datatype[]){MPI_INT, unseen});
}

/* Both edges go from rank 0 to rank 1. The swaps leave lists of the same length behind, for both directions. */
static void use_two_edges(void)
{
    MPI_Comm graph;
    int others[] = {1 - rank, 1 - rank}, weights[] = {1, 1}, sources = 2 * rank, destinations = 2 - sources;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, sources, others, weights, destinations, others, weights,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Comm_set_name(graph, "two_edges");
    deal_along_edges(graph);
    for (int round = 0; round < 4; round++)
        swap(graph, (int[]){1, 1});
    deal_along_edges(graph);
}

/* None is received. Rank 1 must still be in MPI, or some transports would not let a send return. */
static void send_in_pairs(void)
{
    static MPI_Request requests[4];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "pairs");
    for (int index = 0; rank == 0 && index < 4; index++) {
        MPI_Issend(in, 1, MPI_INT, 1, 4, comm, requests + index);
        MPI_Send(in, 1, MPI_INT, 1, 4, comm);
    }
}

/* Three messages arrive, and three more are never received. */
static void send(void)
{
    static MPI_Request requests[3];
    MPI_Datatype row = row_of(2, MPI_INT);
    for (int index = 0; index < 3; index++)
        MPI_Send(in, 1, row, 1, 4, MPI_COMM_WORLD);
    MPI_Type_free(&row);
    row = row_of(3, MPI_DOUBLE);
    for (int index = 0; index < 3; index++)
        MPI_Issend(in, index + 1, row, 1, 5, MPI_COMM_WORLD, requests + index);
}

static void receive(void)
{
    static MPI_Request request;
    for (int index = 0; index < 3; index++)
        MPI_Recv(out, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(out, 1, MPI_INT, 0, 6, MPI_COMM_WORLD, &request);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    repeat_and_vary("gather_shares", gather_shares);
    repeat_and_vary("scatter_sums", scatter_sums);
    repeat_and_vary("swap", swap);
    send_in_pairs();
    use_neighbours();
    vary_datatypes("deal", BLOCKING, MPI_SHORT);
    vary_datatypes("deal_with_requests", WITH_REQUEST, MPI_UNSIGNED_SHORT);
    use_two_edges();
    change_root();
    make_collectives();
    rank == 0 ? send() : receive();
    ready(rank, "");
    return pause();
}
