/* bolt.c - the text that `llvm-bolt -data` reads. A place is "1 SYMBOL OFFSET", or "0 [unknown] 0".
 *
 * With edges, each line is "FROM TO MISPREDICTED COUNT": every call and jump, and every step from
 * one block into the next. Without them, each is "PLACE COUNT", under a heading that says so. */
#include "schema/compilers/compilers.h"

static void put_place(const struct code *code, uint64_t address, struct buffer *out)
{
    uint32_t number = address ? code_symbol_at(code, address) : CODE_NONE;
    if (number == CODE_NONE) {
        buffer_printf(out, "0 [unknown] 0 ");
        return;
    }
    const struct code_symbol *symbol = &code->symbols.items[number];
    buffer_printf(out, "1 ");
    for (const char *c = symbol->name; *c; c++) {
        if (*c == ' ' || *c == '\\')
            buffer_append(out, "\\", 1);
        buffer_append(out, (unsigned char)*c < ' ' ? "_" : c, 1);
    }
    if (symbol->namesake)
        buffer_printf(out, "/%u", symbol->namesake);
    buffer_printf(out, " %jx ", (uintmax_t)(address - symbol->address));
}

static void put_edge(const struct code *code, uint64_t from, uint64_t to, int64_t count,
                     struct buffer *out)
{
    put_place(code, from, out);
    put_place(code, to, out);
    buffer_printf(out, "0 %jd\n", (intmax_t)count);
}

struct step {
    int64_t away; /* how often the instruction jumped */
    bool heads_block;
};

static void mark_head(const struct code *code, struct step *steps, uint64_t address)
{
    uint32_t i = code_instruction_at(code, address);
    if (i != CODE_NONE)
        steps[i].heads_block = true;
}

static void put_edges(const struct code *code, struct buffer *out)
{
    const struct code_instruction *all = code->instructions.items;
    struct step *steps = xcalloc(code->instructions.count, sizeof *steps);
    for (size_t i = 0; i < code->transfers.count; i++) {
        const struct code_transfer *t = &code->transfers.items[i];
        put_edge(code, t->from, t->to, t->count, out);
        mark_head(code, steps, t->to);
        uint32_t site = t->from ? code_instruction_at(code, t->from) : CODE_NONE;
        if (site != CODE_NONE && all[site].flow == FLOW_BRANCH)
            cost_add(&steps[site].away, &t->count, 1);
    }
    for (size_t i = 0; i < code->instructions.count; i++)
        if (all[i].target)
            mark_head(code, steps, all[i].target);
    for (size_t i = 0; i + 1 < code->instructions.count; i++) {
        bool ends_block = all[i].flow == FLOW_BRANCH || steps[i + 1].heads_block;
        if (ends_block && all[i].flow <= FLOW_BRANCH && all[i].symbol == all[i + 1].symbol &&
            all[i].count > steps[i].away && all[i + 1].count > 0)
            put_edge(code, all[i].address, all[i + 1].address, all[i].count - steps[i].away, out);
    }
    free(steps);
}

/* The heading names an event that BOLT knows to divide by the length of a block. */
static void put_counts(const struct code *code, struct buffer *out)
{
    buffer_printf(out, "no_lbr %s:\n", code->exact ? "instructions" : "cycles");
    for (size_t i = 0; i < code->instructions.count; i++) {
        const struct code_instruction *insn = &code->instructions.items[i];
        if (insn->count <= 0)
            continue;
        put_place(code, insn->address, out);
        buffer_printf(out, "%jd\n", (intmax_t)insn->count);
    }
}

int export_bolt(const struct code *code, struct buffer *out, struct error *err)
{
    (void)err;
    (code->has_edges ? put_edges : put_counts)(code, out);
    return 0;
}
