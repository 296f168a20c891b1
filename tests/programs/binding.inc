! Opens a program or module. BINDING is 77 for mpif.h, 90 for the mpi module, or 8 for mpi_f08.
#if BINDING == 8
#define HANDLE(kind) type(kind)
   use mpi_f08
#else
#define HANDLE(kind) integer
#endif
#if BINDING == 90
   use mpi
#endif
   implicit none
#if BINDING == 77
   include 'mpif.h'
#endif
