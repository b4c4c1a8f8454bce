/* run_status.h - the answer to `status internal`, as callgrind_control shows it. */
#ifndef CTL_COMPAT_RUN_STATUS_H
#define CTL_COMPAT_RUN_STATUS_H

#include <stdbool.h>

struct status_request {
    bool statistics, stacks;
    const char *events; /* "A,B", "" for all, or NULL for none */
};

/* answer is lines of "key: value", and is taken apart. */
void run_status_print(char *answer, const struct status_request *request);

#endif
