/* space.c - looks a mapping up when code first runs in it. */
#include "agent/tracer/step/space.h"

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

struct location space_locate(struct space *s, pid_t tid, uint64_t app_pc)
{
    const struct space_region *region = find_region(s, tid, app_pc);
    struct location at = {
        .app_pc = app_pc,
        .place = { region->object->number, app_pc - region->bias },
        .object = region->object,
        .extent = object_find_extent(region->object, app_pc - region->bias),
    };
    if (at.extent && region->actions)
        at.actions = region->actions[at.extent - region->object->extents];
    return at;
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

void space_clear(struct space *s)
{
    space_forget(s, 0, UINT64_MAX);
    vector_free(&s->regions);
}
