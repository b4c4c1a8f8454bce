/* lookup.c - from an extent or an address to its name, and from a name or a glob back. */
#include "agent/symbols/reader/binary.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/reader/display.h"
#include "common/hash.h"

enum { MAX_NESTED_VARIABLES = 64 };

void answer_name(struct binary *b, struct wire_item key, struct buffer *value)
{
    const uint32_t *extent = wire_take_bytes(&key, 1, sizeof *extent);
    list_extents(b);
    const char *name = extent && *extent < b->names.count ? b->names.items[*extent] : NULL;
    symbol_display(name ?: "", b->image.keep_mangled, value);
}

static bool matches(const struct binary *b, const char *glob, const char *symbol,
                    struct buffer *scratch)
{
    scratch->size = 0;
    symbol_display(symbol, b->image.keep_mangled, scratch);
    return fnmatch(glob, scratch->data, 0) == 0;
}

/* A linker that folds equal functions leaves all their symbols at one address. A label there, such
 * as a section's start, is not a name of the function. */
static void match_functions(const struct binary *b, const char *glob, const char *object,
                            bool *matched)
{
    struct buffer text = { 0 };
    const struct candidate *c = b->functions.list.items, *end = c + b->functions.list.count;
    for (size_t i = 0; i < b->extents.count; i++) {
        uint64_t start = b->extents.items[i].start;
        const char *name = b->names.items[i];
        if (name) {
            matched[i] = matches(b, glob, name, &text);
        } else {
            text.size = 0;
            buffer_printf(&text, WIRE_OFFSET_NAME, object, start);
            matched[i] = fnmatch(glob, text.data, 0) == 0;
        }
        for (; c < end && c->start <= start; c++)
            if (!matched[i] && c->start == start && c->name && c->name != name &&
                c->rank < RANK_FRAME && c->kind == EXTENT_FUNCTION)
                matched[i] = matches(b, glob, c->name, &text);
    }
    buffer_free(&text);
}

void answer_match(struct binary *b, struct wire_item key, struct buffer *value)
{
    const char *glob = wire_take_text(&key) ?: "", *object = wire_take_text(&key) ?: "";
    list_extents(b);
    bool *matched = xcalloc(b->extents.count, sizeof *matched);
    match_functions(b, glob, object, matched);
    for (uint32_t i = 0; i < b->extents.count; i++)
        if (matched[b->owners.items[i]] && b->extents.items[i].kind != EXTENT_PLT)
            buffer_append(value, &i, sizeof i);
    free(matched);
}

static void list_variables(struct binary *b)
{
    if (b->variables.list.items)
        return;
    vector_reserve(&b->variables.list, 1);
    variables_from_symbols(b, &b->variables);
    addresses_sort(b->variables.list.items, b->variables.list.count, sizeof(struct candidate));
}

struct named {
    const struct candidate *best;
    uint64_t kind;
};

/* The row for a name, which is added if it is missing. A version is no part of a name. */
static struct named *find_named(struct binary *b, const char *name)
{
    size_t length = strcspn(name, "@");
    for (uint64_t hash = hash_text(name, length);; hash++) {
        struct named *row = table_at(&b->by_name, &hash);
        if (!row->best ||
            (strcspn(row->best->name, "@") == length && memcmp(row->best->name, name, length) == 0))
            return row;
    }
}

static void index_names(struct binary *b, const struct candidates *all, bool are_functions)
{
    for (const struct candidate *c = all->list.items; c < all->list.items + all->list.count; c++) {
        if (!c->name || c->rank == RANK_PLT)
            continue;
        struct named *row = find_named(b, c->name);
        if (!row->best || c->rank < row->best->rank)
            *row = (struct named){ c, are_functions ? SYMBOL_FUNCTION : c->kind };
    }
}

void answer_symbol(struct binary *b, struct wire_item key, struct buffer *value)
{
    if (!b->by_name.key_size) {
        list_extents(b);
        list_variables(b);
        table_init(&b->by_name, sizeof(uint64_t), sizeof(struct named));
        index_names(b, &b->functions, true);
        index_names(b, &b->variables, false);
    }
    const struct named *row = find_named(b, wire_take_text(&key) ?: "");
    if (row->best)
        buffer_append(value, &(struct symbol){ row->best->start, row->best->size, row->kind },
                      sizeof(struct symbol));
}

/* One symbol may lie inside another. The one that starts last is taken. */
void answer_variable(struct binary *b, struct wire_item key, struct buffer *value)
{
    const uint64_t *address = wire_take_bytes(&key, 1, sizeof *address);
    if (!address)
        return;
    list_variables(b);
    const struct candidate *all = b->variables.list.items, *best = NULL;
    size_t below = addresses_below(all, b->variables.list.count, sizeof *all, *address + 1);
    for (size_t passed = 0; below && passed < MAX_NESTED_VARIABLES; passed++) {
        const struct candidate *c = &all[--below];
        if (c->kind == SYMBOL_DATA && *address - c->start < c->size &&
            (!best || (c->start == best->start && candidate_is_better(c, best))))
            best = c;
    }
    if (!best)
        return;
    buffer_append(value, &best->start, sizeof best->start);
    symbol_display(best->name, b->image.keep_mangled, value);
}
