/* Catching a signal, and delivering it. The frame is the kernel's:
 *
 *   rsp -> restorer | ucontext | siginfo | padding | xsave area | red zone | interrupted frames */
#include "agent/runtime/os/signals.h"
#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/count/landing.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/decode.h"
#include "agent/runtime/x86/exits.h"
#include "agent/runtime/x86/gates.h"

enum {
    RED_ZONE = 128,
    FLAG_DIRECTION = 0x400,
    FLAG_RESUME = 0x10000,
    FLAGS_RESTORED = 0xcd5 | FLAG_TRAP | FLAG_ALIGNMENT, /* those that sigreturn takes */
    FLAGS_ALWAYS = 0x202,
    CONTEXT_FLAGS = 7, /* UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS */
    TRAP_PAGE_FAULT = 14,
    XSAVE_SOFTWARE_BYTES = 464,
    XSAVE_HEADER = 512,
    XFEATURE_TILES = 1 << 18,
    TRAP_PERF_EVENT = 6,
};
#define USER_SEGMENTS (0x33 | 0x2bull << 48)

struct signal_frame {
    uint64_t restorer;
    uint64_t context[CONTEXT_BYTES / sizeof(uint64_t)];
    siginfo_t info;
};

static const uint8_t context_index[16] = {
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static uint64_t *mask_of(ucontext_t *context)
{
    return (uint64_t *)&context->uc_sigmask;
}

static void registers_from_context(struct registers *registers, const ucontext_t *context)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    for (int r = RAX; r <= R15; r++)
        registers->general[r] = saved[context_index[r]];
    registers->flags = saved[REG_EFL];
    registers->app_pc = saved[REG_RIP];
}

/* Fills all but the floating-point state and the fault's details. */
static void fill_context(ucontext_t *context, const struct registers *registers, stack_t stack,
                         uint64_t mask)
{
    greg_t *saved = context->uc_mcontext.gregs;
    memset(context, 0, CONTEXT_BYTES);
    for (int r = RAX; r <= R15; r++)
        saved[context_index[r]] = (greg_t)registers->general[r];
    saved[REG_EFL] = (greg_t)registers->flags;
    saved[REG_RIP] = (greg_t)registers->app_pc;
    saved[REG_CSGSFS] = USER_SEGMENTS;
    saved[REG_OLDMASK] = (greg_t)mask;
    context->uc_flags = CONTEXT_FLAGS;
    context->uc_stack = stack;
    *mask_of(context) = mask;
}

/* Of an odd size, which tells it from any stack of the program's. */
enum { OWN_STACK_BYTES = BERTH_THREAD - BERTH_STACK_END - 72 };

stack_t signals_own_stack(const struct thread *t)
{
    return (stack_t){ (char *)t - BERTH_THREAD + BERTH_STACK_END, 0, OWN_STACK_BYTES };
}

static struct thread *thread_of(const ucontext_t *context)
{
    if (context->uc_stack.ss_size != OWN_STACK_BYTES)
        return NULL;
    struct thread *t = (void *)((char *)context->uc_stack.ss_sp - BERTH_STACK_END + BERTH_THREAD);
    return t->self == t ? t : NULL;
}

static uint64_t handler_mask(uint64_t mask, int signal, const struct action *action)
{
    return mask | action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal));
}

static void raise_again(const siginfo_t *info)
{
    if (!control.extras_denied)
        kernel(rt_tgsigqueueinfo, kernel(getpid), kernel(gettid), info->si_signo, info);
}

/* Has the signal arrive again, with its default action, as soon as it is unblocked. */
static void raise_by_default(struct actions *actions, const siginfo_t *info)
{
    actions_reset(actions, info->si_signo);
    raise_again(info);
}

/* Our handler always asks for the alternate stack. Moves the frame to where one that does not would
 * have had it, and returns by how much. */
static int64_t leave_altstack(ucontext_t *context)
{
    const stack_t *altstack = &context->uc_stack;
    uint64_t sp = context->uc_mcontext.gregs[REG_RSP], start = (uint64_t)context - sizeof(uint64_t);
    uint64_t end = (uint64_t)altstack->ss_sp + altstack->ss_size;
    if (start - (uint64_t)altstack->ss_sp >= altstack->ss_size || altstack_holds(altstack, sp))
        return 0;
    int64_t moved = (int64_t)(sp - RED_ZONE - end) & -64;
    if (!app_writable(start + moved, end - start))
        return 0;
    context->uc_mcontext.fpregs = (fpregset_t)((char *)context->uc_mcontext.fpregs + moved);
    memcpy((void *)(start + moved), (const void *)start, end - start);
    return moved;
}

