/* transfer.h - finishing the calls, jumps and returns that translated code has left to the runtime,
 * and linking them, so that it need not again. The registers' app_pc is then the destination. */
#ifndef AGENT_RUNTIME_TRANSFER_H
#define AGENT_RUNTIME_TRANSFER_H

#include "agent/runtime/os/thread.h"
#include "agent/runtime/x86/exits.h"

/* Returns the label where the thread is then likely to stand, or NULL. */
struct label *transfer_finish(struct thread *t, const struct exit *exit);

#endif
