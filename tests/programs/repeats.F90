! Two ranks make the same collectives again and again. In the last round rank 1 leaves rank 0 in one.
#include "ready.inc"

module handling
#include "binding.inc"
contains
   ! A call from within another, which has not been left.
   subroutine on_error(comm, code)
      HANDLE(MPI_Comm) :: comm
      integer :: code, error
      call MPI_Barrier(MPI_COMM_SELF, error)
   end subroutine
end module

program repeats
   use handling
   implicit none
   integer, parameter :: rounds = 6, refused_round = 3
   HANDLE(MPI_Errhandler) :: handler
   HANDLE(MPI_Request) :: request
   integer :: rank, round, length, error, terms(rounds), sums(rounds)

   call MPI_Init(error)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
   call MPI_Comm_create_errhandler(on_error, handler, error)
   call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, error)
   terms = 1
   do round = 1, rounds
      length = merge(-1, round, round == refused_round)
      call MPI_Bcast(terms, length, MPI_INTEGER, 1, MPI_COMM_WORLD, error) ! mark: first
      call MPI_Iallreduce(terms, sums, round, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, error) ! mark: begun
      call MPI_Wait(request, MPI_STATUS_IGNORE, error)
      if (round == rounds) call say_ready(rank)
      if (round == rounds .and. rank == 1) then
         call MPI_Recv(sums, 1, MPI_INTEGER, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
      end if
      call MPI_Bcast(terms, round, MPI_INTEGER, 1, MPI_COMM_WORLD, error) ! mark: last
   end do
end program
