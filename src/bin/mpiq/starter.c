/* The variables through which a debugger finds the ranks of `mpiq run`.
 * They are in C because the MPIR interface has debuggers read their C debug types. */

typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

MPIR_PROCDESC *MPIR_proctable;
int MPIR_proctable_size;
volatile int MPIR_debug_state;
char *MPIR_debug_abort_string;
volatile int MPIR_being_debugged;

/* Only the presence of these two counts: we are no rank, and we open the ranks' gates. */
int MPIR_i_am_starter;
int MPIR_partial_attach_ok;

__attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}
