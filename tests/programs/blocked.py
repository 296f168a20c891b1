"""Two ranks wait for each other, after work that starts the threads of numpy's BLAS, if it has any."""

import os

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
field = np.ones((300, 300)) @ np.ones((300, 300))
with open(f"draft.{world.rank}", "w") as draft:
    print(os.getpid(), file=draft)
os.rename(f"draft.{world.rank}", f"ready.{world.rank}")
world.Recv(field, source=1 - world.rank)
