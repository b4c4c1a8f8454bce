#include "schema/compilers/scopes.h"

#include <dwarf.h>
#include <string.h>

enum {
    MAX_NESTING = 512,
    AT_DISCRIMINATOR = 0x2136, /* DW_AT_GNU_discriminator, which dwarf.h lacks */
};

struct reader {
    const struct code *code;
    struct scopes *out;
    Dwarf_Die unit; /* the one that has the lines */
    bool by_llvm;   /* another compiler's discriminators mean nothing to LLVM */
};

/* What holds an entry. */
struct holder {
    uint32_t scope, first_line;
};

static uint32_t number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &value) ? 0 : value;
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* LLVM packs several numbers into a discriminator, lowest first: the discriminator proper, then how
 * often the code was unrolled or vectorised. A 0 is the bit 1. Any other is a 0, five bits, and a
 * bit that says whether seven more follow. */
static uint32_t take_component(uint32_t *packed)
{
    uint32_t bits = *packed;
    bool is_zero = bits & 1, is_long = bits & 0x40;
    *packed >>= is_zero ? 1 : is_long ? 14 : 7;
    return is_zero ? 0 : (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

static struct origin origin_of(const struct reader *r, struct holder in, uint32_t line,
                               uint32_t packed)
{
    enum { PSEUDO_PROBE = 7 };
    if (!r->by_llvm || (packed & PSEUDO_PROBE) == PSEUDO_PROBE)
        packed = 0;
    struct spot spot = { in.scope, line - in.first_line, take_component(&packed) };
    return (struct origin){ spot, line != 0, .copies = take_component(&packed) ?: 1 };
}

static bool holds_code(const struct reader *r, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &start, &end)) > 0;)
        if (start > 1 &&
            code_instruction_from(r->code, start) < code_instruction_from(r->code, end))
            return true;
    return false;
}

static void claim_instruction(struct reader *r, uint32_t i, struct holder scope)
{
    Dwarf_Line *row = dwarf_getsrc_die(&r->unit, r->code->instructions.items[i].address);
    int line = 0, column = 0;
    unsigned packed = 0;
    if (row) {
        dwarf_lineno(row, &line);
        dwarf_linecol(row, &column);
        dwarf_linediscriminator(row, &packed);
    }
    r->out->origins[i] = origin_of(r, scope, line, packed);
    r->out->origins[i].column = column;
}

/* Gives the entry's instructions to a new scope. Those inside it take theirs afterwards. */
static struct holder open_scope(struct reader *r, Dwarf_Die *entry, struct spot call)
{
    const char *name = text_of(entry, DW_AT_linkage_name) ?: text_of(entry, DW_AT_MIPS_linkage_name) ?: text_of(entry, DW_AT_name);
    struct scope scope = { call, profile_string(r->out->names, name ?: PROFILE_UNKNOWN) };
    struct holder holder = { table_intern(&r->out->list, &scope),
                             number_of(entry, DW_AT_decl_line) };
    Dwarf_Addr base, start, end;
    for (ptrdiff_t range = 0; (range = dwarf_ranges(entry, range, &base, &start, &end)) > 0;) {
        uint32_t limit = start > 1 ? code_instruction_from(r->code, end) : 0;
        for (uint32_t i = code_instruction_from(r->code, start); i < limit; i++)
            claim_instruction(r, i, holder);
    }
    return holder;
}

/* Returns what holds the entry's children. */
static struct holder visit(struct reader *r, Dwarf_Die *entry, struct holder in)
{
    static const struct holder nothing = { CODE_NONE, 0 };
    if (dwarf_tag(entry) == DW_TAG_subprogram)
        return holds_code(r, entry) && dwarf_hasattr_integrate(entry, DW_AT_decl_line)
                   ? open_scope(r, entry, (struct spot){ .scope = CODE_NONE })
                   : nothing;
    if (dwarf_tag(entry) != DW_TAG_inlined_subroutine || in.scope == CODE_NONE)
        return in;
    struct origin call =
        origin_of(r, in, number_of(entry, DW_AT_call_line), number_of(entry, AT_DISCRIMINATOR));
    return open_scope(r, entry, call.spot);
}

// NOLINTNEXTLINE(misc-no-recursion): its depth is bounded
static void visit_children(struct reader *r, Dwarf_Die *parent, struct holder in, unsigned depth)
{
    Dwarf_Die entry;
    if (depth == MAX_NESTING || dwarf_child(parent, &entry) != 0)
        return;
    do
        visit_children(r, &entry, visit(r, &entry, in), depth + 1);
    while (dwarf_siblingof(&entry, &entry) == 0);
}

struct scopes scopes_read(const struct code *code)
{
    struct scopes s = { .origins = xcalloc(code->instructions.count, sizeof *s.origins),
                        .names = profile_new() };
    table_init(&s.list, sizeof(struct scope), 0);
    for (size_t i = 0; i < code->instructions.count; i++)
        s.origins[i].spot.scope = CODE_NONE;

    struct reader r = { .code = code, .out = &s };
    Dwarf *dwarf = dwfl_module_getdwarf(code->module, &(Dwarf_Addr){ 0 });
    Dwarf_Die split;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &r.unit, &split) == 0;) {
        Dwarf_Die *top = type == DW_UT_skeleton && split.addr ? &split : &r.unit;
        if (!holds_code(&r, &r.unit))
            continue;
        const char *producer = text_of(top, DW_AT_producer) ?: "";
        r.by_llvm = strncmp(producer, "GNU ", strlen("GNU ")) != 0;
        visit_children(&r, top, (struct holder){ CODE_NONE, 0 }, 0);
    }
    return s;
}

void scopes_free(struct scopes *s)
{
    table_free(&s->list);
    free(s->origins);
    profile_free(s->names);
}
