/* tally_contention.c - names for the locks and the cache lines that threads contended for. */
#include <inttypes.h>
#include <string.h>

#include "agent/abi/ledger.h"
#include "agent/tracer/tally.h"
#include "schema/analysis/names.h"

struct naming {
    struct namer *namer;
    struct symbols *symbols;
    struct profile *p;
};

static const char *keep(struct profile *p, char *text)
{
    const char *kept = profile_string(p, text);
    free(text);
    return kept;
}

static bool is_library(const char *path)
{
    return strstr(path, "/include/c++/") || strstr(path, "/usr/include/") ||
           strncmp(path, "/rustc/", strlen("/rustc/")) == 0;
}

/* Locks and atomics are inlined from a library's headers. The line that tells is the program's. */
static struct profile_position locate(const struct naming *n, struct place site)
{
    struct profile_position at = namer_position(n->namer, site);
    while (at.inlined && is_library(n->p->files.items[at.file].path)) {
        const struct profile_inline *call = table_key(&n->p->inlines, at.inlined);
        at = (struct profile_position){ at.address, at.function, call->file, call->line,
                                        call->parent };
    }
    return at;
}

static const char *describe_site(const struct naming *n, struct place site)
{
    struct profile_position at = locate(n, site);
    const char *function = n->p->functions.items[at.function].name;
    return at.line ? keep(n->p, xasprintf("%s (%s:%u)", function,
                                          name_base(n->p->files.items[at.file].path), at.line))
                   : function;
}

static const char *describe_address(const struct naming *n, const struct tally_side *side,
                                    uint64_t address)
{
    if (side->kind == DATUM_UNKNOWN)
        return address ? keep(n->p, xasprintf("%#" PRIx64, address)) : "(others)";
    const char *object = name_base(symbols_object(n->symbols, side->place.object)->path);
    return keep(n->p, xasprintf("%s+%#" PRIx64, object, address));
}

static const char *describe_datum(const struct naming *n, const struct tally_side *side,
                                  uint64_t *offset)
{
    *offset = side->offset;
    if (side->kind == DATUM_IN_BLOCK && side->caller.address)
        return keep(n->p, xasprintf("block from %s in %s", describe_site(n, side->place),
                                    describe_site(n, side->caller)));
    if (side->kind == DATUM_IN_BLOCK)
        return keep(n->p, xasprintf("block from %s", describe_site(n, side->place)));
    const char *variable =
        side->kind == DATUM_STATIC
            ? symbols_variable(n->symbols, symbols_object(n->symbols, side->place.object),
                               side->place.address, offset)
            : NULL;
    return variable ?: describe_address(n, side, side->place.address);
}

static struct contention_side name_side(const struct naming *n, const struct tally_side *side)
{
    uint64_t offset;
    struct contention_side named = { describe_datum(n, side, &offset), 0, "", "", 0 };
    named.offset = (int64_t)offset;
    if (side->site.address) {
        struct profile_position at = locate(n, side->site);
        named.function = n->p->functions.items[at.function].name;
        named.file = at.file ? n->p->files.items[at.file].path : "";
        named.line = at.line;
    }
    return named;
}

/* All the blocks from one site count as one lock, or one line. */
static const char *identify(const struct naming *n, const struct tally_contention *c,
                            const struct contention *named)
{
    const struct tally_side *side = &c->sides[0];
    const char *first = named->sides[0].variable, *second = named->sides[1].variable;
    if (c->kind == CONTENDED_LOCK)
        return keep(n->p, xasprintf("%s+%" PRId64, first, named->sides[0].offset));
    if (side->kind != DATUM_IN_BLOCK)
        return describe_address(n, side, side->place.address & -(uint64_t)SHARED_LINE_BYTES);
    return c->sides[1].kind != DATUM_IN_BLOCK || strcmp(first, second) < 0 ? first : second;
}

void tally_name_contention(const struct table *rows, struct namer *namer, struct symbols *symbols,
                           struct profile *p)
{
    const struct naming n = { namer, symbols, p };
    for (uint32_t row = 0; row < rows->count; row++) {
        const struct tally_contention *c = table_key(rows, row);
        struct contention named = { c->kind,
                                    NULL,
                                    { name_side(&n, &c->sides[0]), name_side(&n, &c->sides[1]) } };
        named.identity = identify(&n, c, &named);
        cost_add(contention_at(p, named), table_value(rows, row), CONTENTION_COUNTS);
    }
}
