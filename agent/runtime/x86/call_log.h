/* call_log.h - what translated code does for --each-call: see agent/abi/measure.h. Without that
 * option, these emit nothing. */
#ifndef AGENT_RUNTIME_X86_CALL_LOG_H
#define AGENT_RUNTIME_X86_CALL_LOG_H

#include "agent/runtime/x86/emit.h"

/* For the top frame, which is new. Keeps the flags and r8. */
void emit_log_opening(struct stream *a);

/* These are for the top frame, whose node is in r8, and which is about to close. The first goes to
 * `full` if the log is then to be folded. A chain of the second needs a check before or after it.
 */
void emit_log_return(struct stream *a, uint64_t full);
void emit_log_in_chain(struct stream *a);
void emit_log_check(struct stream *a, uint64_t full);

#endif
