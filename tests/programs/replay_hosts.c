/* Loads and unloads the DLL, and calls it in the orders of real debuggers, on two layout models
 * that it has loaded as libraries. Usage: replay_hosts DLL MODEL MODEL */
#define _GNU_SOURCE
#include "debugger.h"

static void *dll;
#define CALL(name) ((__typeof__(name) *)dlsym(dll, #name))

/* Prints every byte, so that a memory checker sees any that was left unwritten. */
static void use(const void *data, size_t size)
{
    int sink = open("/dev/null", O_WRONLY);
    CHECK(write(sink, data, size) == (ssize_t)size && !close(sink));
}

static int count_queue(mqs_process *process, int queue)
{
    int count = 0;
    CHECK(CALL(mqs_setup_operation_iterator)(process, queue) == mqs_ok);
    for (;; count++) {
        mqs_pending_operation operation;
        if (CALL(mqs_next_operation)(process, &operation) != mqs_ok)
            break;
        use(&operation, sizeof operation);
        /* padb indexes a table by the status, and reads on if all five lines are used. */
        CHECK(operation.status >= 0 && operation.status <= 2 && !operation.extra_text[4][0]);
    }
    mqs_pending_operation past_the_end;
    CHECK(CALL(mqs_next_operation)(process, &past_the_end) == mqs_end_of_list);
    return count;
}

/* MPICH's test ignores most results and stops when getting fails; padb stops when advancing does. */
static int count_all(mqs_process *process, int stops_on_next)
{
    int count = 0;
    mqs_communicator communicator;
    CALL(mqs_update_communicator_list)(process);
    CALL(mqs_setup_communicator_iterator)(process);
    while (CALL(mqs_get_communicator)(process, &communicator) == mqs_ok) {
        int *group = malloc(communicator.size * sizeof *group);
        use(&communicator, sizeof communicator);
        CHECK(CALL(mqs_get_comm_group)(process, group) == mqs_ok);
        use(group, communicator.size * sizeof *group);
        free(group);
        for (int queue = 2; queue >= 0; queue--)
            count += count_queue(process, queue);
        if (CALL(mqs_next_communicator)(process) != mqs_ok && stops_on_next)
            break;
    }
    CHECK(CALL(mqs_next_communicator)(process) == mqs_end_of_list);
    return count;
}

static void session(void *models[2], int asks_version)
{
    mqs_image images[3] = {image_of(models[0]), image_of(models[1]), image_of(dll)};
    mqs_process processes[3] = {process_of(images), process_of(images + 1), process_of(images)};
    char *message;
    if (asks_version)
        CHECK(CALL(mqs_version_compatibility)() == 2 && CALL(mqs_dll_taddr_width)() == sizeof(long) && *CALL(mqs_version_string)());
    CALL(mqs_setup_basic_callbacks)(&basic_callbacks);
    for (int index = 0; index < 3; index++) {
        CHECK(CALL(mqs_setup_image)(images + index, &image_callbacks) == mqs_ok);
        int result = CALL(mqs_image_has_queues)(images + index, &message);
        CHECK(index < 2 ? result == mqs_ok && !message : result != mqs_ok && !strchr(message, '%'));
    }
    for (int index = 0; index < 3; index++) {
        CHECK(CALL(mqs_setup_process)(processes + index, &process_callbacks) == mqs_ok);
        CHECK(CALL(mqs_process_has_queues)(processes + index, &message) == mqs_ok && !message);
    }
    for (int round = 0; round < 6; round++)
        CHECK(count_all(processes + round % 3, round % 2) == 9);
    CHECK(CALL(mqs_setup_operation_iterator)(processes, 7) >= mqs_first_user_code);
    for (int code = -1; code < 120; code++)
        CHECK(*CALL(mqs_dll_error_string)(code));
    for (int index = 0; index < 3; index++) {
        CALL(mqs_destroy_process_info)(processes[index].info);
        close(processes[index].memory);
    }
    for (int index = 0; index < 3; index++)
        CALL(mqs_destroy_image_info)(images[index].info);
    CALL(mqs_destroy_process_info)(NULL);
}

int main(int argc, char **argv)
{
    void *models[2] = {dlopen(argv[2], RTLD_NOW), dlopen(argv[3], RTLD_NOW)};
    for (int index = 0; index < 2; index++)
        ((void (*)(void))dlsym(models[index], "scenario"))();
    for (int load = 0; load < 3; load++) {
        CHECK(dll = dlopen(argv[1], RTLD_NOW));
        session(models, load % 2);
        CHECK(!dlclose(dll) && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    }
    puts("replayed");
    return 0;
}
