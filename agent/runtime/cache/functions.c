#include "agent/runtime/cache/functions.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

enum { FIRST_BUCKETS = 1 << 10, PLT_STUB_BYTES = 16, SHORT_STUB_BYTES = 8, REACH = 1 << 30 };

KEPT struct functions functions;

static KEPT struct {
    struct map functions, sites;
    struct span *spans; /* by function */
    uint32_t *buckets;
    uint32_t bucket_mask, label_count;
} made;

void functions_open(void)
{
    const struct arena_layout *l = &process.layout;
    functions.by_number = heap_reserve(l->max_functions * sizeof(struct function *));
    functions.labels = heap_reserve(l->max_labels * sizeof(struct label));
    functions.stale = heap_alloc(STALE_RING * sizeof *functions.stale);
    functions.count = 1;
    functions.salts = 0;
    made = (__typeof__(made)){
        .spans = heap_reserve(l->max_functions * sizeof(struct span)),
        .buckets = heap_reserve(l->max_labels * sizeof *made.buckets),
        .bucket_mask = FIRST_BUCKETS - 1,
        .label_count = 1,
    };
}

bool functions_are_low(void)
{
    const struct arena_layout *l = &process.layout;
    return made.label_count > l->max_labels - UNIT_MAX_EDGES ||
           functions.count > l->max_functions - l->max_functions / 16;
}

static uint64_t key_of(uint64_t app_pc, enum variant variant)
{
    return app_pc << 2 | variant;
}

/* Nearby addresses have nearby buckets. A bucket holds the number of its newest label, and above
 * that a bit for each of its labels' hashes, which saves most fruitless searches. */
static uint32_t *bucket_of(uint64_t app_pc)
{
    return &made.buckets[(hash_word(app_pc >> 8) + (app_pc >> 3)) & made.bucket_mask];
}

static uint32_t bucket_bit(uint64_t app_pc)
{
    return 1u << (LABEL_BITS + hash_word(app_pc) % (32 - LABEL_BITS));
}

/* The newest, which may belong to a function that is dead. */
static struct label *find(uint64_t app_pc, enum variant variant)
{
    uint32_t bucket = *bucket_of(app_pc);
    for (uint32_t number = bucket & bucket_bit(app_pc) ? bucket % MAX_LABELS : 0; number;) {
        struct label *label = &functions.labels[number];
        if (label->app_pc == app_pc && label->function->variant == variant)
            return label;
        number = label->next_in_bucket;
    }
    return NULL;
}

static void file_label(uint32_t number)
{
    struct label *label = &functions.labels[number];
    uint32_t *bucket = bucket_of(label->app_pc);
    label->next_in_bucket = *bucket % MAX_LABELS;
    *bucket = (*bucket - label->next_in_bucket + number) | bucket_bit(label->app_pc);
}

void function_cover(const struct function *function, struct span more)
{
    struct span *span = &made.spans[function->number];
    span->start = more.start < span->start ? more.start : span->start;
    span->end = more.end > span->end ? more.end : span->end;
}

static struct label *add_label(struct function *function, uint64_t app_pc)
{
    uint32_t number = made.label_count++;
    struct label *label = &functions.labels[number];
    *label = (struct label){ app_pc, function, .next_in_function = function->first_label };
    function->first_label = number;
    function_cover(function, (struct span){ app_pc, app_pc + 1 });
    heap_touch(sizeof *label + sizeof *made.buckets + DOOR_BYTES);
    if (number <= made.bucket_mask || 4 * (made.bucket_mask + 1) > process.layout.max_labels) {
        file_label(number);
        return label;
    }
    made.bucket_mask = 4 * made.bucket_mask + 3;
    memset(made.buckets, 0, (made.bucket_mask + 1ul) * sizeof *made.buckets);
    for (uint32_t each = 1; each <= number; each++)
        file_label(each);
    return label;
}

struct label *label_find(const struct function *function, uint64_t app_pc)
{
    struct label *label = find(app_pc, function->variant);
    return label && label->function == function ? label : NULL;
}

struct label *label_at(struct function *function, uint64_t app_pc)
{
    return label_find(function, app_pc) ?: add_label(function, app_pc);
}

void function_announce(struct function *function)
{
    function->version++;
    if (function->linked_by == LINKED_BY_NOBODY)
        return;
    functions.stale[functions.stale_count % STALE_RING] = function->number;
    functions.stale_count++;
    if (function->linked_by >= process.header->contents.areas) /* several, or the parent's */
        process_call_attention();
    else
        process.areas[function->linked_by]->attention = ATTENTION;
}

