/* Builds the report of what a program has posted: a line of JSON for each communicator and operation. */
#include "ready.h"
#include <stdarg.h>

static char report[1 << 18];

static void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report + strlen(report), sizeof report - strlen(report), format, arguments);
    va_end(arguments);
}

static int in_world(MPI_Comm comm, int remote, int member)
{
    MPI_Group group, world;
    int inter, translated;
    MPI_Comm_test_inter(comm, &inter);
    remote && inter ? MPI_Comm_remote_group(comm, &group) : MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &member, world, &translated);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return translated;
}

static const char *name_of(MPI_Comm comm)
{
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    return name;
}

static void say_communicator(MPI_Comm comm)
{
    int own, size;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    say("{\"name\":\"%s\",\"rank\":%d,\"size\":%d,\"group\":[", name_of(comm), own, size);
    for (int member = 0; member < size; member++)
        say("%s%d", member ? "," : "", in_world(comm, 0, member));
    say("]}\n");
}

static void say_operation(const char *queue, const char *needs, MPI_Comm comm, void *buffer, long long bytes, int peer, int tag)
{
    say("{\"queue\":\"%s\",\"needs\":\"%s\",\"name\":\"%s\",\"bytes\":%lld", queue, needs, name_of(comm), bytes);
    if (buffer)
        say(",\"buffer\":%llu", (unsigned long long)(size_t)buffer);
    peer == MPI_ANY_SOURCE ? say(",\"peer\":null,\"world_peer\":null")
                           : say(",\"peer\":%d,\"world_peer\":%d", peer, in_world(comm, 1, peer));
    tag == MPI_ANY_TAG ? say(",\"tag\":null}\n") : say(",\"tag\":%d}\n", tag);
}
