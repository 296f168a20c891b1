"""A test for pytest that hangs in a helper."""

from places import with_mpi4py


def test_exchange():
    with_mpi4py()