static void retire(struct function *function)
{
    function->state = FUNCTION_DEAD;
    for (struct unit *unit = function->units; unit; unit = unit->older)
        unit_retire(unit);
    function_announce(function);
}

bool function_suspend(const struct thread_area *area, struct function *function)
{
    if (function->state != FUNCTION_LIVE)
        return false;
    bool others =
        area && function->linked_by != LINKED_BY_NOBODY && function->linked_by != area->number;
    function->state = FUNCTION_SUSPENDED;
    function_announce(function);
    function->linked_by = LINKED_BY_NOBODY;
    return others;
}

bool functions_suspend(const struct thread_area *area, struct span range)
{
    bool others = false;
    for (uint32_t number = 1; range.start < range.end && number < functions.count; number++)
        if (made.spans[number].start < range.end && made.spans[number].end > range.start)
            others |= function_suspend(area, functions.by_number[number]);
    return others;
}

void function_settle_overlap(struct thread_area *area, struct function *function)
{
    process_lock(area);
    const struct label *entry = find(function->app_pc, function->variant);
    struct function *other = entry ? entry->function : function;
    if (other != function && function->size && other->size && function->state != FUNCTION_DEAD &&
        other->state != FUNCTION_DEAD) {
        retire(other);
        retire(function);
    }
    process_unlock();
}

bool functions_discard(const struct thread_area *area, struct span range)
{
    functions.epoch++;
    return functions_suspend(area, range);
}

/* Keeps the units that are still right. New code where there were no bounds is another function. */
static void revive(struct function *function, const struct region *now)
{
    bool changed = false;
    for (struct unit *unit = function->units; unit; unit = unit->older) {
        enum unit_verdict verdict = unit->retired ? UNIT_SAME : unit_compare(unit);
        if (verdict != UNIT_SAME)
            unit_retire(unit);
        changed |= verdict == UNIT_CHANGED;
    }
    if (!region_is_like(now, function->region) || (changed && !function->size)) {
        retire(function);
        return;
    }
    function->doubted |= changed && now->named;
    function->state = FUNCTION_LIVE;
    function->version++;
}

struct bounds {
    uint64_t start, size;
    arena_place place;
    uint16_t kind, actions;
};

/* Where each stub is a function, one that is not yet bound jumps to its own second half. */
static struct bounds bounds_in_file(const struct region *region, uint64_t app_pc)
{
    const struct arena_extent *extent = region_extent(region, app_pc);
    if (extent && extent->kind == CODE_FRAGMENT)
        extent = region_extent(region, region->bias + extent->start + extent->owner) ?: extent;
    if (!extent)
        return (struct bounds){ app_pc, 0, region_place(region, app_pc), CODE_FUNCTION, 0 };
    uint64_t start = region->bias + extent->start, size = extent->size ?: 1;
    if (extent->kind == CODE_PLT && !process.config.skip_plt) {
        size = app_pc % PLT_STUB_BYTES == SHORT_STUB_BYTES ? SHORT_STUB_BYTES : PLT_STUB_BYTES;
        start = app_pc & -size;
    }
    return (struct bounds){ start, size, region_place(region, start), extent->kind,
                            extent->actions };
}

/* A label that was never run, or whose code has been overwritten, is anyone's. */
static bool is_taken(const struct function *asker, uint64_t app_pc)
{
    const struct label *label = find(app_pc, asker->variant);
    if (!label || label->function == asker || label->function->state == FUNCTION_DEAD)
        return false;
    return label_is_translated(label) && unit_compare(label->unit) == UNIT_SAME;
}

bool function_holds(const struct function *function, uint64_t app_pc)
{
    if (app_pc - function->app_pc < function->size)
        return true;
    const struct region *region = regions_find(app_pc);
    if (!region || !region_is_like(region, function->region) ||
        app_pc - function->app_pc + REACH > 2ul * REACH)
        return false;
    struct bounds bounds = bounds_in_file(region, app_pc);
    if (function->size)
        return bounds.size && bounds.start == function->app_pc;
    return !bounds.size && !is_taken(function, app_pc);
}

static struct function *function_in(const struct region *region, struct bounds bounds,
                                    enum variant variant)
{
    void **entry = map_at(&made.functions, key_of(bounds.start, variant));
    struct function *old = *entry;
    if (old && old->state == FUNCTION_SUSPENDED)
        revive(old, region);
    if (old && old->state == FUNCTION_LIVE && old->place == bounds.place &&
        old->size == bounds.size) {
        old->doubted = false;
        return old;
    }
    if (old && old->state != FUNCTION_DEAD)
        retire(old);

