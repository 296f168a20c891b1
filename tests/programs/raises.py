"""Rank 1 raises, and so finalizes, while the others wait for it."""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
with open(f"draft.{world.rank}", "w") as draft:
    print(os.getpid(), file=draft)
os.rename(f"draft.{world.rank}", f"ready.{world.rank}")
if world.rank == 1:
    raise ValueError("bad input")
world.recv(source=1, tag=4)