/* While other threads are still translated, a native one gets here too. The kernel's frame is
 * already the program's. */
static void pass_to_native(int signal, siginfo_t *info, ucontext_t *context)
{
    struct action action = actions_get(&process_actions, signal);
    if (action.handler == (uint64_t)SIG_DFL)
        raise_by_default(&process_actions, info);
    if (!action_has_handler(&action))
        return;
    if (action.flags & SA_RESETHAND)
        actions_reset(&process_actions, signal);
    uint64_t mask = handler_mask(*mask_of(context), signal, &action);
    ((uint64_t *)context)[-1] = action.restorer;
    int64_t moved = action.flags & SA_ONSTACK ? 0 : leave_altstack(context);
    gate_enter_handler(action.handler, (siginfo_t *)((char *)info + moved),
                       (ucontext_t *)((char *)context + moved), mask);
}

static bool is_fault(const siginfo_t *info)
{
    int signal = info->si_signo, cause = info->si_code;
    return SIGNAL_BIT(signal) & FAULT_SIGNALS && signal != SIGSYS && cause > 0 &&
           !(signal == SIGBUS && cause == BUS_MCEERR_AO) &&
           !(signal == SIGTRAP && cause == TRAP_PERF_EVENT);
}

static void make_pending(struct thread *t, const struct pending_signal *pending)
{
    if (t->pending_count < MAX_PENDING)
        t->pending[t->pending_count++] = *pending;
    t->area->attention = ATTENTION;
}

void signals_catch(int signal, siginfo_t *info, ucontext_t *context)
{
    struct thread *t = thread_of(context);
    if (!t) {
        pass_to_native(signal, info, context);
        return;
    }

    greg_t *saved = context->uc_mcontext.gregs;
    uint64_t rip = saved[REG_RIP];
    /* A crash handler may send itself the fault again, with the same details. */
    if (is_fault(info) && rip != (uint64_t)gate_done) {
        if (!point_find(rip, &t->area->point)) { /* our own: it recurs, and is fatal */
            actions_reset(t->actions, signal);
            return;
        }
        registers_from_context(&t->registers, context);
        t->area->exit = EXIT_FAULT;
        saved[REG_RIP] = (greg_t)gate_abandon;
    } else if (rip >= (uint64_t)gate_check && rip < (uint64_t)gate_done) {
        saved[REG_RIP] = (greg_t)gate_refused;
    }

    make_pending(t, &(struct pending_signal){ *info, actions_get(t->actions, signal),
                                              saved[REG_ERR], saved[REG_TRAPNO], saved[REG_CR2] });
    if (!t->masked)
        t->app_mask = *mask_of(context);
    t->masked = true;
    *mask_of(context) |= ~FAULT_SIGNALS; /* a fault that is blocked kills */
}

void signals_block(struct thread *t)
{
    uint64_t all = ~0ull, old = 0;
    kernel(rt_sigprocmask, SIG_SETMASK, &all, &old, 8);
    if (!t->masked)
        t->app_mask = old;
    t->masked = true;
}

static bool uses_tiles(void)
{
    uint32_t in_use = 0, high;
    if (control.xsave.size_with_tiles > control.xsave.size)
        __asm__("xgetbv" : "=a"(in_use), "=d"(high) : "c"(1));
    return in_use & XFEATURE_TILES;
}

size_t signals_save_fp(void *xsave)
{
    bool tiles = uses_tiles();
    uint64_t features = control.xsave.features & ~(tiles ? 0 : (uint64_t)XFEATURE_TILES);
    uint32_t size = tiles ? control.xsave.size_with_tiles : control.xsave.size;
    uint32_t magic = FP_XSTATE_MAGIC2;
    char *bytes = xsave;

    memset(bytes + XSAVE_HEADER, 0, 64);
    __asm__ volatile("xsave64 (%0)" : : "r"(xsave), "a"(features), "d"(features >> 32) : "memory");
    struct _fpx_sw_bytes format = { FP_XSTATE_MAGIC1, size + sizeof magic, features, size, { 0 } };
    memcpy(bytes + XSAVE_SOFTWARE_BYTES, &format, sizeof format);
    bytes[XSAVE_HEADER] |= 3; /* as the kernel has it: a handler may edit x87 and SSE state */
    memcpy(bytes + size, &magic, sizeof magic);
    /* Some kernels look for it at the size that the thread has ever needed. */
    memcpy(bytes + control.xsave.size_with_tiles, &magic, sizeof magic);
    return size + sizeof magic;
}

