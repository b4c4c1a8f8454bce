/* pinning.h - the agent's part of --repeatable, for both exact engines: see agent/model/pins.h. */
#ifndef AGENT_TRACER_PINNING_H
#define AGENT_TRACER_PINNING_H

#include <sys/types.h>
#include <sys/user.h>

#include "agent/model/pins.h"
#include "common/error.h"

/* Fails unless this host has every feature of the level. */
int pinning_check_host(enum cpu_level level, struct error *err);

/* A process as seen from outside, through a thread and its open memory. */
struct remote {
    pid_t tid;
    int memory_fd;
};
/* Borrows all three. */
struct pinned pinning_reach(struct remote *remote, const struct pins *pins,
                            struct pins_state *state);

/* For a traced thread that stands before a program's first instruction, with `regs`. Completes the
 * pins, of which the level and the seed are given, and moves the thread to a copy of its arguments
 * and environment that ends with the same auxiliary vector on every host. */
void pinning_begin_program(struct remote *remote, struct pins *pins, struct user_regs_struct *regs);

/* Writes the pinned text of a file into the empty memfd that a thread has open as that number. */
bool pinning_fill_file(pid_t tid, int number, enum pinned_file file, const struct pins *pins);

#endif
