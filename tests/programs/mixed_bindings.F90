! One rank calls one function through two bindings in turn. Each count is the round's number.
#include "ready.inc"

subroutine through_older(round)
   use mpi
   implicit none
   integer :: round, error, terms(8)
   call MPI_Bcast(terms, round, MPI_INTEGER, 0, MPI_COMM_WORLD, error) ! mark: older
end subroutine

program mixed_bindings
   use mpi_f08
   implicit none
   integer :: round, terms(8)
   call MPI_Init()
   do round = 1, 4
      call through_older(round)
      call through_older(round)
      call MPI_Bcast(terms, round, MPI_INTEGER, 0, MPI_COMM_WORLD) ! mark: newer
      call MPI_Bcast(terms, round, MPI_INTEGER, 0, MPI_COMM_WORLD) ! mark: newest
   end do
   call say_ready(0)
   call sleep(600)
end program
