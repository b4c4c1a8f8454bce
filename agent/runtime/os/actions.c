#include "agent/runtime/os/actions.h"

#include "agent/runtime/os/signals.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/x86/gates.h"

enum {
    SA_RESTORER = 0x04000000,
    SA_EXPOSE_TAGBITS = 0x800,
    KERNEL_MINSIGSTKSZ = 2048,
};
#define KEPT_FLAGS                                                                     \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | \
     SA_RESETHAND | SA_RESTORER | SA_EXPOSE_TAGBITS)

struct actions process_actions;
static bool catches_fatal_signals;

/* A crash is caught so that the core file shows the program's own registers. Standing in for
 * Valgrind, which writes its file before any death, the other fatal signals are caught too. */
static bool is_caught_by_default(int signal)
{
    const uint64_t crashes = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
                             SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT);
    return catches_fatal_signals &&
           SIGNAL_BIT(signal) & (process.config.drop_in ? ~HARMLESS_SIGNALS : crashes);
}

static bool is_ours(const struct action *action)
{
    return action->handler == (uint64_t)signals_catch;
}

static bool is_replaced(int signal, const struct action *action)
{
    return action_has_handler(action) ||
           (action->handler == (uint64_t)SIG_DFL && is_caught_by_default(signal));
}

static long install(int signal, const struct action *action)
{
    struct action ours = {
        .handler = (uint64_t)signals_catch,
        .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTORER |
                 (action->flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)),
        .restorer = (uint64_t)gate_restorer,
        .mask = ~0ull,
    };
    return kernel(rt_sigaction, signal, is_replaced(signal, action) ? &ours : action, 0, 8);
}

/* The version is odd while an entry is being written. The writer has its signals blocked, so no
 * handler waits for the thread that it has interrupted. */
static void store(struct actions *actions, int signal, const struct action *action)
{
    actions->version++;
    actions->of[signal] = *action;
    actions->version++;
}

struct action actions_get(const struct actions *actions, int signal)
{
    for (;; __builtin_ia32_pause()) {
        uint32_t version = actions->version;
        struct action action = actions->of[signal];
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && version == actions->version)
            return action;
    }
}

/* The first process of a namespace ignores what it does not catch. */
void actions_take_over(void)
{
    catches_fatal_signals = !control.extras_denied && kernel(getpid) != 1;
    process_actions.version = 0;
    for (int signal = 1; signal < SIGNALS; signal++) {
        struct action current = { 0 }, *action = &process_actions.of[signal];
        kernel(rt_sigaction, signal, 0, &current, 8);
        if (!is_ours(&current))
            *action = current;
        /* Setting SIG_IGN, or SIG_DFL where that ignores, would discard a pending signal. */
        if (is_replaced(signal, action))
            install(signal, action);
    }
}

void actions_hand_back(const struct actions *actions)
{
    for (int signal = 1; signal < SIGNALS; signal++) {
        struct action current = { 0 };
        if (!is_replaced(signal, &actions->of[signal]))
            continue;
        kernel(rt_sigaction, signal, 0, &current, 8);
        if (is_ours(&current)) /* else a thread that is already native has set its own */
            kernel(rt_sigaction, signal, &actions->of[signal], 0, 8);
    }
}

void actions_copy(struct thread *t, const struct actions *from, bool clear_handlers)
{
    for (int signal = 1; signal < SIGNALS; signal++) {
        struct action action = actions_get(from, signal);
        if (clear_handlers)
            action = (struct action){ .handler = action_has_handler(&action) ? 0 : action.handler };
        t->own_actions.of[signal] = action;
    }
    t->own_actions.version = 0;
    t->actions = &t->own_actions;
}

void actions_reset(struct actions *actions, int signal)
{
    actions->of[signal].handler = (uint64_t)SIG_DFL;
    struct action action = actions_get(actions, signal);
    kernel(rt_sigaction, signal, &action, 0, 8);
}

static long exchange(struct actions *actions, int signal, struct action *wanted, struct action *old)
{
    struct action current = { 0 };
    long result = kernel(rt_sigaction, signal, 0, &current, 8);
    *old = is_ours(&current) ? actions->of[signal] : current;
    if (result != 0 || !wanted || is_ours(wanted))
        return result;
    wanted->flags &= (uint32_t)KEPT_FLAGS;
    wanted->mask &= ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    /* Our handler must never find an entry that says it should not have run. */
    if (action_has_handler(wanted))
        store(actions, signal, wanted);
    result = install(signal, wanted);
    store(actions, signal, result == 0 ? wanted : old);
    return result;
}

long actions_set(struct thread *t, int signal, uint64_t new_address, uint64_t old_address,
                 uint64_t mask_size)
{
    struct action wanted, old;
    if (mask_size != sizeof wanted.mask)
        return -EINVAL;
    if (new_address && !app_read(&wanted, new_address, sizeof wanted))
        return -EFAULT;
    if (signal < 1 || signal >= SIGNALS ||
        (new_address && (signal == SIGKILL || signal == SIGSTOP)))
        return -EINVAL;

    bool shared = t->actions == &process_actions;
    if (shared)
        process_lock(t->area);
    long result = exchange(t->actions, signal, new_address ? &wanted : NULL, &old);
    if (shared)
        process_unlock();
    if (result == 0 && old_address && !app_write(old_address, &old, sizeof old))
        return -EFAULT;
    return result;
}

bool altstack_holds(const stack_t *stack, uint64_t sp)
{
    uint64_t base = (uint64_t)stack->ss_sp;
    return !(stack->ss_flags & SS_AUTODISARM) && sp > base && sp - base <= stack->ss_size;
}

long altstack_change(struct thread *t, const stack_t *wanted)
{
    unsigned mode = wanted->ss_flags & ~SS_AUTODISARM;
    if (altstack_holds(&t->app_altstack, t->registers.general[RSP]))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && wanted->ss_size < KERNEL_MINSIGSTKSZ)
        return -ENOMEM;
    t->app_altstack = mode == SS_DISABLE ? (stack_t){ .ss_flags = wanted->ss_flags } : *wanted;
    return 0;
}

long altstack_set(struct thread *t, uint64_t new_address, uint64_t old_address)
{
    stack_t wanted, old = { .ss_sp = t->app_altstack.ss_sp, .ss_size = t->app_altstack.ss_size };
    if (new_address && !app_read(&wanted, new_address, sizeof wanted))
        return -EFAULT;
    old.ss_flags = (int)(t->app_altstack.ss_flags & SS_AUTODISARM);
    if (old.ss_size == 0)
        old.ss_flags |= SS_DISABLE;
    else if (altstack_holds(&t->app_altstack, t->registers.general[RSP]))
        old.ss_flags |= SS_ONSTACK;

    long result = new_address ? altstack_change(t, &wanted) : 0;
    if (result == 0 && old_address && !app_write(old_address, &old, sizeof old))
        return -EFAULT;
    return result;
}
