/* A shared library that runs under MPI's calls, as solvers and file systems do, and pauses there.
   Its name starts like that of the C library's librt. */
#include <mpi.h>

enum place { NOWHERE, IN_PROGRAM, IN_OPERATOR, IN_CALLBACK, IN_WRITE, IN_CLOSE, IN_THREAD, BY_SIGNAL, PLACES };

/* The next time that this rank is at `place`, it writes its pid to paused.NUMBER and waits for go.NUMBER. */
void plan_pause(enum place place, int number);
void maybe_pause(enum place place);
/* Pauses now if the planned place never came, and waits for the test in any case. */
void end_pause(void);
/* From now on, a pause lasts this long, and nothing waits for the test. */
void time_pauses(int seconds);
/* Writes this rank's pid, and whether it "waits" or "stops", to paused.NUMBER. */
void announce_pause(int number, const char *way);
/* No signal cuts it short. */
void sleep_for(int seconds);

void pausing_sum(void *in, void *sum, int *count, MPI_Datatype *type);
/* When the communicator is freed, world rank `from` sends a message to world rank `to`. */
void send_on_free(MPI_Comm communicator, int from, int to);
/* A thread's function, which sends to the world rank that is its argument. */
void *send_from_thread(void *to);

enum { LIBRARY_TAG = 30000 };
