/* landing.h - where a thread is, when it has come there by other means than a call or its return:
 * longjmp, an exception, a switch of stacks, a signal, an attach. It is judged by the stack pointer
 * and by the function that it is in, against the frames of each call stack. If none fits, the stack
 * is new, has moved, or is unwound by the agent.
 *
 * Each function runs on the thread itself, at a safe point, without the lock, and with the
 * registers in area->live. */
#ifndef AGENT_RUNTIME_COUNT_LANDING_H
#define AGENT_RUNTIME_COUNT_LANDING_H

#include "agent/runtime/count/calls.h"

/* The label where the thread stands, whose function is then that of the top frame. NULL if there is
 * no code there, or the process is leaving. */
struct label *landing_here(struct thread_area *area);

/* After a return that did not match its frame. */
void landing_after_return(struct thread_area *area);
/* The usual switch of stacks, by either. Returns the code to go on at, or 0 with nothing done. It
 * needs no safe point, and never waits. */
uint64_t landing_switch_quickly(struct thread_area *area, uint64_t sp, uint64_t app_pc);
/* After an indirect jump that may be more than a tail call. */
void landing_after_jump(struct thread_area *area, const struct site *site);
/* After a call by which a scheduler leaves the stack for good. */
void landing_on_scheduler(struct thread_area *area);

/* A handler is a root, whose cost is not that of what it interrupts. */
void landing_in_handler(struct thread_area *area, enum variant variant, uint64_t interrupted_pc,
                        uint64_t interrupted_sp);
void landing_after_handler(struct thread_area *area);

/* Whether landing_here() would simply return this label, which may be NULL. */
static inline bool landing_is_at(const struct thread_area *area, const struct label *label)
{
    return label && label->app_pc == area->live->app_pc &&
           label->function == calls_function(area) && label->function->state == FUNCTION_LIVE &&
           !label->function->doubted;
}

#endif
