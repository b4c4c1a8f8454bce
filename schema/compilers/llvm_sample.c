/* llvm_sample.c - LLVM's sample profile as text. Each level of inlining is one space deeper.
 *
 *   FUNCTION:TOTAL:ENTRIES
 *    LINE[.DISCRIMINATOR]: COUNT [CALLEE:CALLS]...
 *    LINE[.DISCRIMINATOR]: INLINED-FUNCTION:TOTAL
 *     LINE[.DISCRIMINATOR]: COUNT
 *
 * A spot's count is that of its most frequent instruction, with all its copies. Spots that never
 * ran are written too, since LLVM takes a missing spot for unknown, and not for cold. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "schema/compilers/compilers.h"
#include "schema/compilers/scopes.h"
#include "schema/formats/text.h"

enum item_kind { ITEM_COUNT, ITEM_CALLEE, ITEM_INLINED };

/* One piece of a scope's text. */
struct item {
    struct spot spot;
    const char *name; /* of the callee, or of the inlined function */
    uint32_t kind, inner;
};

struct scope_sums {
    int64_t total, entries;
    uint32_t first_item;
};

struct writer {
    const struct code *code;
    struct scopes scopes;
    struct scope_sums *sums;
    struct table items; /* item -> int64_t count */
    struct buffer *out;
};

static const struct scope *scope_at(const struct writer *w, uint32_t scope)
{
    return table_key(&w->scopes.list, scope);
}

/* The compiler copies code to several places, of which only one runs at a time. */
struct copy_key {
    struct spot spot;
    uint32_t column, operation;
};

struct copy_sum {
    int64_t count;
    uint64_t last_block;
};

static int64_t add_copy(struct table *copies, const struct origin *origin, uint16_t operation,
                        uint64_t block, int64_t count)
{
    if (!operation)
        return count;
    struct copy_sum *sum =
        table_at(copies, &(struct copy_key){ origin->spot, origin->column, operation });
    if (sum->last_block != block)
        cost_add(&sum->count, &count, 1);
    sum->last_block = block;
    return MAX(sum->count, count);
}

static void add_counts(struct writer *w)
{
    struct table copies;
    table_init(&copies, sizeof(struct copy_key), sizeof(struct copy_sum));
    uint64_t block = 0;
    for (size_t i = 0; i < w->code->instructions.count; i++) {
        const struct code_instruction *insn = &w->code->instructions.items[i];
        const struct origin *origin = &w->scopes.origins[i];
        block += i == 0 || insn[-1].flow > FLOW_CALL || insn[-1].count != insn->count;
        if (origin->spot.scope == CODE_NONE)
            continue;
        uint64_t runs = MAX(insn->count, 0);
        cost_add(&w->sums[origin->spot.scope].total, &(int64_t){ (int64_t)(runs * insn->size) }, 1);
        if (!origin->has_line)
            continue;
        int64_t *count = table_at(&w->items, &(struct item){ origin->spot, .kind = ITEM_COUNT });
        int64_t all =
            add_copy(&copies, origin, insn->operation, block, (int64_t)(runs * origin->copies));
        *count = MAX(*count, all);
    }
    table_free(&copies);
}

/* The scope of the function that starts at an address, or CODE_NONE. */
static uint32_t function_at(const struct writer *w, uint64_t address)
{
    uint32_t i = address ? code_instruction_at(w->code, address) : CODE_NONE;
    uint32_t scope = i == CODE_NONE ? CODE_NONE : w->scopes.origins[i].spot.scope;
    while (scope != CODE_NONE && scope_at(w, scope)->call.scope != CODE_NONE)
        scope = scope_at(w, scope)->call.scope;
    return scope;
}

/* The profile has a library's names as people read them, which is how the linker knows them only if
 * they were never mangled. */
static const char *callee_name(struct writer *w, const struct code_transfer *call, uint32_t scope)
{
    if (scope != CODE_NONE)
        return scope_at(w, scope)->name;
    uint32_t symbol = call->to ? code_symbol_at(w->code, call->to) : CODE_NONE;
    if (symbol != CODE_NONE)
        return profile_string(w->scopes.names, w->code->symbols.items[symbol].name);
    return strpbrk(call->callee, " (:<+?") ? NULL : call->callee;
}

