/* The contract between a debugger and a message-queue DLL, such as libmpiq.so.
 *
 * Names, values and layouts are fixed by the MPI Forum's "Message Queue Dumping
 * Interface", version 1.0. src/abi/mod.rs mirrors this file; tests/header.rs compares them.
 *
 * A string belongs to the side that returned it. A callback table belongs to the debugger,
 * and lives as long as the DLL is loaded.
 */
#ifndef MPIQ_MPI_INTERFACE_H
#define MPIQ_MPI_INTERFACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MQS_INTERFACE_COMPATIBILITY = 2 };
enum { MQS_INVALID_PROCESS = -1 };

/* Results. From mqs_first_user_code up, each side has its own list of errors. */
enum { mqs_ok = 0, mqs_no_information = 1, mqs_end_of_list = 2, mqs_first_user_code = 100 };

typedef unsigned long mqs_taddr_t; /* an address in the target */
typedef long mqs_tword_t;          /* an integer from the target */

/* The debugger defines these three, and the DLL only passes them back. */
typedef struct mqs_image_ mqs_image;
typedef struct mqs_process_ mqs_process;
typedef struct mqs_type_ mqs_type;

/* The DLL defines these two, and the debugger only keeps them. */
typedef struct _mqs_image_info mqs_image_info;
typedef struct _mqs_process_info mqs_process_info;

typedef enum {
    mqs_lang_c = 'c',
    mqs_lang_cplus = 'C',
    mqs_lang_f77 = 'f',
    mqs_lang_f90 = 'F'
} mqs_lang_code;

typedef enum { mqs_pending_sends, mqs_pending_receives, mqs_unexpected_messages } mqs_op_class;

enum mqs_status { mqs_st_pending, mqs_st_matched, mqs_st_complete };

/* In bytes, on the target. */
typedef struct {
    int short_size, int_size, long_size, long_long_size, pointer_size;
} mqs_target_type_sizes;

typedef struct {
    mqs_taddr_t unique_id;
    mqs_tword_t local_rank;
    mqs_tword_t size; /* of the local group, for an intercommunicator */
    char name[64];
} mqs_communicator;

/* libmpiq.so gives -1 for a rank or length that it cannot know, and says so in extra_text. */
typedef struct {
    int status;                      /* an mqs_status */
    mqs_tword_t desired_local_rank;  /* -1: any source */
    mqs_tword_t desired_global_rank; /* the same peer, in MPI_COMM_WORLD */
    int tag_wild;                    /* not 0: any tag, and desired_tag means nothing */
    mqs_tword_t desired_tag;
    mqs_tword_t desired_length; /* bytes */
    int system_buffer;          /* not 0: the buffer is the MPI library's */
    mqs_taddr_t buffer;
    /* These four hold for sends, and for receives that have matched. */
    mqs_tword_t actual_local_rank;
    mqs_tword_t actual_global_rank;
    mqs_tword_t actual_tag;
    mqs_tword_t actual_length;
    char extra_text[5][64]; /* lines for people, up to the first empty one */
} mqs_pending_operation;

typedef void *(*mqs_malloc_ft)(size_t bytes);
typedef void (*mqs_free_ft)(void *block);
typedef void (*mqs_dprints_ft)(const char *text);
typedef char *(*mqs_errorstring_ft)(int code);
typedef void (*mqs_put_image_info_ft)(mqs_image *image, mqs_image_info *info);
typedef mqs_image_info *(*mqs_get_image_info_ft)(mqs_image *image);
typedef void (*mqs_put_process_info_ft)(mqs_process *process, mqs_process_info *info);
typedef mqs_process_info *(*mqs_get_process_info_ft)(mqs_process *process);

