#include "agent/model/line_use.h"

static size_t lines_in(const struct cache_geometry *geometry)
{
    return geometry->size / geometry->line_size;
}

size_t line_use_bytes(const struct cache_geometry *geometry)
{
    size_t owners = (lines_in(geometry) + 1) / 2 * sizeof(uint64_t);
    return lines_in(geometry) * sizeof(struct line_use) + owners;
}

void line_use_init(struct used_cache *c, const struct cache_geometry *geometry, enum event charged,
                   void *zeroed_memory)
{
    c->records = zeroed_memory;
    c->owners = (uint32_t *)(c->records + lines_in(geometry));
    c->charged = charged;
}

/* The compiler's own may call a library. */
static unsigned count_bits(uint32_t bits)
{
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

/* The last level sees no accesses of its own, and learns of them as the lines above it leave. */
static void charge(const struct used_cache *c, struct line_use *use)
{
    if (use->loader && use->accesses) {
        use->loader[c->charged] += use->accesses > 1000 ? 0 : 1000 / (uint32_t)use->accesses;
        use->loader[c->charged + 1] += (int64_t)count_bits(~use->touched)
                                       << (c->cache.line_bits - 5);
        if (use->below) {
            use->below->accesses += use->accesses;
            use->below->touched |= use->touched;
        }
    }
    use->loader = NULL;
}

/* As in cache.c, one pass both searches and reorders. A free way brings a record of its own. */
struct line_use *line_use_touch(struct used_cache *c, uint64_t line, int64_t *loader, bool *missed)
{
    size_t set = (line & c->cache.set_mask) * c->cache.ways;
    uint64_t *tags = c->cache.tags + set, wanted = line + 1, tag = wanted;
    uint32_t *owners = c->owners + set, owner = 0, way = 0;
    do {
        uint64_t displaced = tags[way];
        uint32_t its_owner = displaced ? owners[way] : way;
        tags[way] = tag;
        owners[way] = owner;
        tag = displaced;
        owner = its_owner;
    } while (tag && tag != wanted && ++way < c->cache.ways);
    owners[0] = owner;

    struct line_use *use = &c->records[set + owner];
    *missed = tag != wanted;
    if (*missed) {
        charge(c, use);
        use->accesses = use->touched = 0;
        use->loader = loader;
    }
    return use;
}

void line_use_flush(struct used_cache *c)
{
    for (size_t set = 0; set <= c->cache.set_mask; set++) {
        size_t first = set * c->cache.ways;
        for (size_t i = first; i < first + c->cache.ways && c->cache.tags[i]; i++)
            charge(c, &c->records[i]);
    }
}
