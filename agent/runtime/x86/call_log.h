/* call_log.h - what translated code does for --each-call: see agent/abi/measure.h. Without that
 * option, these emit nothing. */
#ifndef AGENT_RUNTIME_X86_CALL_LOG_H
#define AGENT_RUNTIME_X86_CALL_LOG_H

#include "agent/runtime/x86/emit.h"

/* For the top frame, which is new. Keeps the flags and r8. */
void emit_log_opening(struct stream *a);
/* For the top frame, whose node is in r8, and which is about to close. */
void emit_log_closing(struct stream *a);
/* Goes there if the log is to be folded. */
void emit_log_check(struct stream *a, uint64_t full);

#endif
