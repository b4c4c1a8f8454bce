/* flow.h - what each transfer of control does to a thread's frames. These are the rules of
 * docs/internals/calls.md, which the translator follows too. No code is shared with it, so that
 * each is a check on the other.
 *
 * Each function takes an open graph, the place that the thread has come to, and its rsp there. It
 * may leave the graph empty, on a stack whose callers are to be found by unwinding. */
#ifndef AGENT_STEP_FLOW_H
#define AGENT_STEP_FLOW_H

#include "agent/tracer/step/graph.h"

struct transition {
    struct place from;
    const struct location *to;
    uint64_t sp;
};

void flow_call(struct graph *g, struct transition t, uint64_t return_pc);
void flow_return(struct graph *g, struct transition t);
/* Returns whether it was a mere jump, which is neither a call nor a return in disguise. */
bool flow_jump(struct graph *g, struct transition t, bool indirect);
/* The thread has run on to the next instruction, which may be another function's. */
void flow_run_on(struct graph *g, struct transition t);
/* The last instruction has given rsp a value that may lie on another stack. */
void flow_load_sp(struct graph *g);

void flow_enter_handler(struct graph *g, struct transition t, uint64_t interrupted_pc,
                        uint64_t interrupted_sp);
/* After rt_sigreturn. `word` is what rsp points to. */
void flow_leave_handler(struct graph *g, struct transition t, uint64_t word);

#endif
