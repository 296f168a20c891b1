"""Faults for `mpiq check`, on two ranks. It ends without it."""

from array import array

from mpi4py import MPI

comm = MPI.COMM_WORLD
other = 1 - comm.rank


def greet():
    comm.send("hello", other)  # mark: head_to_head
    comm.recv(source=other)


greet()
if comm.rank == 0:
    comm.send("received", 1, tag=1)
    comm.send("forgotten", 1, tag=2)  # mark: unreceived
    comm.Send(array("i", [1]), 1, tag=3)
else:
    comm.recv(source=0, tag=1)
    comm.Recv(array("f", [0]), 0, tag=3)  # mark: misfit
