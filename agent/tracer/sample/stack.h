/* stack.h - one sampled call stack, in places. */
#ifndef AGENT_SAMPLE_STACK_H
#define AGENT_SAMPLE_STACK_H

#include "agent/symbols/runtimes.h"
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

/* The frames that an interpreter keeps apart from the machine's stack, innermost first. */
struct heap_stack {
    size_t count;
    struct heap_frame frames[MAX_HEAP_FRAMES];
};

/* Replaces the stack, with a language's functions among the machine's. `heap` may be NULL. Returns
 * false if the thread runs code that the unwinder has not heard of. */
bool stack_unwind(struct stack *stack, struct symbols *symbols, struct unwinder *u,
                  const struct thread_snapshot *snapshot, const struct heap_stack *heap);

#endif