static void add_calls(struct writer *w)
{
    for (size_t i = 0; i < w->code->transfers.count; i++) {
        const struct code_transfer *call = &w->code->transfers.items[i];
        if (!call->callee)
            continue;
        uint32_t scope = function_at(w, call->to);
        if (scope != CODE_NONE)
            cost_add(&w->sums[scope].entries, &call->count, 1);
        if (!call->from)
            continue;
        const char *name = callee_name(w, call, scope);
        const struct origin *site = &w->scopes.origins[code_instruction_at(w->code, call->from)];
        if (name && site->has_line)
            cost_add(table_at(&w->items, &(struct item){ site->spot, name, .kind = ITEM_CALLEE }),
                     &call->count, 1);
    }
}

/* Goes from the inside out, so that each total is whole before it is added to the next. */
static void add_inlined(struct writer *w)
{
    for (uint32_t i = w->scopes.list.count; i-- > 0;) {
        const struct scope *scope = scope_at(w, i);
        if (scope->call.scope == CODE_NONE)
            continue;
        cost_add(&w->sums[scope->call.scope].total, &w->sums[i].total, 1);
        table_append(&w->items, &(struct item){ scope->call, scope->name, ITEM_INLINED, i });
    }
}

static uint64_t rank_of(const struct item *item)
{
    return (uint64_t)item->spot.scope << 32 | (uint32_t)item->spot.line << 16 |
           item->spot.discriminator;
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (rank_of(a) != rank_of(b))
        return rank_of(a) < rank_of(b) ? -1 : 1;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

static void put_name(struct writer *w, const char *name, int64_t count)
{
    text_put_name(w->out, name, " ");
    buffer_printf(w->out, ":%jd", (intmax_t)count);
}

// NOLINTNEXTLINE(misc-no-recursion): scopes nest to a bounded depth
static void put_items(struct writer *w, uint32_t scope, int depth)
{
    for (uint32_t row = w->sums[scope].first_item; row < w->items.count; row++) {
        const struct item *item = table_key(&w->items, row);
        int64_t count = *(const int64_t *)table_value(&w->items, row);
        if (item->spot.scope != scope)
            break;
        if (item->kind == ITEM_CALLEE) {
            text_put(w->out, " ");
            put_name(w, item->name, count);
            continue;
        }
        buffer_printf(w->out, "\n%*s%u", depth, "", item->spot.line);
        if (item->spot.discriminator)
            buffer_printf(w->out, ".%u", item->spot.discriminator);
        text_put(w->out, ": ");
        if (item->kind == ITEM_COUNT) {
            text_put_number(w->out, count);
        } else {
            put_name(w, item->name, w->sums[item->inner].total);
            put_items(w, item->inner, depth + 1);
        }
    }
}

static void put_functions(struct writer *w)
{
    if (w->items.count)
        qsort(w->items.rows, w->items.count, w->items.row_size, compare_items);
    for (uint32_t row = w->items.count; row-- > 0;)
        w->sums[((const struct item *)table_key(&w->items, row))->spot.scope].first_item = row;
    for (uint32_t i = 0; i < w->scopes.list.count; i++) {
        if (scope_at(w, i)->call.scope != CODE_NONE)
            continue;
        put_name(w, scope_at(w, i)->name, w->sums[i].total);
        buffer_printf(w->out, ":%jd", (intmax_t)w->sums[i].entries);
        put_items(w, i, 1);
        text_put(w->out, "\n");
    }
}

int export_llvm_sample(const struct code *code, struct buffer *out, struct error *err)
{
    if (!code->exact)
        return error_set(err, ENODATA,
                         "this format needs exact counts of instructions; record without sampling");
    struct writer w = { .code = code, .scopes = scopes_read(code), .out = out };
    w.sums = xcalloc(w.scopes.list.count, sizeof *w.sums);
    table_init(&w.items, sizeof(struct item), sizeof(int64_t));
    add_counts(&w);
    add_calls(&w);
    add_inlined(&w);
    put_functions(&w);
    bool described = w.scopes.list.count > 0;
    table_free(&w.items);
    free(w.sums);
    scopes_free(&w.scopes);
    return described ? 0
                     : error_set(err, ENODATA,
                                 "%s has no debug information for the functions that ran; build it "
                                 "with -g -fdebug-info-for-profiling, or name a copy that is not "
                                 "stripped with --binary FILE",
                                 code->binary.path);
}
