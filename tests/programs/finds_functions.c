/* Says which functions it can find, by weak reference and by dlsym. It is built with MPI and without. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#define FUNCTIONS(each) \
    each(MPI_Send) each(PMPI_Send) each(MPI_Send_c) each(PMPI_Recv_c) each(MPI_Isendrecv) each(MPI_Session_init)

#define DECLARE(name) extern int name(void) __attribute__((weak));
FUNCTIONS(DECLARE)

int main(void)
{
#define REPORT(name) printf("%s %d %d\n", #name, name != NULL, dlsym(RTLD_DEFAULT, #name) != NULL);
    FUNCTIONS(REPORT)
    return 0;
}
