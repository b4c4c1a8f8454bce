/* code_count.c - decodes the functions that ran, and lays the profile's counts over them. */
#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/param.h>

#include "schema/compilers/code.h"

struct counter {
    struct code *code;
    uint32_t object, event;
};

static enum code_flow flow_of(const ZydisDecodedInstruction *insn)
{
    if (insn->meta.category == ZYDIS_CATEGORY_CALL)
        return FLOW_CALL;
    if (insn->meta.category == ZYDIS_CATEGORY_COND_BR)
        return FLOW_BRANCH;
    if (insn->meta.category == ZYDIS_CATEGORY_UNCOND_BR)
        return FLOW_JUMP;
    if (insn->meta.category == ZYDIS_CATEGORY_RET || insn->mnemonic == ZYDIS_MNEMONIC_UD2)
        return FLOW_END;
    return insn->attributes &
                   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)
               ? FLOW_REPEAT
               : FLOW_ON;
}

/* One switch becomes many comparisons and jumps, and registers are moved and padded anywhere. */
static uint16_t operation_of(const ZydisDecodedInstruction *insn)
{
    enum { BETWEEN_REGISTERS = 3 };
    ZydisMnemonic m = insn->mnemonic;
    enum code_flow flow = flow_of(insn);
    bool is_glue = m == ZYDIS_MNEMONIC_CMP || m == ZYDIS_MNEMONIC_TEST || m == ZYDIS_MNEMONIC_NOP ||
                   (m == ZYDIS_MNEMONIC_MOV && insn->raw.modrm.mod == BETWEEN_REGISTERS);
    return is_glue || flow == FLOW_BRANCH || flow == FLOW_JUMP ? 0 : insn->opcode << 8 | (m & 0xff);
}

static void decode_symbol(struct code *code, const ZydisDecoder *decoder, uint32_t number)
{
    const struct code_symbol *symbol = &code->symbols.items[number];
    size_t size = 0;
    const uint8_t *bytes = binary_code(&code->binary, symbol->address, &size);
    size = MIN(size, symbol->size);
    for (size_t at = 0; at < size;) {
        ZydisDecodedInstruction insn;
        struct code_instruction one = { symbol->address + at, .symbol = number, .size = 1,
                                        .flow = FLOW_END };
        if (ZYAN_SUCCESS(
                ZydisDecoderDecodeInstruction(decoder, NULL, bytes + at, size - at, &insn))) {
            one.size = insn.length;
            one.flow = flow_of(&insn);
            one.operation = operation_of(&insn);
            if (insn.raw.imm[0].is_relative)
                one.target = one.address + one.size + insn.raw.imm[0].value.s;
        }
        vector_push(&code->instructions, one);
        at += one.size;
    }
}

/* The address of a position, or 0 if it is in another object. */
static uint64_t address_of(const struct counter *c, const struct profile_position *at)
{
    return c->code->profile->functions.items[at->function].object == c->object ? at->address : 0;
}

static struct code_instruction *instruction_of(const struct counter *c,
                                               const struct profile_position *at)
{
    uint32_t i = address_of(c, at) ? code_instruction_at(c->code, at->address) : CODE_NONE;
    return i == CODE_NONE ? NULL : &c->code->instructions.items[i];
}

static void mark_symbols(const struct counter *c, const struct table *t)
{
    for (uint32_t row = 0; row < t->count; row++) {
        uint64_t address = address_of(c, table_key(t, row));
        uint32_t symbol = address ? code_symbol_at(c->code, address) : CODE_NONE;
        if (symbol != CODE_NONE)
            c->code->symbols.items[symbol].ran = true;
    }
}

static void add_counts(const struct counter *c, const struct table *self)
{
    for (uint32_t row = 0; row < self->count; row++) {
        struct code_instruction *insn = instruction_of(c, table_key(self, row));
        if (insn)
            cost_add(&insn->count, (const int64_t *)table_value(self, row) + c->event, 1);
    }
}

/* The first call to a library goes through the dynamic linker, which then counts as called too. */
static bool binds_symbols(const struct profile *p, const struct profile_function *f)
{
    return strncmp(basename(p->objects.items[f->object].path), "ld-linux", strlen("ld-linux")) ==
               0 &&
           !strstr(f->name, "tls_get_addr");
}

