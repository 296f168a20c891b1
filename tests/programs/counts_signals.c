/* A launcher that starts nothing. It prints the number of each signal that it gets, until there is a file "stop". */
#include "ready.h"
#include <signal.h>

static void on_signal(int number)
{
    char line[] = {'0' + number / 10, '0' + number % 10, '\n'};
    if (write(STDOUT_FILENO, line, sizeof line) < 0)
        abort();
}

int main(void)
{
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    signal(SIGUSR1, on_signal);
    for (ready(0, ""); access("stop", F_OK);)
        usleep(20000);
    return 0;
}
