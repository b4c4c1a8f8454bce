#include "agent/runtime/os/alignment.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/x86/shape.h"

enum { REX_B = 0x41, PUSH_REGISTER = 0x50, PUSH_FLAGS = 0x9c };

static bool is_indifferent(const struct insn *insn, uint64_t sp)
{
    uint8_t opcode = insn->bytes[insn->bytes[0] == REX_B];
    bool uses_stack = (opcode & 0xf0) == PUSH_REGISTER || insn->bytes[0] == PUSH_FLAGS ||
                      insn->kind == INSN_POP_FLAGS;
    return insn->shape->faultless || insn->kind == INSN_BRANCH || insn->kind == INSN_JUMP ||
           (uses_stack && sp % sizeof sp == 0);
}

static bool add_to_word(uint64_t address, uint64_t amount)
{
    uint64_t word;
    return !amount || (app_read(&word, address, sizeof word) &&
                       app_write(address, &(uint64_t){ word + amount }, sizeof word));
}

bool alignment_hide(struct thread *t, struct hidden_flag *hidden)
{
    struct registers *registers = &t->registers;
    uint64_t sp = registers->general[RSP], flags = registers->flags;
    struct insn insn;
    if (!decode_at(t->area, registers->app_pc, &insn))
        return false;

    *hidden = (struct hidden_flag){
        .app_pc = registers->app_pc,
        .before = flags & FLAG_ALIGNMENT,
        .pushes = insn.bytes[0] == PUSH_FLAGS,
        .pops = insn.kind == INSN_POP_FLAGS && app_read(&flags, sp, sizeof flags),
    };
    hidden->after = flags & FLAG_ALIGNMENT;
    if ((hidden->before && !is_indifferent(&insn, sp)) ||
        (hidden->pops && (flags & FLAG_TRAP || !add_to_word(sp, -hidden->after)))) {
        process_leave(LEAVE_TRAP_FLAG, registers->app_pc);
        return false;
    }
    registers->flags &= ~(uint64_t)FLAG_ALIGNMENT;
    return true;
}

void alignment_show(struct thread *t, const struct hidden_flag *hidden)
{
    struct registers *registers = &t->registers;
    uint64_t sp = registers->general[RSP];
    bool taken = registers->app_pc != hidden->app_pc;
    registers->flags |= taken ? hidden->after : hidden->before;
    if (hidden->pushes && taken)
        add_to_word(sp, hidden->before);
    if (hidden->pops)
        add_to_word(taken ? sp - sizeof sp : sp, hidden->after);
}
