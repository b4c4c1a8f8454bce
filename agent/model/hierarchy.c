#include "agent/model/hierarchy.h"

#include "agent/model/line_use.h"

enum { STREAMS = 8, STREAM_PAGE_BITS = 12, PREFETCH_DISTANCE = 5 };

/* With write-back, a tag of the last level is the line's number plus one, above these bits. */
enum { TAG_WRITTEN = 1, TAG_PREFETCHED = 2, TAG_SHIFT = 2 };

struct stream {
    uint64_t line;
    int64_t direction; /* of the last step, if that was to a neighbour: 1 or -1; else 0 */
};

struct hierarchy {
    bool write_back, prefetch, use, leaves_misses;
    struct used_cache levels[CACHE_LEVELS];
    struct stream streams[STREAMS];
};

size_t hierarchy_bytes(const struct hierarchy_options *options)
{
    size_t bytes = sizeof(struct hierarchy);
    for (const struct cache_geometry *g = options->caches; g < options->caches + CACHE_LEVELS; g++)
        bytes += cache_bytes(g) + (options->use ? line_use_bytes(g) : 0);
    return bytes;
}

struct hierarchy *hierarchy_init(const struct hierarchy_options *options, void *zeroed_memory)
{
    struct hierarchy *h = zeroed_memory;
    char *room = (char *)(h + 1);
    h->use = options->use;
    h->leaves_misses = options->leaves_misses;
    h->write_back = options->write_back && !h->use;
    h->prefetch = options->prefetch && !h->use;
    for (int level = 0; level < CACHE_LEVELS; level++) {
        const struct cache_geometry *geometry = &options->caches[level];
        cache_init(&h->levels[level].cache, geometry, room);
        room += cache_bytes(geometry);
        if (!h->use)
            continue;
        line_use_init(&h->levels[level], geometry,
                      level == CACHE_LL ? EVENT_AC_COST2 : EVENT_AC_COST1, room);
        room += line_use_bytes(geometry);
    }
    return h;
}

static enum reach further(enum reach a, enum reach b)
{
    return a > b ? a : b;
}

/* As in cache.c, but a tag keeps its mark of having been written. */
static enum reach touch_marked(const struct cache *cache, uint64_t line, unsigned marks)
{
    uint64_t *tags = cache->tags + (line & cache->set_mask) * cache->ways;
    uint64_t wanted = (line + 1) << TAG_SHIFT | marks, moving = wanted;
    for (unsigned way = 0; moving && way < cache->ways; way++) {
        uint64_t displaced = tags[way];
        tags[way] = moving;
        if ((displaced | TAG_WRITTEN) == (wanted | TAG_WRITTEN)) {
            tags[0] |= displaced;
            return REACH_LAST_LEVEL;
        }
        moving = displaced;
    }
    return moving & TAG_WRITTEN ? REACH_WRITE_BACK : REACH_MEMORY;
}

static enum reach touch_last_level(struct hierarchy *h, uint64_t address, unsigned size, bool write)
{
    struct cache *cache = &h->levels[CACHE_LL].cache;
    if (!h->write_back)
        return cache_misses(cache, address, size) ? REACH_MEMORY : REACH_LAST_LEVEL;
    enum reach reach = REACH_LAST_LEVEL;
    uint64_t line = address >> cache->line_bits, last = (address + size - 1) >> cache->line_bits;
    for (; line <= last; line++)
        reach = further(reach, touch_marked(cache, line, write ? TAG_WRITTEN : 0));
    return reach;
}

/* The third line in a row, up or down, sets it going. With write-back as well, Callgrind files the
 * line that it fetches under another kind of tag: it takes up a way but is never found, and it
 * counts as written if its number is odd. The counts are to equal Callgrind's, so the same happens
 * here. */
