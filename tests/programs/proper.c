/* A correct program that comes close to each fault of `mpiq check`, on four ranks. It checks what it receives. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, size, next, previous;

static void unlike_types(void)
{
    int out[12] = {0, 1, 2, 3, 4, 5}, in[12] = {0}, position = 0, count;
    char packed[256];
    MPI_Datatype strided, three;
    MPI_Status status;
    MPI_Type_vector(3, 1, 2, MPI_INT, &strided);
    MPI_Type_create_struct(3, (int[]){2, 0, 1}, (MPI_Aint[]){0, 0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_INT}, &three);
    MPI_Type_commit(&strided), MPI_Type_commit(&three);
    MPI_Sendrecv(out, 1, strided, next, 0, in, 4, three, previous, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    assert(count == 3 && in[2] == 4 && status.MPI_SOURCE == previous);
    MPI_Sendrecv(out, 2, MPI_2INT, next, 0, in, 2, three, previous, 0, WORLD, IGNORE);
    MPI_Pack(out, 4, MPI_INT, packed, sizeof packed, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, in, 4, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 4, MPI_INT, next, 0, in, sizeof in, MPI_BYTE, previous, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 0, MPI_FLOAT, next, 0, in, 4, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Bcast(out, rank ? 3 : 1, rank ? MPI_INT : strided, 0, WORLD);
    MPI_Bcast(out, rank ? 8 : 2, rank ? MPI_BYTE : MPI_INT, 0, WORLD);
    MPI_Allgather(out, 1, three, in, 3, MPI_INT, WORLD);
    MPI_Type_free(&strided), MPI_Type_free(&three);
    /* The handle of a freed type is given to another. */
    MPI_Type_contiguous(2, MPI_FLOAT, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(out, 1, strided, next, 0, in, 2, MPI_FLOAT, previous, 0, WORLD, IGNORE);
    MPI_Type_free(&strided);
}

static void ignored_arguments(void)
{
    int data[16] = {rank}, all[16], counts[] = {1, 2, 3, 4}, offsets[] = {0, 1, 3, 6};
    MPI_Gather(rank ? data : MPI_IN_PLACE, rank ? 1 : -5, rank ? MPI_INT : MPI_DATATYPE_NULL, all, rank ? 77 : 1,
               rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
    MPI_Scatterv(data, rank ? NULL : counts, rank ? NULL : offsets, MPI_INT, rank ? all : MPI_IN_PLACE, counts[rank],
                 MPI_INT, 0, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, offsets, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 2, MPI_INT, WORLD);
    MPI_Reduce_scatter(data, all, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
    assert(data[0] == 6);
}

static void edges(void)
{
    int value = rank, all[2] = {-1, -1}, left, right;
    MPI_Comm line;
    MPI_Status status;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Cart_shift(line, 0, 1, &left, &right);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 0, left, 0, line, &status);
    assert(value == (rank ? rank - 1 : 0) && status.MPI_SOURCE == left);
    MPI_Recv(&value, 1, MPI_INT, left, 0, line, IGNORE);
    MPI_Send(&value, 1, MPI_INT, right, 0, line);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, line);
    assert(all[0] == rank - 1);
    MPI_Comm_free(&line);
}

static void intercommunicator(void)
{
    int is_alone = rank == 0, out[4] = {rank}, in[12];
    MPI_Comm half, bridge;
    MPI_Comm_split(WORLD, is_alone, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, is_alone, 9, &bridge);
    MPI_Bcast(out, rank > 1 ? 0 : 1, MPI_INT, is_alone ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    assert(!is_alone || out[0] == 1);
    MPI_Allgather(out, is_alone ? 2 : 3, MPI_INT, in, is_alone ? 3 : 2, MPI_INT, bridge);
    MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, is_alone ? MPI_ROOT : 0, bridge);
    for (int sender = 1; sender < size; sender++)
        if (is_alone)
            MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, bridge, IGNORE);
        else if (rank == sender)
            MPI_Send(out, 1, MPI_INT, 0, 0, bridge);
    MPI_Comm_free(&bridge), MPI_Comm_free(&half);
}

