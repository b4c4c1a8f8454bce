/* space.c - looks a mapping up when code first runs in it. */
#include "agent/tracer/step/space.h"

#include <sys/mman.h>

#include "agent/symbols/runtimes.h"
#include "agent/tracer/step/stack.h"

enum { MAX_FUNCTION_REACH = 1 << 30 };

void space_init(struct space *s, struct symbols *symbols, const struct options *options)
{
    *s = (struct space){ .symbols = symbols, .options = options };
    table_init(&s->owners, sizeof(uint64_t), sizeof(uint64_t));
}

void space_inherit(struct space *s, const struct space *parent)
{
    for (uint32_t row = 0; row < parent->owners.count; row++)
        *(uint64_t *)table_at(&s->owners, table_key(&parent->owners, row)) =
            *(const uint64_t *)table_value(&parent->owners, row);
}

static const struct space_region *add_region(struct space *s, pid_t tid, uint64_t app_pc)
{
    struct maps maps = { 0 };
    const struct mapping nowhere = { .start = app_pc, .end = app_pc + 1, .path = "" };
    const struct mapping *mapping =
        maps_read(tid, &maps, NULL) == 0 ? maps_find(&maps, app_pc) : NULL;
    if (!mapping)
        mapping = &nowhere;
    struct space_region region = { .start = mapping->start, .end = mapping->end };
    region.object = symbols_open(s->symbols, tid, mapping, &region.bias);
    region.executable = mapping->protection & PROT_EXEC;
    region.named = region.object->generated && symbols_knows_bounds(s->symbols, tid, region.object);
    maps_free(&maps);
    if (s->options->rules.count && region.object->extent_count) {
        region.actions = xcalloc(region.object->extent_count, 1);
        symbols_match(s->symbols, region.object, s->options, region.actions);
    }
    vector_push(&s->regions, region);
    return &s->regions.items[s->regions.count - 1];
}

static const struct space_region *find_region(struct space *s, pid_t tid, uint64_t app_pc)
{
    for (size_t i = 0; i < s->regions.count; i++)
        if (app_pc >= s->regions.items[i].start && app_pc < s->regions.items[i].end)
            return &s->regions.items[i];
    return add_region(s, tid, app_pc);
}

static void find_in_file(const struct space_region *region, struct location *at)
{
    const struct object *object = region->object;
    uint64_t start = object_function_start(object, at->place.address);
    const struct extent *extent = object_find_extent(object, start);
    if (!extent)
        return;
    at->function = (struct stepped_function){
        .entry = { object->number, extent->start },
        .app_pc = extent->start + region->bias,
        .kind = extent->kind,
        .bounded = true,
        .actions = region->actions ? region->actions[extent - object->extents] : 0,
    };
}

static void find_generated(struct space *s, pid_t tid, const struct object *generated,
                           const struct user_regs_struct *regs, struct location *at)
{
    if (at->app_pc - s->named.app_pc >= s->named_size) {
        struct generated_function found;
        if (!symbols_generated_at(s->symbols, tid, generated, at->app_pc,
                                  (struct entry_hint){ regs->rdi, regs->rbp }, &found))
            return;
        s->named = (struct stepped_function){ .entry = found.place,
                                              .app_pc = found.start,
                                              .bounded = true };
        s->named_size = found.size;
    }
    at->function = s->named;
    at->place = s->named.entry;
    at->place.address += at->app_pc - s->named.app_pc;
}

struct location space_locate(struct space *s, pid_t tid, const struct user_regs_struct *regs,
                             uint64_t app_pc)
{
    const struct space_region *region = find_region(s, tid, app_pc);
    struct place place = { region->object->number, app_pc - region->bias };
    struct location at = {
        app_pc, place, region->executable, { .entry = place, .app_pc = app_pc }
    };
    if (region->named) {
        find_generated(s, tid, region->object, regs, &at);
    } else {
        s->named_size = 0; /* its code may be replaced from here */
        find_in_file(region, &at);
    }
    return at;
}

void space_assign(struct space *s, struct location *at, const struct stepped_function *from,
                  enum approach approach)
{
    if (at->function.bounded)
        return;
    uint32_t row = approach == APPROACH_CALL ? TABLE_NONE : table_find(&s->owners, &at->app_pc);
    uint64_t owner = row == TABLE_NONE ? 0 : *(const uint64_t *)table_value(&s->owners, row);
    bool adopts = approach != APPROACH_CALL && from && !from->bounded &&
                  from->entry.object == at->place.object &&
                  is_closer_than(MAX_FUNCTION_REACH, from->app_pc, at->app_pc);
    if (!owner)
        owner = adopts ? from->app_pc : at->app_pc;
    if (approach != APPROACH_IN_SEQUENCE || !adopts)
        *(uint64_t *)table_at(&s->owners, &at->app_pc) = owner;
    at->function.entry.address += owner - at->app_pc;
    at->function.app_pc = owner;
}

void space_forget(struct space *s, uint64_t start, uint64_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < s->regions.count; i++) {
        const struct space_region *region = &s->regions.items[i];
        if (region->end > start && (region->start < start || region->start - start < size))
            free(region->actions);
        else
            s->regions.items[kept++] = *region;
    }
    s->regions.count = kept;
}

void space_unmap(struct space *s, uint64_t start, uint64_t size)
{
    space_forget(s, start, size);
    for (uint32_t row = 0; row < s->owners.count; row++)
        if (*(const uint64_t *)table_key(&s->owners, row) - start < size)
            *(uint64_t *)table_value(&s->owners, row) = 0;
}

void space_clear(struct space *s)
{
    space_forget(s, 0, UINT64_MAX);
    vector_free(&s->regions);
    table_free(&s->owners);
    s->named_size = 0;
}