/* The kernel sets the floating-point state, or resets it if there is none, and the mask. */
static void load_fp_and_mask(struct thread *t, void *xsave, uint64_t mask)
{
    ucontext_t context;
    fill_context(&context, &(struct registers){ .flags = FLAGS_ALWAYS }, signals_own_stack(t),
                 mask);
    context.uc_mcontext.fpregs = xsave;
    gate_sigreturn_here(&context);
}

static _Noreturn void die_of(struct thread *t, const siginfo_t *info)
{
    if (!t->area->vfork_child)
        thread_announce_exit(t, info->si_signo);
    raise_by_default(t->actions, info);
    t->app_mask &= ~SIGNAL_BIT(info->si_signo);
    t->pending_count = 0;
    thread_leave(t, false);
}

/* Pushes a frame and points the registers at the handler. False if the stack has no room. */
static bool push_frame(struct thread *t, const struct pending_signal *pending)
{
    struct registers *registers = &t->registers;
    const stack_t *altstack = &t->app_altstack;
    uint64_t sp = registers->general[RSP] - RED_ZONE;
    bool on_altstack = altstack_holds(altstack, registers->general[RSP]);
    if (pending->action.flags & SA_ONSTACK && altstack->ss_size && !on_altstack) {
        sp = (uint64_t)altstack->ss_sp + altstack->ss_size;
        on_altstack = true;
    }

    size_t fp_size = signals_save_fp(t->xsave);
    uint64_t fp = (sp - fp_size) & -64ull;
    struct signal_frame *frame = (void *)(((fp - sizeof *frame) & -16ull) - 8);
    if ((on_altstack && (void *)frame <= altstack->ss_sp) ||
        !app_writable((uint64_t)frame, sp - (uint64_t)frame))
        return false;

    ucontext_t *context = (ucontext_t *)frame->context;
    memcpy((void *)fp, t->xsave, fp_size);
    frame->restorer = pending->action.restorer;
    frame->info = pending->info;
    fill_context(context, registers, *altstack, t->app_mask);
    context->uc_mcontext.fpregs = (fpregset_t)fp;
    context->uc_mcontext.gregs[REG_ERR] = (greg_t)pending->error;
    context->uc_mcontext.gregs[REG_TRAPNO] = (greg_t)pending->trap;
    context->uc_mcontext.gregs[REG_CR2] = (greg_t)pending->fault_address;
    if (altstack->ss_flags & SS_AUTODISARM)
        t->app_altstack = (stack_t){ .ss_flags = SS_DISABLE };

    if (t->area->stack && !process_is_leaving())
        landing_in_handler(t->area, thread_variant(false), registers->app_pc,
                           registers->general[RSP]);
    registers->general[RAX] = 0;
    registers->general[RDI] = pending->info.si_signo;
    registers->general[RSI] = (uint64_t)&frame->info;
    registers->general[RDX] = (uint64_t)context;
    registers->general[RSP] = (uint64_t)frame;
    registers->flags &= ~(FLAG_DIRECTION | FLAG_RESUME | FLAG_TRAP);
    registers->app_pc = pending->action.handler;
    return true;
}

/* As the kernel forces a fault on a thread: one that is blocked or ignored is fatal. */
static struct pending_signal forced_segv(const struct thread *t, bool fatal)
{
    struct pending_signal pending = { .action = actions_get(t->actions, SIGSEGV) };
    pending.info.si_signo = SIGSEGV;
    pending.info.si_code = SI_KERNEL;
    if (fatal || t->app_mask & SIGNAL_BIT(SIGSEGV) || !action_has_handler(&pending.action))
        pending.action.handler = (uint64_t)SIG_DFL;
    return pending;
}