/* The receives end in another order than they were posted, and each takes another type. */
static void wildcards(void)
{
    int whole = 0, flag = 0, ended = 0, indices[3];
    double real = 0;
    char letter = 0;
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Irecv(&whole, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[2]);
    MPI_Irecv(&real, 1, MPI_DOUBLE, previous, 1, WORLD, &requests[0]);
    MPI_Irecv(&letter, 1, MPI_CHAR, previous, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Send(&(int){5}, 1, MPI_INT, next, 1, WORLD);
    MPI_Send(&(double){6}, 1, MPI_DOUBLE, next, 1, WORLD);
    MPI_Send("x", 1, MPI_CHAR, next, 1, WORLD);
    MPI_Wait(&requests[0], IGNORE);
    while (ended != MPI_UNDEFINED)
        MPI_Waitsome(3, requests, &ended, indices, MPI_STATUSES_IGNORE);
    assert(whole == 5 && real == 6 && letter == 'x');
    MPI_Isend(&rank, 1, MPI_INT, next, 2, WORLD, &requests[0]);
    while (!flag)
        MPI_Improbe(MPI_ANY_SOURCE, 2, WORLD, &flag, &message, IGNORE);
    MPI_Imrecv(&whole, 1, MPI_INT, &message, &requests[1]);
    for (flag = 0; !flag;)
        MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
    assert(whole == previous);
}

static void odd_endings(void)
{
    static int out = 3, in, flag, buffer[256];
    MPI_Request requests[2];
    MPI_Status status;
    void *detached;
    MPI_Irecv(&in, 1, MPI_FLOAT, previous, 3, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    MPI_Test_cancelled(&status, &flag);
    assert(flag);
    MPI_Barrier(WORLD);
    MPI_Isend(&out, 1, MPI_INT, next, 3, WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Recv(&in, 1, MPI_INT, previous, 3, WORLD, IGNORE);
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend(&out, 1, MPI_INT, next, 3, WORLD);
    MPI_Recv(&in, 1, MPI_INT, previous, 3, WORLD, IGNORE);
    MPI_Buffer_detach(&detached, &flag);
    MPI_Send_init(&out, 1, MPI_INT, next, 3, WORLD, &requests[0]);
    MPI_Recv_init(&in, 1, MPI_INT, previous, 3, WORLD, &requests[1]);
    for (out = 0; out < 3; out++) {
        MPI_Startall(2, requests);
        for (flag = 0; !flag;)
            MPI_Request_get_status(requests[0], &flag, IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        assert(in == out && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void overlapping_collectives(void)
{
    int sum, copy = rank;
    MPI_Comm comms[20];
    MPI_Request requests[2];
    for (int index = 0; index < 20; index++)
        MPI_Comm_dup(WORLD, &comms[index]);
    for (int turn = 0; turn < 2; turn++)
        if (turn == rank % 2)
            MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comms[0], &requests[0]);
        else
            MPI_Ibcast(&copy, 1, MPI_INT, 2, comms[1], &requests[1]);
    MPI_Barrier(comms[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    assert(sum == 6 && copy == 2);
    /* Two are kept to the end. */
    for (int index = 2; index < 20; index++)
        MPI_Comm_free(&comms[index]);
}

/* Messages of all lengths share one tag. */
static void *exchange(void *length)
{
    static int out[64];
    int in[64], count;
    for (int step = 0; step < 20; step++) {
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(out, (long)length + step, MPI_INT, next, 4, WORLD, &request);
        MPI_Mprobe(previous, 4, WORLD, &message, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        MPI_Mrecv(in, count, MPI_INT, &message, IGNORE);
        MPI_Request_free(&request);
    }
    MPI_Sendrecv(out, 1, MPI_INT, next, 5 + (long)length, in, 1, MPI_INT, previous, 5 + (long)length, WORLD, IGNORE);
    return NULL;
}

static void slow_receiver(void)
{
    int value = 0;
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        sleep(1), MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static int farewell(MPI_Comm comm, int key, void *value, void *state)
{
    return MPI_Sendrecv_replace(&key, 1, MPI_INT, next, 0, previous, 0, WORLD, IGNORE);
}

int main(int argc, char **argv)
{
    int level, key;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    void (*parts[])(void) = {unlike_types, ignored_arguments, edges, intercommunicator, wildcards, odd_endings,
                             overlapping_collectives, slow_receiver};
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++)
        parts[part](), MPI_Barrier(WORLD);
    pthread_create(&thread, NULL, exchange, (void *)30);
    exchange((void *)1);
    pthread_join(thread, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, farewell, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Finalize();
    printf("rank %d is done\n", rank);
    return argc > 1 ? atoi(argv[1]) : 0;
}
