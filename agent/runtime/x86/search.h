/* search.h - the code that searches a thread's index: see count/index.h. It runs with the flags
 * parked, and has rax and rcx besides the scratch registers. */
#ifndef AGENT_RUNTIME_X86_SEARCH_H
#define AGENT_RUNTIME_X86_SEARCH_H

#include "agent/runtime/x86/emit.h"

/* Puts rax and rcx by. */
void emit_begin_search(struct stream *a);
/* Looks for the key in r9 and the owner in ecx. Falls through with the value in r8; returns the
 * jump that is taken if there is none. */
uint64_t emit_search(struct stream *a);
/* Brings back rax, rcx and the flags. */
void emit_end_search(struct stream *a);

#endif
