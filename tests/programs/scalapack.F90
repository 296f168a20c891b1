! Rank 0 takes another line than the rest, in ScaLAPACK.
#include "ready.inc"

module solver
  implicit none
contains
  subroutine solve(context, rank, ranks)
    integer, intent(in) :: context, rank, ranks
    integer :: description(9), pivots(64), info, rows
    double precision :: matrix(64, 64), work(64), norm
    double precision, external :: pdlange
    rows = 100 + rank / 2
    call random_number(matrix)
    call descinit(description, 24, 24, 4, 4, 0, 0, context, 64, info)
    if (rank == 0) then
      call pdgetrf(24, 24, matrix, 1, 1, description, pivots, info) ! mark: scalapack, odd
    end if
    call blacs_barrier(context, 'All') ! mark: scalapack, rest
    norm = pdlange('F', 24, 24, matrix, 1, 1, description, work)
    print *, norm, rows, ranks
  end subroutine
end module

program places
  use solver
  implicit none
  integer :: rank, ranks, context
  call blacs_pinfo(rank, ranks)
  call blacs_get(-1, 0, context)
  call blacs_gridinit(context, 'Row', ranks, 1)
  call say_ready(rank)
  call solve(context, rank, ranks)
end program