/* libmpiq.so needs the last four. */
typedef struct mqs_basic_callbacks {
    mqs_malloc_ft mqs_malloc_fp;
    mqs_free_ft mqs_free_fp;
    mqs_dprints_ft mqs_dprints_fp;
    mqs_errorstring_ft mqs_errorstring_fp;
    mqs_put_image_info_ft mqs_put_image_info_fp;
    mqs_get_image_info_ft mqs_get_image_info_fp;
    mqs_put_process_info_ft mqs_put_process_info_fp;
    mqs_get_process_info_ft mqs_get_process_info_fp;
} mqs_basic_callbacks;

typedef void (*mqs_get_type_sizes_ft)(mqs_process *process, mqs_target_type_sizes *sizes);
typedef int (*mqs_find_function_ft)(mqs_image *image, char *name, mqs_lang_code language,
                                    mqs_taddr_t *address);
typedef int (*mqs_find_symbol_ft)(mqs_image *image, char *name, mqs_taddr_t *address);
typedef mqs_type *(*mqs_find_type_ft)(mqs_image *image, char *name, mqs_lang_code language);
typedef int (*mqs_field_offset_ft)(mqs_type *type, char *field); /* -1: no such field */
typedef int (*mqs_sizeof_ft)(mqs_type *type);

/* libmpiq.so needs get_type_sizes and find_symbol. */
typedef struct mqs_image_callbacks {
    mqs_get_type_sizes_ft mqs_get_type_sizes_fp;
    mqs_find_function_ft mqs_find_function_fp;
    mqs_find_symbol_ft mqs_find_symbol_fp;
    mqs_find_type_ft mqs_find_type_fp;
    mqs_field_offset_ft mqs_field_offset_fp;
    mqs_sizeof_ft mqs_sizeof_fp;
} mqs_image_callbacks;

typedef int (*mqs_get_global_rank_ft)(mqs_process *process);
typedef mqs_image *(*mqs_get_image_ft)(mqs_process *process);
typedef int (*mqs_fetch_data_ft)(mqs_process *process, mqs_taddr_t address, int bytes, void *into);
typedef void (*mqs_target_to_host_ft)(mqs_process *process, const void *from, void *into, int bytes);

/* libmpiq.so needs get_image and fetch_data. Without target_to_host, it swaps no bytes. */
typedef struct mqs_process_callbacks {
    mqs_get_global_rank_ft mqs_get_global_rank_fp;
    mqs_get_image_ft mqs_get_image_fp;
    mqs_fetch_data_ft mqs_fetch_data_fp;
    mqs_target_to_host_ft mqs_target_to_host_fp;
} mqs_process_callbacks;

/* The entry points, in the order of use. At any time: */
char *mqs_version_string(void);
int mqs_version_compatibility(void);
int mqs_dll_taddr_width(void);
char *mqs_dll_error_string(int code);

/* Once. */
void mqs_setup_basic_callbacks(const mqs_basic_callbacks *callbacks);

/* Once per image, then once per process. A message is a printf format with at most one %s,
 * for the image's or process's name; libmpiq.so sets it to NULL on success. */
int mqs_setup_image(mqs_image *image, const mqs_image_callbacks *callbacks);
int mqs_image_has_queues(mqs_image *image, char **message);
int mqs_setup_process(mqs_process *process, const mqs_process_callbacks *callbacks);
int mqs_process_has_queues(mqs_process *process, char **message);

/* Each time the process has stopped. Getting does not advance. */
int mqs_update_communicator_list(mqs_process *process);
int mqs_setup_communicator_iterator(mqs_process *process);
int mqs_get_communicator(mqs_process *process, mqs_communicator *communicator);
int mqs_get_comm_group(mqs_process *process, int *world_ranks); /* writes `size` of them */
int mqs_next_communicator(mqs_process *process);

/* Per queue of the current communicator, in matching order. mqs_no_information from the
 * set-up means that the queue cannot be seen, not that it is empty. */
int mqs_setup_operation_iterator(mqs_process *process, int queue);
int mqs_next_operation(mqs_process *process, mqs_pending_operation *operation);

void mqs_destroy_process_info(mqs_process_info *info);
void mqs_destroy_image_info(mqs_image_info *info);

#ifdef __cplusplus
}
#endif

#endif
