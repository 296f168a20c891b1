// Rank 0 takes another line than the rest, in Boost.MPI.
#include "ready.h"
#include <boost/mpi.hpp>
#include <boost/serialization/vector.hpp>

template <typename Value> struct Halo {
    std::vector<Value> cells;

    [[gnu::noinline]] void exchange(const boost::mpi::communicator &world, int width)
    {
        if (world.rank() == 0)
            world.recv(1, 7, cells); // mark: boost, odd
        world.barrier(); // mark: boost, rest
        cells.resize(width);
    }
};

int main(int argc, char **argv)
{
    boost::mpi::environment environment(argc, argv);
    boost::mpi::communicator world;
    ready(world.rank(), "");
    Halo<double>().exchange(world, 10 + world.rank() / 2);
}
