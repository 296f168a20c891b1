"""Rank 0 takes another line than the rest, in the library that the argument names."""

import os
import sys
import time


def ready(rank):
    with open(f"draft.{rank}", "w") as file:
        print(os.getpid(), file=file)
    os.rename(f"draft.{rank}", f"ready.{rank}")


def with_mpi4py():
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    rows, label = 100 + comm.rank // 2, "<b>\x1b[31m"
    ready(comm.rank)
    if comm.rank == 0:
        comm.recv(source=1)  # mark: mpi4py, odd
    comm.allreduce((rows, label))  # mark: mpi4py, rest


def with_petsc4py():
    from petsc4py import PETSc

    vector = PETSc.Vec().createMPI(30)
    vector.set(1)
    ready(PETSc.COMM_WORLD.rank)
    if PETSc.COMM_WORLD.rank == 0:
        vector.view(PETSc.Viewer().createBinary("vector", "w"))  # mark: petsc4py, odd
    vector.dot(vector)  # mark: petsc4py, rest


def with_h5py():
    import h5py
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    file = h5py.File("data.h5", "w", driver="mpio", comm=comm)
    ready(comm.rank)
    if comm.rank == 0:
        file.close()  # mark: h5py, odd
    comm.Barrier()  # mark: h5py, rest


def with_nothing():
    rank = int(os.environ.get("RANK") or os.environ["PMI_RANK"])
    ready(rank)
    if rank == 0:
        time.sleep(1000)  # mark: nothing, odd
    os.read(os.pipe()[0], 1)  # mark: nothing, rest


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"]()
