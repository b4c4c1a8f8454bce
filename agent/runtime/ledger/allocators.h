/* allocators.h - --heap: the calls of allocators. The tree has chosen those that count, and put
 * their roles in their nodes. These run on the thread itself, without the lock, and as a rule
 * straight from translated code (see x86/allocator_gates.h): so they are told where the top frame
 * is. */
#ifndef AGENT_RUNTIME_LEDGER_ALLOCATORS_H
#define AGENT_RUNTIME_LEDGER_ALLOCATORS_H

#include "agent/runtime/count/stacks.h"

/* In the order in which a gate leaves them on the stack. */
struct allocator_registers {
    uint64_t arguments[4], result;
    struct frame *top;
};

static inline unsigned node_role(const struct node *node)
{
    return (node->flags & ACTIONS_ROLE) >> ROLE_SHIFT;
}

/* The top frame has just been opened. */
void allocator_enter(struct thread_area *area, const struct allocator_registers *registers);
/* It is about to be closed, and the thread goes on at app_pc. */
void allocator_leave(struct thread_area *area, const struct allocator_registers *registers,
                     uint64_t app_pc);
/* For a return to area->target, with area->app_sp. If that ends the top call and its tail calls,
 * and nothing but --heap attends to them, this leaves each, and the caller must close them. */
bool allocator_return(struct thread_area *area, const struct allocator_registers *registers);

#endif