static void deliver(struct thread *t, struct pending_signal pending)
{
    if (pending.action.handler == (uint64_t)SIG_IGN)
        return;
    /* Another thread took the handler away while the signal was on its way to ours. */
    if (!action_has_handler(&pending.action) &&
        SIGNAL_BIT(pending.info.si_signo) & HARMLESS_SIGNALS) {
        raise_again(&pending.info);
        return;
    }
    wait_signalled(t, pending.action.flags);
    if (pending.info.si_signo == SIGSYS && pending.info.si_call_addr == gate_done)
        pending.info.si_call_addr = (void *)t->registers.app_pc;
    while (action_has_handler(&pending.action) && !push_frame(t, &pending))
        pending = forced_segv(t, pending.info.si_signo == SIGSEGV);
    if (!action_has_handler(&pending.action))
        die_of(t, &pending.info);

    int signal = pending.info.si_signo;
    if (pending.action.flags & SA_RESETHAND)
        actions_reset(t->actions, signal);
    t->app_mask =
        handler_mask(t->has_wait_mask ? t->wait_mask : t->app_mask, signal, &pending.action);
    t->has_wait_mask = false;
}

void signals_deliver(struct thread *t, bool unblock)
{
    bool fresh_fp = t->pending_count > 0;
    if (fresh_fp) {
        signals_block(t);
        sequences_preempt(t->area, &t->registers.app_pc);
    }
    for (unsigned i = 0; i < t->pending_count; i++) {
        if (i > 0)
            load_fp_and_mask(t, NULL, ~0ull);
        deliver(t, t->pending[i]);
    }
    if (fresh_fp)
        t->pending_count = 0;

    uint64_t mask = unblock ? t->app_mask : ~0ull;
    t->masked = !unblock;
    if (fresh_fp)
        load_fp_and_mask(t, NULL, mask);
    else if (unblock)
        kernel(rt_sigprocmask, SIG_SETMASK, &mask, 0, 8);
}

void signals_raise_fetch_fault(struct thread *t, uint64_t address, bool mapped)
{
    enum { BY_USER_FETCH = 0x14, PRESENT = 1 };
    signals_block(t);
    struct pending_signal pending = forced_segv(t, false);
    pending.info.si_code = mapped ? SEGV_ACCERR : SEGV_MAPERR;
    pending.info.si_addr = (void *)address;
    pending.error = BY_USER_FETCH | (mapped ? PRESENT : 0);
    pending.trap = TRAP_PAGE_FAULT;
    pending.fault_address = address;
    if (!t->pending_count) /* else that comes first, and the fetch is tried again afterwards */
        make_pending(t, &pending);
}

bool signals_return(struct thread *t)
{
    ucontext_t context;
    uint64_t address = t->registers.general[RSP];
    signals_block(t);
    t->area->attention = ATTENTION; /* the next safe point delivers, or unblocks */
    if (t->pending_count)
        return false;
    if (!app_read(&context, address, CONTEXT_BYTES)) {
        struct pending_signal pending = forced_segv(t, false);
        make_pending(t, &pending);
        return true;
    }
    if ((uint16_t)context.uc_mcontext.gregs[REG_CSGSFS] != (uint16_t)USER_SEGMENTS ||
        context.uc_mcontext.gregs[REG_EFL] & (FLAG_TRAP | FLAG_ALIGNMENT)) {
        process_leave(LEAVE_TRAP_FLAG, t->registers.app_pc);
        return false;
    }

    uint64_t flags = t->registers.flags;
    registers_from_context(&t->registers, &context);
    t->registers.flags = (flags & ~FLAGS_RESTORED) | (t->registers.flags & FLAGS_RESTORED);
    altstack_change(t, &context.uc_stack);
    t->masked = false;
    load_fp_and_mask(t, context.uc_mcontext.fpregs, *mask_of(&context));
    return true;
}

void signals_anticipate(struct thread *t)
{
    uint64_t arriving = 0;
    if (t->wait.kind == WAIT_NONE || kernel(rt_sigpending, &arriving, 8) != 0)
        return;
    for (arriving &= ~t->app_mask; arriving; arriving &= arriving - 1) {
        struct action action = actions_get(t->actions, __builtin_ctzll(arriving) + 1);
        if (action_has_handler(&action))
            wait_signalled(t, action.flags);
    }
}

_Noreturn void signals_resume_native(struct thread *t)
{
    ucontext_t context;
    fill_context(&context, &t->registers, t->app_altstack, t->app_mask);
    signals_save_fp(t->xsave);
    context.uc_mcontext.fpregs = (fpregset_t)t->xsave;
    gate_sigreturn(&context);
}
