/* filter.h - would a seccomp filter let the runtime make its own system calls? Compiled into both
 * the runtime, for filters installed while on, and the agent, for those it finds. */
#ifndef AGENT_ABI_FILTER_H
#define AGENT_ABI_FILTER_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

struct filter_verdict {
    const char *forbidden; /* a call that the runtime needs and may not make, or NULL */
    bool extras_denied;    /* one that it can do without is forbidden */
    bool pins_denied;      /* so is one that it makes only under --repeatable */
};

/* Adds to the verdict, so that a stack of filters can be judged one by one. A filter that looks at
 * the address of a call forbids everything: the program's own calls move too. */
void filter_judge(const struct sock_filter *program, size_t length, struct filter_verdict *verdict);

#endif
