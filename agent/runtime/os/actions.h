/* actions.h - the program's dispositions and alternate stacks, which the kernel does not hold while
 * we do. The lock orders changes to the process's dispositions; reading one needs none. */
#ifndef AGENT_RUNTIME_OS_ACTIONS_H
#define AGENT_RUNTIME_OS_ACTIONS_H

#include "agent/runtime/os/thread.h"

#define SS_AUTODISARM (1u << 31)
/* Those whose default action does not end the process. */
#define HARMLESS_SIGNALS                                                                     \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | \
     SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

/* Outlives the stay: a native thread may still be on its way into our handler. */
extern struct actions process_actions;

/* Puts our handler in place of each of the program's, and back. */
void actions_take_over(void);
void actions_hand_back(const struct actions *actions);
/* Gives t dispositions of its own, as a child gets them. */
void actions_copy(struct thread *t, const struct actions *from, bool clear_handlers);
/* One disposition, whole. Safe in a signal handler. */
struct action actions_get(const struct actions *actions, int signal);
void actions_reset(struct actions *actions, int signal);
/* rt_sigaction and sigaltstack, as the program sees them. */
long actions_set(struct thread *t, int signal, uint64_t new_address, uint64_t old_address,
                 uint64_t mask_size);
long altstack_set(struct thread *t, uint64_t new_address, uint64_t old_address);
long altstack_change(struct thread *t, const stack_t *wanted);
bool altstack_holds(const stack_t *stack, uint64_t sp);

static inline bool action_has_handler(const struct action *action)
{
    return action->handler != (uint64_t)SIG_DFL && action->handler != (uint64_t)SIG_IGN;
}

#endif
