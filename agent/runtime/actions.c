/* The program's dispositions and alternate stacks, which the kernel does not hold while we do. */
#include "agent/runtime/signals.h"

enum {
    SA_RESTORER = 0x04000000,
    SA_EXPOSE_TAGBITS = 0x800,
    KERNEL_MINSIGSTKSZ = 2048,
};
#define KEPT_FLAGS                                                                     \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | \
     SA_RESETHAND | SA_RESTORER | SA_EXPOSE_TAGBITS)

/* Outlives the stay: a native thread may still be on its way into our handler. */
struct action process_actions[SIGNALS];

/* A crash is caught so that the core file shows the program's own registers. Standing in for
 * Valgrind, which writes its file before any death, the other fatal signals are caught too. */
static bool is_caught_by_default(int signal)
{
    const uint64_t crashes = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
                             SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT);
    return process.catches_fatal_signals &&
           SIGNAL_BIT(signal) & (process.config.drop_in ? ~HARMLESS_SIGNALS : crashes);
}

static bool is_ours(const struct action *action)
{
    return action->handler == (uint64_t)signals_catch;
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
    bool caught = action_has_handler(action) ||
                  (action->handler == (uint64_t)SIG_DFL && is_caught_by_default(signal));
    return kernel(rt_sigaction, signal, caught ? &ours : action, 0, 8);
}

void signals_take_over(struct action *actions)
{
    for (int signal = 1; signal < SIGNALS; signal++) {
        struct action current = { 0 };
        kernel(rt_sigaction, signal, 0, &current, 8);
        if (!is_ours(&current))
            actions[signal] = current;
        /* Setting SIG_IGN, or SIG_DFL where that ignores, would discard a pending signal. */
        if (action_has_handler(&actions[signal]) ||
            (current.handler == (uint64_t)SIG_DFL && is_caught_by_default(signal)))
            install(signal, &actions[signal]);
    }
}

void signals_hand_back(const struct action *actions)
{
    for (int signal = 1; signal < SIGNALS; signal++) {
        struct action current = { 0 };
        kernel(rt_sigaction, signal, 0, &current, 8);
        if (is_ours(&current)) /* else a thread that is already native has set its own */
            kernel(rt_sigaction, signal, &actions[signal], 0, 8);
    }
}

void signals_copy_actions(struct thread *t, const struct action *from, bool clear_handlers)
{
    for (int signal = 1; signal < SIGNALS; signal++) {
        t->own_actions[signal] = from[signal];
        if (clear_handlers)
            t->own_actions[signal] =
                (struct action){ .handler =
                                     action_has_handler(&from[signal]) ? 0 : from[signal].handler };
    }
    t->actions = t->own_actions;
}

void signals_reset_action(struct action *actions, int signal)
{
    actions[signal].handler = (uint64_t)SIG_DFL;
    kernel(rt_sigaction, signal, &actions[signal], 0, 8);
}

long signals_set_action(struct thread *t, int signal, uint64_t new_address, uint64_t old_address,
                        uint64_t mask_size)
{
    struct action wanted, old, current = { 0 };
    if (mask_size != sizeof wanted.mask)
        return -EINVAL;
    if (new_address && !app_read(&wanted, new_address, sizeof wanted))
        return -EFAULT;
    if (signal < 1 || signal >= SIGNALS ||
        (new_address && (signal == SIGKILL || signal == SIGSTOP)))
        return -EINVAL;

    lock_acquire(&process.lock);
    long result = kernel(rt_sigaction, signal, 0, &current, 8);
    old = is_ours(&current) ? t->actions[signal] : current;
    if (result == 0 && new_address && !is_ours(&wanted)) {
        wanted.flags &= (uint32_t)KEPT_FLAGS;
        wanted.mask &= ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
        /* Our handler must never find an entry that says it should not have run. */
        if (action_has_handler(&wanted))
            t->actions[signal] = wanted;
        result = install(signal, &wanted);
        t->actions[signal] = result == 0 ? wanted : old;
    }
    lock_release(&process.lock);
    if (result == 0 && old_address && !app_write(old_address, &old, sizeof old))
        return -EFAULT;
    return result;
}

bool signals_on_altstack(const stack_t *stack, uint64_t sp)
{
    uint64_t base = (uint64_t)stack->ss_sp;
    return !(stack->ss_flags & SS_AUTODISARM) && sp > base && sp - base <= stack->ss_size;
}

long signals_change_altstack(struct thread *t, const stack_t *wanted)
{
    unsigned mode = wanted->ss_flags & ~SS_AUTODISARM;
    if (signals_on_altstack(&t->app_altstack, t->registers.general[RSP]))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && wanted->ss_size < KERNEL_MINSIGSTKSZ)
        return -ENOMEM;
    t->app_altstack = mode == SS_DISABLE ? (stack_t){ .ss_flags = wanted->ss_flags } : *wanted;
    return 0;
}

long signals_set_altstack(struct thread *t, uint64_t new_address, uint64_t old_address)
{
    stack_t wanted, old = { .ss_sp = t->app_altstack.ss_sp, .ss_size = t->app_altstack.ss_size };
    if (new_address && !app_read(&wanted, new_address, sizeof wanted))
        return -EFAULT;
    old.ss_flags = (int)(t->app_altstack.ss_flags & SS_AUTODISARM);
    if (old.ss_size == 0)
        old.ss_flags |= SS_DISABLE;
    else if (signals_on_altstack(&t->app_altstack, t->registers.general[RSP]))
        old.ss_flags |= SS_ONSTACK;

    long result = new_address ? signals_change_altstack(t, &wanted) : 0;
    if (result == 0 && old_address && !app_write(old_address, &old, sizeof old))
        return -EFAULT;
    return result;
}
