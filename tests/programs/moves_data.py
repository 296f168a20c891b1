"""Moves real data through mpi4py's common calls, and checks what arrives."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
after, before = (rank + 1) % size, (rank - 1) % size


def numbers(owner, count=50_000):
    return array("i", range(owner, owner + count))


request = world.isend({"from": rank}, dest=after, tag=3)
assert world.recv(source=before, tag=3) == {"from": before}
request.wait()
assert world.sendrecv("x" * 100_000 + str(rank), dest=after, source=before).endswith(str(before))
assert world.bcast([rank], root=1) == [1]
assert world.allreduce(rank) == sum(range(size))
assert world.allgather(rank) == list(range(size))
assert world.alltoall([(rank, peer) for peer in range(size)]) == [(peer, rank) for peer in range(size)]
assert world.scatter(range(size) if rank == 0 else None) == rank

incoming, outgoing = numbers(0), numbers(rank)
MPI.Request.Waitall([world.Irecv(incoming, MPI.ANY_SOURCE, 4), world.Isend(outgoing, after, 4)])
assert incoming == numbers(before)
world.Sendrecv(outgoing, before, recvbuf=incoming, source=after)
assert incoming == numbers(after)
world.Allreduce(outgoing, incoming, MPI.MAX)
assert incoming == numbers(size - 1)
world.Ibcast(outgoing, root=0).Wait()
assert outgoing == numbers(0)

exposed, word = numbers(-1, 1), numbers(rank, 1)
window = MPI.Win.Create(exposed, comm=world)
window.Fence()
window.Put(word, after)
window.Fence()
assert exposed == numbers(before, 1)
window.Free()

if rank == 0:
    print("all arrived")
