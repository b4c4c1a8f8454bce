/* guard.h - livegrind-guard, which sees threads out of the runtime when their agent is killed.
 *
 * A running thread leaves by itself. One that is blocked in a system call would stay until that
 * returns, with livegrind's signal stack in place of its own, while the others run natively and set
 * handlers. So the agent names each process that has several threads to a small idle process, which
 * wakes the blocked ones when its socket closes. */
#ifndef AGENT_TRACER_TRANSLATE_GUARD_H
#define AGENT_TRACER_TRANSLATE_GUARD_H

#include "agent/tracer/translate/translator.h"

/* A message on the guard's standard input. */
struct ward {
    pid_t pid;
    uint64_t runtime;
    struct runtime_descriptor descriptor;
};

/* Names the processes that have come to need it. */
void guard_update(struct translator *tr, bool just_switched);
void guard_dismiss(struct translator *tr);

#endif
