! Ranks 0 and 1 send 8 MiB to each other first, and the others wait behind them.
! BINDING is 77 for mpif.h, 90 for the mpi module, or 8 for mpi_f08.
program cycle
#if BINDING == 8
   use mpi_f08
#elif BINDING == 90
   use mpi
#endif
   implicit none
#if BINDING == 77
   include 'mpif.h'
#endif
#if BINDING == 8
   type(MPI_Comm) :: solver
   type(MPI_Request) :: request
#else
   integer :: solver, request
#endif
   integer :: rank, error
   double precision, save :: cells(2**20)
   character(len=1) :: digit

   call MPI_Init(error)
   call MPI_Comm_dup(MPI_COMM_WORLD, solver, error)
   call MPI_Comm_set_name(solver, 'solver', error)
   call MPI_Comm_rank(solver, rank, error)
   write (digit, '(i1)') rank
   open (10, file='draft.'//digit)
   write (10, '(i0)') getpid()
   close (10)
   call rename('draft.'//digit, 'ready.'//digit)
   if (rank < 2) call MPI_Send(cells, size(cells), MPI_DOUBLE_PRECISION, 1 - rank, 3, solver, error)
   call MPI_Irecv(cells, 1, MPI_DOUBLE_PRECISION, rank - 1, 9, solver, request, error)
   call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end program
