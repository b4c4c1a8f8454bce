/* rules.c - call-frame information for one address, reduced to a wire_rule. The expressions that
 * toolchains write (for stubs, realigned stacks and hand-written assembly) all reduce to one sum
 * or one load, once rip is known. Any other leaves its register unknown. */
#include "agent/symbols/reader/binary.h"

#include <dwarf.h>
#include <string.h>

#include "agent/symbols/addresses.h"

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

struct wire_rule rule_for_frame(int32_t size)
{
    static const uint8_t saved[] = WIRE_SAVED_REGISTERS;
    struct wire_rule rule = { RULE_CALL, .cfa = { VALUE_SUM, DWARF_RSP, .offset = size + 8 } };
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        rule.saved[i] = (struct wire_value){ .kind = VALUE_SUM, .base = saved[i] };
        if (saved[i] == DWARF_RIP || (saved[i] == DWARF_RBP && size))
            rule.saved[i] = (struct wire_value){ VALUE_LOAD, DWARF_CFA,
                                                 .offset = saved[i] == DWARF_RIP ? -8 : -16 };
    }
    return rule;
}

static bool code_is(struct binary *b, uint64_t address, const char *expected, size_t size)
{
    char code[16];
    return binary_read(b, address, code, size) == size && memcmp(code, expected, size) == 0;
}

/* musl and Go do not describe the code that a handler returns to: mov $15, %rax; syscall. */
static bool is_signal_return(struct binary *b, uint64_t address)
{
    return code_is(b, address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);
}

/* Until a function has set its frame pointer, that is still its caller's. */
static struct wire_rule rule_from_prologue(struct binary *b, uint64_t address)
{
    list_extents(b);
    const struct extent *extents = b->extents.items;
    size_t below = addresses_below(extents, b->extents.count, sizeof *extents, address + 1);
    if (below && extents[below - 1].kind == EXTENT_FUNCTION && b->names.items[below - 1]) {
        uint64_t start = extents[below - 1].start;
        uint64_t push = start + (code_is(b, start, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0); /* endbr64 */
        /* push %rbp; mov %rsp, %rbp */
        if (address <= push + 1 && code_is(b, push, "\x55\x48\x89\xe5", 4))
            return rule_for_frame(address > push ? 8 : 0);
    }
    return (struct wire_rule){ .kind = RULE_NONE };
}

static Dwarf_CFI *open_debug_frames(struct binary *b, enum wire_file file)
{
    GElf_Shdr header;
    Elf *elf = binary_elf(b, file);
    return elf_section(elf, ".debug_frame", &header) || elf_section(elf, ".zdebug_frame", &header)
               ? dwarf_getcfi(open_dwarf(b->fds[file], DWARF_FOR_FRAMES))
               : NULL;
}

static Dwarf_CFI *open_frames(struct binary *b, size_t table)
{
    GElf_Shdr header;
    switch (table) {
    case 0:
        return dwarf_getcfi_elf(binary_elf(b, FILE_MAIN));
    case 1:
        return open_debug_frames(b, FILE_MAIN);
    case 2:
        return open_debug_frames(b, FILE_DEBUG);
    case 3: /* a debug file may be a whole copy, of an object that has lost its own */
        return elf_section(binary_elf(b, FILE_DEBUG), ".eh_frame", &header)
                   ? dwarf_getcfi_elf(binary_elf(b, FILE_DEBUG))
                   : NULL;
    default:
        return elf_section(binary_mini_elf(b), ".debug_frame", &header)
                   ? dwarf_getcfi(dwarf_begin_elf(binary_mini_elf(b), DWARF_C_READ, NULL))
                   : NULL;
    }
}

/* The tables are tried in order, and each is opened when those before it have failed. */
static bool rule_from_table(struct binary *b, size_t table, uint64_t address,
                            struct wire_rule *rule)
{
    if (table == b->frames_opened)
        b->frames[b->frames_opened++] = open_frames(b, table);
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(b->frames[table], address, &frame) != 0)
        return false;
    *rule = rule_of_frame(frame, address);
    free(frame);
    return true;
}

/* Go's own table goes before its .debug_frame, which does not tell where stacks are switched. */
static struct wire_rule rule_at(struct binary *b, uint64_t address)
{
    struct wire_rule rule = { .kind = RULE_SIGNAL };
    if (rule_from_table(b, 0, address, &rule) || is_signal_return(b, address + 1) ||
        rule_from_go_table(b, address, &rule))
        return rule;
    for (size_t table = 1; table < FRAME_TABLE_COUNT; table++)
        if (rule_from_table(b, table, address, &rule))
            return rule;
    return rule_from_prologue(b, address);
}

void answer_rule(struct binary *b, struct wire_item key, struct buffer *value)
{
    const uint64_t *address = wire_take_bytes(&key, 1, sizeof *address);
    struct wire_rule rule = address ? rule_at(b, *address) : (struct wire_rule){ RULE_NONE };
    buffer_append(value, &rule, sizeof rule);
}
