/* allocator_gates.h - the ways from translated code to ledger/allocators.h and back. Programs
 * allocate too often for a safe point each time, so these only call C, on the runtime's stack. */
#ifndef AGENT_RUNTIME_X86_ALLOCATOR_GATES_H
#define AGENT_RUNTIME_X86_ALLOCATOR_GATES_H

#include "agent/runtime/x86/emit.h"

/* Follows the opening of an allocator's frame, whose node is in r8. Changes r9 and the flags. */
void emit_allocator_entry(struct stream *a);
/* For a return that does not match its frame. Returns the jump that is taken unless it is an
 * allocator's, whose frames must then be closed. Changes r9 and the flags. */
uint64_t emit_allocator_return(struct stream *a);

#endif
