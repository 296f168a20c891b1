/* Makes broadcasts whose count is their number, and runs the last one instruction at a time.
 * After each instruction it prints a dot, and waits for a byte. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <x86intrin.h>

enum { TRAP_FLAG = 0x100, LAST = 1000 };

static void after_instruction(int signal)
{
    char byte = '.';
    if (write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1)
        _exit(1);
}

int main(void)
{
    signal(SIGTRAP, after_instruction);
    MPI_Init(NULL, NULL);
    for (volatile int number = 1; number <= LAST; number++) {
        __writeeflags(__readeflags() | TRAP_FLAG * (number == LAST));
        MPI_Bcast(NULL, number, MPI_INT, 0, MPI_COMM_WORLD);
    }
    __writeeflags(__readeflags() & ~TRAP_FLAG);
    return 0;
}
