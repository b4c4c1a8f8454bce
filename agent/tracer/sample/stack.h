/* stack.h - one sampled call stack, in places. */
#ifndef AGENT_SAMPLE_STACK_H
#define AGENT_SAMPLE_STACK_H

#include "agent/symbols/unwind.h"

/* The most of a stack that is copied: what fits into one record of perf_event_open. */
enum { STACK_COPY_BYTES = 63 << 10, STACK_MAX_DEPTH = 512 };

struct stack_frame {
    struct place place; /* the running instruction, or a byte of the call */
    uint64_t function;  /* the address of its entry, where that is known; else of the place */
};

/* All zeroes is the empty stack. */
struct stack {
    VECTOR(struct stack_frame) frames; /* outermost first */
    bool complete;                     /* it reaches to the start of the thread */
};

/* Replaces the stack. Returns false if the thread runs code that the unwinder has not heard of. */
bool stack_unwind(struct stack *stack, struct unwinder *u, const struct thread_snapshot *snapshot);

#endif
