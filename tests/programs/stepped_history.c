/* Makes broadcasts whose count is their number, and runs the last few one instruction at a time.
 * After each instruction it prints a dot, and waits for a byte. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <x86intrin.h>

enum { TRAP_FLAG = 0x100, DERIVED_DATATYPE = 0x8c000400 };
static int number;

static void after_instruction(int signal)
{
    char byte = '.';
    if (write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1)
        _exit(1);
}

static __attribute__((noinline)) void repeat(int times, MPI_Datatype datatype)
{
    while (times--)
        MPI_Bcast(NULL, ++number, datatype, 0, MPI_COMM_WORLD);
}

int main(void)
{
    MPI_Datatype derived = DERIVED_DATATYPE, unused = DERIVED_DATATYPE + 1;
    signal(SIGTRAP, after_instruction);
    MPI_Init(NULL, NULL);
    MPI_Type_free(&unused);
    repeat(2, MPI_INT);
    repeat(38, derived);

    __writeeflags(__readeflags() | TRAP_FLAG);
    repeat(2, derived);
    MPI_Type_free(&derived);
    repeat(2, MPI_INT);
    MPI_Bcast(NULL, ++number, MPI_INT, 0, MPI_COMM_WORLD);
    repeat(1, MPI_INT);
    __writeeflags(__readeflags() & ~TRAP_FLAG);
    return 0;
}
