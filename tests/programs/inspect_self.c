/* Two ranks, each linked to the DLL, check their own queues as they post, match and complete.
 * A queue is written as "peer/world:tag:bytes" for each operation, with its status if it has begun. */
#define _GNU_SOURCE
#include "debugger.h"
#include <mpi.h>
#include <stdarg.h>

static mqs_process process;

static int find(const char *name)
{
    mqs_communicator communicator;
    CHECK(mqs_update_communicator_list(&process) == mqs_ok);
    for (int result = mqs_setup_communicator_iterator(&process); result == mqs_ok; result = mqs_next_communicator(&process))
        if (mqs_get_communicator(&process, &communicator) == mqs_ok && !strcmp(communicator.name, name))
            return 1;
    return 0;
}

static void expect(int line, const char *name, int queue, const char *format, ...)
{
    char expected[512], found[512] = "";
    mqs_pending_operation operation;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expected, sizeof expected, format, arguments);
    va_end(arguments);
    CHECK(find(name) && mqs_setup_operation_iterator(&process, queue) == mqs_ok);
    while (mqs_next_operation(&process, &operation) == mqs_ok) {
        char *end = found + strlen(found);
        if (strstr(operation.extra_text[0], "collective"))
            continue;
        end += sprintf(end, "%s%ld/%ld:", *found ? " " : "", operation.desired_local_rank, operation.desired_global_rank);
        end += operation.tag_wild ? sprintf(end, "*:%ld", operation.desired_length) : sprintf(end, "%ld:%ld", operation.desired_tag, operation.desired_length);
        if (operation.status != mqs_st_pending)
            sprintf(end, "=%d,%ld/%ld:%ld:%ld", operation.status, operation.actual_local_rank, operation.actual_global_rank, operation.actual_tag, operation.actual_length);
        CHECK(operation.system_buffer == (queue == mqs_unexpected_messages));
    }
    if (strcmp(found, expected)) {
        fprintf(stderr, "line %d: expected \"%s\", found \"%s\"\n", line, expected, found);
        exit(1);
    }
}
#define EXPECT(...) expect(__LINE__, __VA_ARGS__)

int main(int argc, char **argv)
{
    int rank, group[2], data[16] = {0}, other[16], flag = 0;
    char *message;
    MPI_Comm swapped;
    MPI_Request first, second, send;
    mqs_image image = image_of(RTLD_DEFAULT);
    process = process_of(&image);
    mqs_setup_basic_callbacks(&basic_callbacks);
    CHECK(mqs_setup_image(&image, &image_callbacks) == mqs_ok && mqs_image_has_queues(&image, &message) == mqs_ok);
    CHECK(mqs_setup_process(&process, &process_callbacks) == mqs_ok && mqs_process_has_queues(&process, &message) == mqs_ok);
    CHECK(!find("MPI_COMM_WORLD"));

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &swapped);
    MPI_Comm_set_name(swapped, "the first name");
    CHECK(find("the first name") && mqs_get_comm_group(&process, group) == mqs_ok && group[0] == 1 && group[1] == 0);
    MPI_Comm_set_name(swapped, "s");
    CHECK(!find("the first name"));
    int peer = rank, world = 1 - rank;

    MPI_Irecv(other, 10, MPI_INT, peer, 17, swapped, &first);
    MPI_Irecv(other + 10, 2, MPI_DOUBLE, MPI_ANY_SOURCE, 19, swapped, &second);
    EXPECT("s", mqs_pending_receives, "%d/%d:17:40 -1/-1:19:16", peer, world);
    EXPECT("MPI_COMM_WORLD", mqs_pending_receives, "");

    MPI_Issend(data, 3, MPI_INT, peer, 18, swapped, &send);
    MPI_Probe(peer, 18, swapped, MPI_STATUS_IGNORE);
    EXPECT("s", mqs_pending_sends, "%d/%d:18:12", peer, world);
    EXPECT("s", mqs_unexpected_messages, "%d/%d:18:12", peer, world);
    MPI_Barrier(swapped);

    MPI_Send(data, 1, MPI_INT, peer, 17, swapped);
    while (!flag)
        MPI_Request_get_status(first, &flag, MPI_STATUS_IGNORE);
    EXPECT("s", mqs_pending_receives, "%d/%d:17:40=2,%d/%d:17:4 -1/-1:19:16", peer, world, peer, world);
    MPI_Wait(&first, MPI_STATUS_IGNORE);
    EXPECT("s", mqs_pending_receives, "-1/-1:19:16");

    MPI_Recv(other, 3, MPI_INT, peer, 18, swapped, MPI_STATUS_IGNORE);
    for (flag = 0; !flag;)
        MPI_Request_get_status(send, &flag, MPI_STATUS_IGNORE);
    EXPECT("s", mqs_pending_sends, "%d/%d:18:12=2,%d/%d:18:12", peer, world, peer, world);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Cancel(&second);
    MPI_Wait(&second, MPI_STATUS_IGNORE);
    for (int queue = 0; queue < 3; queue++)
        EXPECT("s", queue, "");

    MPI_Irecv(other, 1, MPI_INT, peer, MPI_ANY_TAG, swapped, &first);
    EXPECT("s", mqs_pending_receives, "%d/%d:*:4", peer, world);
    MPI_Cancel(&first);
    MPI_Wait(&first, MPI_STATUS_IGNORE);
    MPI_Comm_free(&swapped);
    CHECK(!find("s"));
    MPI_Finalize();
    CHECK(!find("MPI_COMM_WORLD"));
    /* One write, or the two ranks' lines could mix: MPICH leaves stdout unbuffered. */
    CHECK(write(STDOUT_FILENO, "all as posted\n", 14) == 14);
    return 0;
}
