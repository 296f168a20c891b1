/* One rank repeats a broadcast from one line on several communicators, and then takes away what the repeats shared.
 * Each count is the broadcast's number on its communicator. */
#include "ready.h"

static char data[4096];

static MPI_Comm named(const char *name)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

static MPI_Datatype row_of(int length)
{
    MPI_Datatype row;
    MPI_Type_contiguous(length, MPI_CHAR, &row);
    MPI_Type_commit(&row);
    return row;
}

static __attribute__((noinline)) void repeat(int first, int last, MPI_Datatype datatype, MPI_Comm comm)
{
    for (volatile int number = first; number <= last; number++)
        MPI_Bcast(data, number, datatype, 0, comm);
}

#ifdef MPICH
/* The upper half of a register that holds an int may hold anything. */
static void repeat_with_litter(MPI_Comm comm)
{
    int (*volatile broadcast)(void *, int, long, int, long) = (void *)MPI_Bcast;
    for (volatile long number = 1; number <= 6; number++) {
        long litter = number << 32;
        unsigned datatype = number > 3 ? MPI_INT : MPI_SHORT;
        broadcast(data, number, litter | datatype, 0, litter | (unsigned)comm);
    }
}

/* A broadcast to nobody does not read its buffer. */
static void repeat_with_large_counts(MPI_Comm comm)
{
    for (volatile MPI_Count count = 1; count <= 1L << 32; count <<= 16)
        MPI_Bcast_c(data, count, MPI_CHAR, 0, comm);
}
#endif

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm crowded = named("crowded"), crowd = named("crowd"), retyped = named("retyped"), freed = named("freed");
    repeat(1, 10, MPI_INT, crowded);
    for (int datatypes = 0; datatypes < 3000; datatypes++)
        repeat(1, 1, row_of(1), crowd);

    MPI_Datatype row = row_of(3);
    repeat(1, 5, row, retyped);
    MPI_Type_free(&row);
    repeat(6, 10, row_of(5), retyped);

    repeat(1, 40, MPI_INT, freed);
    MPI_Comm_free(&freed);
    repeat(1, 70, MPI_SHORT, named("long"));
#ifdef MPICH
    repeat_with_litter(named("littered"));
    repeat_with_large_counts(named("large"));
#endif
    ready(0, "");
    return pause();
}
