/* A debugger for the process that it is in, with the gaps of real ones: it has no types at all,
 * no dprints, errorstring or sizeof, and info slots that start as garbage. */
#include "mpi_interface.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) do { if (!(condition)) { fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition); exit(1); } } while (0)

struct mqs_image_ { mqs_image_info *info; void *library; };
struct mqs_process_ { mqs_process_info *info; mqs_image *image; int memory; };

static void put_image_info(mqs_image *image, mqs_image_info *info) { image->info = info; }
static mqs_image_info *get_image_info(mqs_image *image) { return image->info; }
static void put_process_info(mqs_process *process, mqs_process_info *info) { process->info = info; }
static mqs_process_info *get_process_info(mqs_process *process) { return process->info; }
static int get_global_rank(mqs_process *process) { return MQS_INVALID_PROCESS; }
static mqs_image *get_image(mqs_process *process) { return process->image; }
static mqs_type *find_type(mqs_image *image, char *name, mqs_lang_code language) { return NULL; }
static int field_offset(mqs_type *type, char *field) { return -1; }
static void target_to_host(mqs_process *process, const void *from, void *into, int bytes) { memmove(into, from, bytes); }

/* Seven sizes, as a debugger built on Open MPI's header writes. */
static void get_type_sizes(mqs_process *process, mqs_target_type_sizes *sizes)
{
    const int all[] = {sizeof(short), sizeof(int), sizeof(long), sizeof(long long), sizeof(void *), 1, sizeof(size_t)};
    memcpy(sizes, all, sizeof all);
}

static int find_symbol(mqs_image *image, char *name, mqs_taddr_t *address)
{
    return (*address = (mqs_taddr_t)dlsym(image->library, name)) ? mqs_ok : mqs_no_information;
}

/* Through the kernel, so that a bad address is an error and memory checkers see nothing. */
static int fetch_data(mqs_process *process, mqs_taddr_t address, int bytes, void *into)
{
    return pread(process->memory, into, bytes, address) == bytes ? mqs_ok : mqs_no_information;
}

static const mqs_basic_callbacks basic_callbacks = {malloc, free, NULL, NULL, put_image_info, get_image_info, put_process_info, get_process_info};
static const mqs_image_callbacks image_callbacks = {get_type_sizes, NULL, find_symbol, find_type, field_offset, NULL};
static const mqs_process_callbacks process_callbacks = {get_global_rank, get_image, fetch_data, target_to_host};

static mqs_image image_of(void *library) { return (mqs_image){(void *)0xdead, library}; }
static mqs_process process_of(mqs_image *image) { return (mqs_process){(void *)0xdead, image, open("/proc/self/mem", O_RDONLY)}; }
