#include "agent/tracer/step/paths.h"

#include <string.h>

#include "agent/model/paths.h"

void columns_add(int64_t *columns, uint32_t events, const int64_t cost[EVENT_COUNT])
{
    for (int event = 0; event < EVENT_COUNT; event++)
        if (events & EVENT_BIT(event))
            *columns++ += cost[event];
}

void costs_add(int64_t sum[EVENT_COUNT], const int64_t cost[EVENT_COUNT])
{
    for (int event = 0; event < EVENT_COUNT; event++)
        sum[event] += cost[event];
}

bool costs_are_zero(const int64_t cost[EVENT_COUNT])
{
    static const int64_t nothing[EVENT_COUNT];
    return memcmp(cost, nothing, sizeof(nothing)) == 0;
}

void paths_init(struct paths *p)
{
    table_init(&p->tree, sizeof(struct tally_path), sizeof(struct path));
    table_init(&p->folded, sizeof(struct tally_path), sizeof(uint64_t));
}

void paths_free(struct paths *p)
{
    table_free(&p->tree);
    table_free(&p->folded);
}

struct path *paths_at(const struct paths *p, uint32_t path)
{
    return table_value(&p->tree, path);
}

static const struct tally_path *key_of(const struct paths *p, uint32_t path)
{
    return table_key(&p->tree, path);
}

bool paths_is_nested(const struct paths *p, uint32_t path)
{
    return paths_at(p, path)->newest != path;
}

static bool passes_through(const struct paths *p, uint32_t path, struct place function)
{
    for (; path != NO_PATH; path = key_of(p, path)->parent)
        if (memcmp(&key_of(p, path)->function, &function, sizeof(function)) == 0)
            return true;
    return false;
}

static uint32_t child_of(struct paths *p, uint32_t parent, struct place function)
{
    uint32_t path = table_intern(&p->tree, &(struct tally_path){ parent, function });
    struct path *child = paths_at(p, path);
    if (!child->depth) {
        child->depth = parent == NO_PATH ? 1 : paths_at(p, parent)->depth + 1;
        child->newest = passes_through(p, parent, function) ? paths_at(p, parent)->newest : path;
    }
    return path;
}

uint32_t paths_extend(struct paths *p, uint32_t parent, struct place function, bool may_fold)
{
    if (!may_fold || paths_at(p, parent)->depth < PATHS_UNFOLDED_DEPTH ||
        !passes_through(p, parent, function))
        return child_of(p, parent, function);
    uint64_t *shared =
        table_at(&p->folded, &(struct tally_path){ paths_at(p, parent)->newest, function });
    if (!*shared)
        *shared = child_of(p, parent, function) + 1;
    return *shared - 1;
}

/* A parent comes before its children, here and there. */
void paths_move(struct paths *p, struct table *into, uint32_t events)
{
    uint32_t *rows = xcalloc(p->tree.count, sizeof(*rows)); /* at first, whether it needs one */
    for (uint32_t number = p->tree.count; number-- > 0;) {
        const struct path *path = paths_at(p, number);
        uint32_t parent = key_of(p, number)->parent;
        rows[number] |= path->calls || !costs_are_zero(path->cost);
        if (parent == NO_PATH)
            continue;
        rows[parent] |= rows[number];
        costs_add(paths_at(p, parent)->cost, path->cost);
    }
    for (uint32_t number = 0; number < p->tree.count; number++) {
        if (!rows[number])
            continue;
        struct path *path = paths_at(p, number);
        struct tally_path key = *key_of(p, number);
        key.parent = key.parent == NO_PATH ? PROFILE_NO_PARENT : rows[key.parent];
        rows[number] = table_intern(into, &key);
        struct profile_inclusive *sum = table_value(into, rows[number]);
        sum->calls += path->calls;
        columns_add(sum->cost, events, path->cost);
        *path = (struct path){ .depth = path->depth, .newest = path->newest };
    }
    free(rows);
}