static void prefetch(struct hierarchy *h, uint64_t address)
{
    struct cache *cache = &h->levels[CACHE_LL].cache;
    struct stream *stream = &h->streams[(address >> STREAM_PAGE_BITS) % STREAMS];
    int64_t step = (int64_t)((address >> cache->line_bits) - stream->line);
    if (step == 0)
        return;
    stream->line += step;
    if (step != stream->direction) {
        stream->direction = !stream->direction && (step == 1 || step == -1) ? step : 0;
        return;
    }
    uint64_t ahead = stream->line + PREFETCH_DISTANCE * step;
    if (h->write_back)
        touch_marked(cache, ahead, TAG_PREFETCHED | (ahead & TAG_WRITTEN));
    else
        cache_misses(cache, ahead << cache->line_bits, 1);
}

enum reach hierarchy_pass_on(struct hierarchy *h, uint64_t address, unsigned size, bool write)
{
    if (h->prefetch)
        prefetch(h, address);
    return touch_last_level(h, address, size, write);
}

/* The first level writes through, so with write-back every write is seen below it. */
static enum reach touch_levels(struct hierarchy *h, struct cache *first, uint64_t address,
                               unsigned size, bool write)
{
    bool missed = cache_misses(first, address, size);
    if (!missed && !(write && h->write_back))
        return REACH_FIRST_LEVEL;
    enum reach reach = hierarchy_pass_on(h, address, size, write);
    return missed ? reach : REACH_FIRST_LEVEL;
}

/* Here only the lines that missed are looked for in the last level, and not the whole access. */
static enum reach use_levels(struct hierarchy *h, struct used_cache *first, uint64_t address,
                             unsigned size, unsigned count, int64_t *row)
{
    struct used_cache *last_level = &h->levels[CACHE_LL];
    enum reach reach = REACH_FIRST_LEVEL;
    unsigned bits = first->cache.line_bits;
    uint64_t end = address + size - 1;
    for (uint64_t line = address >> bits; line <= end >> bits; address = ++line << bits) {
        bool missed;
        struct line_use *use = line_use_touch(first, line, row, &missed);
        line_use_note(use, line_use_mask(bits, address, line == end >> bits ? end : UINT64_MAX),
                      count);
        if (!missed)
            continue;
        use->below =
            line_use_touch(last_level, line << bits >> last_level->cache.line_bits, row, &missed);
        reach = further(reach, missed ? REACH_MEMORY : REACH_LAST_LEVEL);
    }
    return reach;
}

/* kind is EVENT_IR, EVENT_DR or EVENT_DW; the misses of each level come in the same order. */
static enum reach refer(struct hierarchy *h, uint64_t address, unsigned size, unsigned count,
                        int64_t *row, enum event kind)
{
    struct used_cache *first = &h->levels[kind == EVENT_IR ? CACHE_I1 : CACHE_D1];
    enum reach reach = h->use ? use_levels(h, first, address, size, count, row)
                              : touch_levels(h, &first->cache, address, size, kind == EVENT_DW);
    if (h->leaves_misses)
        return reach;
    if (reach >= REACH_LAST_LEVEL)
        row[EVENT_I1MR + kind]++;
    if (reach >= REACH_MEMORY)
        row[EVENT_ILMR + kind]++;
    if (reach >= REACH_WRITE_BACK)
        row[EVENT_ILDMR + kind]++;
    return reach;
}

enum reach hierarchy_fetch(struct hierarchy *h, uint64_t address, unsigned size, unsigned count,
                           int64_t *row)
{
    return refer(h, address, size, count, row, EVENT_IR);
}

enum reach hierarchy_read(struct hierarchy *h, uint64_t address, unsigned size, int64_t *row)
{
    return refer(h, address, size, 1, row, EVENT_DR);
}

enum reach hierarchy_write(struct hierarchy *h, uint64_t address, unsigned size, int64_t *row)
{
    return refer(h, address, size, 1, row, EVENT_DW);
}

void hierarchy_note_use(struct hierarchy *h, enum cache_level level, uint64_t address,
                        uint32_t touched, uint64_t accesses)
{
    struct used_cache *c = &h->levels[level];
    size_t set = (address >> c->cache.line_bits & c->cache.set_mask) * c->cache.ways;
    line_use_note(&c->records[set + c->owners[set]], touched, accesses);
}

void hierarchy_flush(struct hierarchy *h)
{
    for (int level = 0; h->use && level < CACHE_LEVELS; level++)
        line_use_flush(&h->levels[level]);
}
