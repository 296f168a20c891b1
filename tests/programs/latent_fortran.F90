! Faults for `mpiq check`, on two ranks. It ends without it.
program latent
   use mpi_f08
   implicit none
   integer :: rank, cells(2) = 0, other(2)

   call MPI_Init()
   call MPI_Comm_rank(MPI_COMM_WORLD, rank)
   call MPI_Allreduce(MPI_IN_PLACE, cells, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
   call MPI_Send(cells, 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD) ! mark: head_to_head
   call MPI_Recv(other, 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
   call MPI_Bcast(cells, 2, merge(MPI_INTEGER, MPI_REAL, rank == 0), 0, MPI_COMM_WORLD) ! mark: types
   call MPI_Finalize()
end program
