#include "agent/tracer/step/pins.h"

#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/tracer/step/stepper.h"
#include "agent/tracer/translate/tracee.h"

static struct remote remote_of(const struct stepped_thread *t)
{
    return (struct remote){ t->tid, t->process->memory_fd };
}

static struct pinned reach(struct remote *remote, struct process_pins *p)
{
    return pinning_reach(remote, &p->pins, &p->state);
}

static void store_registers(const struct stepped_thread *t)
{
    ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
}

/* A vfork child is part of its parent until it executes a program. */
void step_pins_fork(struct stepped_thread *parent, struct stepped_process *child)
{
    struct process_pins *from = &parent->process->pins;
    siginfo_t stop = { 0 };
    ptrace(PTRACE_GETSIGINFO, parent->tid, NULL, &stop);
    if (stop.si_code >> 8 == PTRACE_EVENT_VFORK)
        child->pins = *from;
    else
        child->pins.pins = pins_inherit(&from->pins, from->offspring + 1);
    from->offspring++;
}

void step_pins_exec(const struct stepper *s, struct stepped_process *process, bool launched)
{
    struct process_pins *p = &process->pins;
    struct pins pins =
        launched ? pins_first(options_cpu(&s->options)) : pins_inherit(&p->pins, p->offspring + 1);
    *p = (struct process_pins){ .pins = pins, .new_program = pins.level != CPU_UNPINNED };
}

void step_pins_begin(struct stepped_thread *t)
{
    struct remote remote = remote_of(t);
    if (t->process->pins.new_program)
        pinning_begin_program(&remote, &t->process->pins.pins, &t->regs);
    t->process->pins.new_program = false;
}

static struct insn_pins pins_of_next(const struct stepped_thread *t, const struct pinned *pinned)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t length = t->insn.next_pc - t->insn.app_pc;
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (t->insn.kind != INSTRUCTION_PLAIN ||
        !pinned->read(pinned->context, t->insn.app_pc, bytes, length) ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, length, &decoded)))
        return (struct insn_pins){ 0 };
    return pins_of_insn(pinned->pins, &decoded);
}

static void emulate(struct stepped_thread *t, const struct pinned *pinned)
{
    struct registers r;
    registers_from_kernel(&r, &t->regs);
    pins_emulate(pinned, r.app_pc, t->insn.next_pc - r.app_pc, r.general, &r.flags,
                 t->regs.fs_base);
    r.app_pc = t->insn.next_pc;
    registers_to_kernel(&t->regs, &r);
    store_registers(t);
}

bool step_pins_prepare(struct stepper *s, struct stepped_thread *t)
{
    struct process_pins *p = &t->process->pins;
    if (!p->pins.level)
        return false;
    struct remote remote = remote_of(t);
    struct pinned pinned = reach(&remote, p);
    struct insn_pins insn = pins_of_next(t, &pinned);
    p->state.seen |= pins_news(&p->pins, &p->state, insn.tells, t->insn.app_pc);
    if (insn.narrowed && !t->process->leaving) {
        t->pins.whole_rax = t->regs.rax;
        t->regs.rax = (uint8_t)t->regs.rax;
        store_registers(t);
    }
    if (insn.emulated) {
        emulate(t, &pinned);
        count_instruction(s, t);
    }
    s->tally.seen |= p->state.seen;
    return insn.emulated;
}

void step_pins_stopped(struct stepped_thread *t)
{
    if (!t->pins.whole_rax)
        return;
    t->regs.rax = t->pins.whole_rax;
    t->pins.whole_rax = 0;
    store_registers(t);
}

/* A process can forbid that at any time. */
static bool shows_descriptors(pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    return access(path, R_OK) == 0;
}

void step_pins_enter_call(struct stepped_thread *t)
{
    struct user_regs_struct *r = &t->regs;
    struct call_pins *call = &t->pins.call;
    if (!t->process->pins.pins.level)
        return;
    struct remote remote = remote_of(t);
    struct pinned pinned = reach(&remote, &t->process->pins);
    const uint64_t arguments[6] = { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 };
    memcpy(t->pins.arguments, arguments, sizeof arguments);
    *call = pins_before_call(&pinned, t->system_call, arguments);
    if (call->file && !shows_descriptors(t->tid)) {
        call->file = PINNED_NONE;
        pinned.state->seen |= SEEN_LAPSE;
    }
    if (call->answered)
        r->orig_rax = SYS_gettid;
    else if (call->file)
        r->orig_rax = SYS_memfd_create, r->rdi = call->name, r->rsi = call->flags;
    else
        return;
    store_registers(t);
}

void step_pins_exit_call(struct stepper *s, struct stepped_thread *t)
{
    struct process_pins *p = &t->process->pins;
    const struct call_pins *call = &t->pins.call;
    const uint64_t *arguments = t->pins.arguments;
    if (!p->pins.level)
        return;
    struct remote remote = remote_of(t);
    struct pinned pinned = reach(&remote, p);
    long made = (long)t->regs.rax, result = made;
    if (call->file) {
        t->regs.rdi = arguments[0], t->regs.rsi = arguments[1];
        if (made >= 0 && !pinning_fill_file(t->tid, (int)made, call->file, &p->pins))
            p->state.seen |= SEEN_LAPSE;
    } else {
        result = call->answered ? call->answer
                                : pins_after_call(&pinned, t->system_call, arguments, made);
    }
    t->regs.rax = result;
    if (call->file || result != made)
        store_registers(t);
    s->tally.seen |= p->state.seen;
}
