/* A target that is idle until told to work: one thread and no signals, with the puppet's protocol.
 *
 *   work N    calls unit_of_work() N times      daemon   carries on in a child, and exits
 *   quit      exits with status 0               native   sets GS, which no translator can follow
 *
 * Any other line is answered with the pid. */
#include <asm/prctl.h>
#include <sys/syscall.h>

#include "tests/targets/check.h"

NOINLINE long unit_of_work(long value)
{
    return 3 * value;
}

int main(void)
{
    char line[64];
    while (fgets(line, sizeof line, stdin) && strcmp(line, "quit\n") != 0) {
        long answer = 0;
        if (strcmp(line, "daemon\n") == 0 && fork() > 0)
            return 0;
        if (strcmp(line, "native\n") == 0)
            syscall(SYS_arch_prctl, ARCH_SET_GS, line);
        if (strncmp(line, "work ", 5) == 0)
            for (long left = strtol(line + 5, NULL, 10); left > 0; left--)
                answer += unit_of_work(left);
        else
            answer = getpid();
        printf("%ld\n", answer);
        fflush(stdout);
    }
    return 0;
}
