/* rules.c - call-frame information for one address, reduced to a wire_rule. The expressions that
 * toolchains write (for stubs, realigned stacks and hand-written assembly) all reduce to one sum
 * or one load, once rip is known. Any other leaves its register unknown. */
#include "agent/symbols/reader/binary.h"

#include <dwarf.h>
#include <string.h>

enum { NO_BASE = 0xff, STACK_DEPTH = 8 };

/* base + offset, or if loaded, *(base + offset) + addend. */
struct term {
    int64_t offset, addend;
    uint8_t base;
    bool loaded;
};

struct machine {
    struct term stack[STACK_DEPTH];
    size_t depth;
    uint64_t pc;
};

static bool push(struct machine *m, uint64_t base, uint64_t offset)
{
    if (m->depth == STACK_DEPTH || (base > DWARF_CFA && base != NO_BASE))
        return false;
    m->stack[m->depth++] = base == DWARF_RIP
                               ? (struct term){ (int64_t)(m->pc + offset), .base = NO_BASE }
                               : (struct term){ (int64_t)offset, .base = base };
    return true;
}

static bool load(struct machine *m)
{
    struct term *top = m->depth ? &m->stack[m->depth - 1] : NULL;
    if (!top || top->loaded || top->base == NO_BASE)
        return false;
    top->loaded = true;
    return true;
}

/* Applies an operator whose right operand is a constant. */
static bool combine(struct machine *m, uint8_t atom)
{
    if (m->depth < 2 || m->stack[m->depth - 1].base != NO_BASE)
        return false;
    uint64_t right = m->stack[--m->depth].offset;
    struct term *left = &m->stack[m->depth - 1];
    int64_t *value = left->loaded ? &left->addend : &left->offset;
    if (atom == DW_OP_plus || atom == DW_OP_minus)
        *value = (int64_t)(atom == DW_OP_plus ? *value + right : *value - right);
    else if (left->base != NO_BASE)
        return false;
    else if (atom == DW_OP_and)
        *value = (int64_t)(*value & right);
    else if (atom == DW_OP_ge)
        *value = *value >= (int64_t)right;
    else if (atom == DW_OP_shl)
        *value = (int64_t)((uint64_t)*value << right % 64);
    else
        return false;
    return true;
}

static bool execute(struct machine *m, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(m, NO_BASE, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(m, NO_BASE, op->number);
    case DW_OP_breg0 ... DW_OP_breg16:
        return push(m, op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
    case DW_OP_regx:
        return op->number < DWARF_REGISTERS &&
               push(m, op->number, op->atom == DW_OP_bregx ? op->number2 : 0);
    case DW_OP_call_frame_cfa:
        return push(m, DWARF_CFA, 0);
    case DW_OP_plus_uconst:
        return push(m, NO_BASE, op->number) && combine(m, DW_OP_plus);
    case DW_OP_deref:
        return load(m);
    case DW_OP_stack_value:
        return true;
    default:
        return combine(m, op->atom);
    }
}

static struct wire_value reduce(const Dwarf_Op *ops, size_t count, uint64_t pc, bool is_location)
{
    struct machine m = { .pc = pc };
    struct wire_value unknown = { VALUE_UNKNOWN };
    for (size_t i = 0; i < count; i++)
        if (!execute(&m, &ops[i]))
            return unknown;
    if (!m.depth)
        return unknown;
    uint8_t last = ops[count - 1].atom;
    if (is_location && last != DW_OP_stack_value && last != DW_OP_regx && !load(&m))
        return unknown;
    const struct term *t = &m.stack[m.depth - 1];
    if (t->base == NO_BASE || t->offset != (int32_t)t->offset || t->addend != (int16_t)t->addend)
        return unknown;
    return (struct wire_value){ t->loaded ? VALUE_LOAD : VALUE_SUM, t->base, (int16_t)t->addend,
                                (int32_t)t->offset };
}

static struct wire_rule rule_of_frame(Dwarf_Frame *frame, uint64_t pc)
{
    static const uint8_t saved[] = WIRE_SAVED_REGISTERS;
    struct wire_rule rule = { .kind = RULE_CALL };
    Dwarf_Op storage[3], *ops;
    size_t count;
    bool is_signal;
    if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != DWARF_RIP ||
        dwarf_frame_cfa(frame, &ops, &count) != 0)
        return (struct wire_rule){ .kind = RULE_NONE };
    if (is_signal)
        return (struct wire_rule){ .kind = RULE_SIGNAL };
    rule.cfa = reduce(ops, count, pc, false);
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        if (dwarf_frame_register(frame, saved[i], storage, &ops, &count) != 0)
            continue;
        if (count)
            rule.saved[i] = reduce(ops, count, pc, true);
        else if (saved[i] == DWARF_RIP)
            rule.kind = RULE_OUTERMOST;
        else /* not mentioned, so not changed */
            rule.saved[i] = (struct wire_value){ .kind = VALUE_SUM, .base = saved[i] };
    }
    if (rule.kind == RULE_CALL && rule.cfa.kind == VALUE_UNKNOWN)
        rule.kind = RULE_NONE;
    return rule;
}

/* musl and Go do not describe the code that a handler returns to: mov $15, %rax; syscall. */
static bool is_signal_return(struct binary *b, uint64_t address)
{
    static const uint8_t code[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
    const Elf_Data *data = elf_bytes(binary_elf(b, FILE_MAIN), address, sizeof code, ELF_T_BYTE);
    return data && data->d_size == sizeof code && memcmp(data->d_buf, code, sizeof code) == 0;
}

static struct wire_rule rule_at(struct binary *b, uint64_t address)
{
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(b->frames, address, &frame) != 0)
        return (struct wire_rule){ .kind =
                                       is_signal_return(b, address + 1) ? RULE_SIGNAL : RULE_NONE };
    struct wire_rule rule = rule_of_frame(frame, address);
    free(frame);
    return rule;
}

void answer_rules(struct binary *b, const uint64_t *addresses, size_t count, struct buffer *answer)
{
    if (!b->frames)
        b->frames = dwarf_getcfi_elf(binary_elf(b, FILE_MAIN));
    for (size_t i = 0; i < count; i++) {
        struct wire_rule rule = rule_at(b, addresses[i]);
        buffer_append(answer, &rule, sizeof rule);
    }
}