    struct function *function = *entry = heap_alloc(sizeof *function);
    *function = (struct function){
        .app_pc = bounds.start,
        .place = bounds.place,
        .region = region,
        .size = bounds.size,
        .number = functions.count,
        .version = 1,
        .linked_by = LINKED_BY_NOBODY,
        .variant = variant,
        .kind = bounds.kind,
        .actions = bounds.actions,
    };
    made.spans[function->number] = (struct span){ bounds.start, bounds.start + 1 };
    functions.by_number[function->number] = function;
    functions.count++;
    return function;
}

static struct label *find_live(const struct region *region, uint64_t app_pc, enum variant variant,
                               bool called)
{
    struct label *label = find(app_pc, variant);
    struct function *function = label ? label->function : NULL;
    if (function && function->state == FUNCTION_SUSPENDED)
        revive(function, region);
    if (!function || function->state != FUNCTION_LIVE || function->doubted)
        return NULL;
    if (function->size && !function_holds(function, app_pc)) /* it only follows its last block */
        return NULL;
    return called && !function->size && function->app_pc != app_pc ? NULL : label;
}

/* The agent is asked without the lock, so the region is looked for again. */
static const struct region *bounds_of(struct thread_area *area, const struct region *region,
                                      uint64_t app_pc, struct bounds *bounds)
{
    const struct function_reply *reply = &area->function;
    *bounds = bounds_in_file(region, app_pc);
    if (!region->named)
        return region;
    uint32_t object = region->object;
    process_unlock();
    if (agent_ask(area, ASK_FUNCTION, app_pc, object) && app_pc - reply->start < reply->size &&
        reply->size < REACH)
        *bounds = (struct bounds){ reply->start, reply->size, reply->place, CODE_FUNCTION,
                                   reply->actions };
    return regions_lock_at(area, app_pc);
}

static struct function *owner_of(const struct region *region, struct bounds bounds,
                                 struct label_query query)
{
    struct function *from = query.from;
    bool adopts = !bounds.size && from && !from->size && from->state == FUNCTION_LIVE &&
                  from->variant == query.variant && function_holds(from, query.app_pc);
    return adopts ? from : function_in(region, bounds, query.variant);
}

static struct label *resolve(struct thread_area *area, struct label_query query)
{
    struct bounds bounds;
    const struct region *region = regions_lock_at(area, query.app_pc);
    if (!region)
        return NULL;
    if (query.from && query.from->state == FUNCTION_SUSPENDED &&
        region_is_like(region, query.from->region))
        revive(query.from, region);
    struct label *label = find_live(region, query.app_pc, query.variant, query.called);
    if (!label && !(region = bounds_of(area, region, query.app_pc, &bounds)))
        return NULL;
    if (!label && !units_are_exhausted()) {
        struct label *earlier = find(query.app_pc, query.variant);
        struct function *function = owner_of(region, bounds, query);
        if (earlier && earlier->function->doubted && earlier->function->state != FUNCTION_DEAD)
            retire(earlier->function);
        label = label_at(function, query.app_pc);
    }
    process_unlock();
    return label;
}

struct label *label_resolve(struct thread_area *area, struct label_query query)
{
    uint32_t *recent = &area->recent_labels[hash_word(query.app_pc) % RECENT_ENTRIES];
    struct label *label = &functions.labels[*recent];
    const struct function *function = label->function;
    if (*recent && label->app_pc == query.app_pc && function->variant == query.variant &&
        function->state == FUNCTION_LIVE && !function->doubted &&
        (function->size || !query.called || function->app_pc == query.app_pc))
        return label;
    label = resolve(area, query);
    *recent = label ? label_number(label) : 0;
    return label;
}

struct site *site_at(struct site wanted)
{
    struct function *function = wanted.function;
    /* A branch can leave by its target, and by running off the function's end. */
    bool runs_off = wanted.target == wanted.app_pc + wanted.length;
    void **entry = map_at(&made.sites, key_of(2 * wanted.app_pc + runs_off, function->variant));
    struct site *site = *entry;
    if (site && site->function == function && site->target == wanted.target &&
        site->kind == wanted.kind && site->length == wanted.length) {
        site->after_sp_load |= wanted.after_sp_load;
        return site;
    }

    uint32_t count = function->site_count;
    if (count == MAX_SITES)
        return NULL;
    if ((count & (count - 1)) == 0)
        function->sites = memcpy(heap_alloc((count ? 2 * count : 1) * sizeof site), function->sites,
                                 count * sizeof site);
    site = *entry = memcpy(heap_alloc(sizeof wanted), &wanted, sizeof wanted);
    site->slot = function->site_count++;
    return function->sites[site->slot] = site;
}
