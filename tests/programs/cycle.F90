! Ranks 0 and 1 send 8 MiB to each other first, and the others wait behind them.
#include "ready.inc"

program cycle
#include "binding.inc"
   HANDLE(MPI_Comm) :: solver
   HANDLE(MPI_Request) :: request
   integer :: rank, error
   double precision, save :: cells(2**20)

   call MPI_Init(error)
   call MPI_Comm_dup(MPI_COMM_WORLD, solver, error)
   call MPI_Comm_set_name(solver, 'solver', error)
   call MPI_Comm_rank(solver, rank, error)
   call say_ready(rank)
   if (rank < 2) call MPI_Send(cells, size(cells), MPI_DOUBLE_PRECISION, 1 - rank, 3, solver, error) ! mark: send
   call MPI_Irecv(cells, 1, MPI_DOUBLE_PRECISION, rank - 1, 9, solver, request, error)
   call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end program
