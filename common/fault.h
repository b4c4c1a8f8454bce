/* fault.h - named points at which a test can have a program die, to show that its death there does
 * no harm. LIVEGRIND_FAULT=name chooses the point. */
#ifndef COMMON_FAULT_H
#define COMMON_FAULT_H

#include <stdbool.h>

bool fault_is_chosen(const char *name);
/* Kills this process with SIGKILL if `name` is the chosen point. Async-signal-safe. */
void fault_point(const char *name);

#endif