static void add_calls(const struct counter *c, const struct table *calls)
{
    for (uint32_t row = 0; row < calls->count; row++) {
        const struct profile_call *call = table_key(calls, row);
        const struct profile_inclusive *value = table_value(calls, row);
        const struct profile_function *callee = &c->code->profile->functions.items[call->callee];
        const struct code_instruction *site = instruction_of(c, &call->site);
        struct code_transfer transfer = { site ? site->address : 0,
                                          callee->object == c->object ? callee->address : 0,
                                          c->code->exact ? value->calls : value->cost[c->event],
                                          callee->name };
        if (site && site->target && code_symbol_at(c->code, site->target) != CODE_NONE)
            transfer.to = site->target; /* which need not be where the callee starts */
        if (transfer.count > 0 &&
            (transfer.to || (site && !binds_symbols(c->code->profile, callee))))
            vector_push(&c->code->transfers, transfer);
    }
}

static void add_jumps(const struct counter *c, const struct table *jumps)
{
    c->code->has_edges |= jumps->count > 0;
    for (uint32_t row = 0; row < jumps->count; row++) {
        const struct profile_jump *jump = table_key(jumps, row);
        const struct profile_jump_counts *counts = table_value(jumps, row);
        const struct code_instruction *site = instruction_of(c, &jump->from);
        if (site && counts->taken > 0 && (site->flow == FLOW_BRANCH || site->flow == FLOW_JUMP))
            vector_push(&c->code->transfers,
                        (struct code_transfer){ site->address, address_of(c, &jump->to),
                                                .count = counts->taken });
    }
}

static int compare_transfers(const void *left, const void *right)
{
    const struct code_transfer *a = left, *b = right;
    if (a->from != b->from)
        return a->from < b->from ? -1 : 1;
    if (!a->callee != !b->callee)
        return a->callee ? -1 : 1;
    return (a->to > b->to) - (a->to < b->to);
}

/* A conditional tail call is recorded as a call and as a jump. The call is kept. */
static void settle_transfers(struct code *code)
{
    struct code_transfer *all = code->transfers.items;
    size_t kept = 0;
    if (code->transfers.count)
        qsort(all, code->transfers.count, sizeof *all, compare_transfers);
    for (size_t i = 0; i < code->transfers.count; i++) {
        const struct code_transfer *last = kept ? &all[kept - 1] : NULL;
        if (all[i].callee || !last || !last->callee || last->from != all[i].from ||
            code->instructions.items[code_instruction_at(code, last->from)].flow != FLOW_BRANCH)
            all[kept++] = all[i];
    }
    code->transfers.count = kept;
}

/* The cost of a stub, through which a library is called, is on the instruction that called it. */
static void recount_calls(struct code *code)
{
    const struct code_transfer *all = code->transfers.items;
    for (size_t i = 0, next; i < code->transfers.count; i = next) {
        int64_t made = 0;
        for (next = i; next < code->transfers.count && all[next].from == all[i].from; next++)
            cost_add(&made, &all[next].count, 1);
        struct code_instruction *site =
            all[i].from ? &code->instructions.items[code_instruction_at(code, all[i].from)] : NULL;
        if (site && all[i].callee &&
            (site->flow == FLOW_CALL || (site->flow == FLOW_JUMP && site->target)))
            site->count = made;
    }
}

/* A repeated instruction runs as often as a neighbour in its block. */
static void recount_repeats(struct code *code)
{
    struct code_instruction *all = code->instructions.items;
    for (size_t i = 1; i + 1 < code->instructions.count; i++)
        if (all[i].flow == FLOW_REPEAT)
            all[i].count =
                MIN(all[i].count, all[all[i - 1].flow <= FLOW_CALL ? i - 1 : i + 1].count);
}

void code_count(struct code *code, uint32_t object, uint32_t event)
{
    const struct profile *p = code->profile;
    struct counter c = { code, object, event };
    for (size_t i = 0; i < p->parts.count; i++) {
        mark_symbols(&c, &p->parts.items[i]->self);
        mark_symbols(&c, &p->parts.items[i]->calls);
    }
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (uint32_t i = 0; i < code->symbols.count; i++)
        if (code->symbols.items[i].ran)
            decode_symbol(code, &decoder, i);
    for (size_t i = 0; i < p->parts.count; i++) {
        add_counts(&c, &p->parts.items[i]->self);
        add_calls(&c, &p->parts.items[i]->calls);
        if (code->exact)
            add_jumps(&c, &p->parts.items[i]->jumps);
    }
    settle_transfers(code);
    if (code->exact) {
        recount_calls(code);
        recount_repeats(code);
    }
}
