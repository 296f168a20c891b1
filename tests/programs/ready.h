/* How a test program tells its test what it has posted, and that it is about to block. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The file ready.RANK appears whole, with the pid on its first line and `report` after it. */
static void ready(int rank, const char *report)
{
    char draft[32], name[32];
    /* Jobs that share a folder have the same ranks, and must not rename each other's drafts. */
    snprintf(draft, sizeof draft, "draft.%d.%d", rank, (int)getpid());
    snprintf(name, sizeof name, "ready.%d", rank);
    FILE *file = fopen(draft, "w");
    if (!file || fprintf(file, "%d\n%s", (int)getpid(), report) < 0 || fclose(file) || rename(draft, name))
        abort();
}
