/* fault.c - named points at which a test can have a program die. */
#include "common/fault.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *chosen;

__attribute__((constructor)) static void fault_choose(void)
{
    chosen = getenv("LIVEGRIND_FAULT");
}

bool fault_is_chosen(const char *name)
{
    return chosen && strcmp(chosen, name) == 0;
}

void fault_point(const char *name)
{
    if (fault_is_chosen(name))
        raise(SIGKILL);
}
