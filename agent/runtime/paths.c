/* A thread's call paths: a tree, in which each path has a small hash table of its children. Paths
 * and tables lie in the order in which they were first needed, so a program that runs the same
 * calls again finds them close together. Translated code searches the tables too.
 *
 *   count | entry | entry | ...      each 0, or where a child is; from function % entries onwards
 *         ^ path.children */
#include "agent/runtime/frames.h"

enum { FIRST_ENTRIES = 2, SPARSEST = 8 /* entries for each child */ };

static struct path *path_at(const struct thread_area *area, uint32_t offset)
{
    return in_area(area, offset);
}

static uint32_t *entries_of(const struct thread_area *area, const struct path *path)
{
    return in_area(area, path->children);
}

static uint32_t entry_count(const struct path *path)
{
    return path->children ? path->mask / sizeof(uint32_t) + 1 : 0;
}

static uint32_t *entry_near(const struct thread_area *area, const struct path *path, uint32_t place)
{
    return in_area(area, path->children + (place * sizeof(uint32_t) & path->mask));
}

/* The entry that leads to a function, or the empty one where it belongs. */
static uint32_t *entry_for(const struct thread_area *area, const struct path *path,
                           uint32_t function)
{
    for (uint32_t place = function;; place++) {
        uint32_t *entry = entry_near(area, path, place);
        if (!*entry || path_at(area, *entry)->function == function)
            return entry;
    }
}

/* The path that owns the children. A folded one shares its table, once it is told of a new one. */
static struct path *unfold(const struct thread_area *area, uint32_t offset)
{
    struct path *path = path_at(area, offset);
    if (!path->folded)
        return path;
    struct path *owner = path_at(area, path_offset(&process.layout, path->parent));
    path->children = owner->children;
    path->mask = owner->mask;
    return owner;
}

void paths_open(struct thread *t)
{
    if (!t->area->path_count)
        t->area->path_count = FIRST_PATH;
}

uint32_t paths_find(struct thread *t, uint32_t caller, uint32_t function)
{
    uint32_t found = *entry_for(t->area, unfold(t->area, caller), function);
    return found ? found : t->area->last_resort;
}

/* A table is at most half full. It also grows, within reason, to give a new child its first place.
 */
static uint32_t entries_wanted(const struct thread_area *area, const struct path *path,
                               uint32_t function)
{
    uint32_t entries = entry_count(path);
    if (entries == 0)
        return FIRST_ENTRIES;
    uint32_t children = entries_of(area, path)[-1] + 1;
    bool taken = *entry_near(area, path, function);
    return entries < (taken ? SPARSEST / 2 : 2) * children ? 2 * entries : entries;
}

static bool make_room(struct thread_area *area, struct path *path, uint32_t function)
{
    const struct arena_layout *l = &process.layout;
    for (uint32_t wanted; (wanted = entries_wanted(area, path, function)) > entry_count(path);) {
        uint32_t bytes = (1 + wanted) * sizeof(uint32_t);
        if (area->children_used + bytes > l->code_lines - l->children)
            return false;
        const struct path old = *path;
        path->children = l->children + area->children_used + sizeof(uint32_t);
        path->mask = (wanted - 1) * sizeof(uint32_t);
        area->children_used += bytes;
        process_charge(bytes);
        for (uint32_t i = 0; i < entry_count(&old); i++) {
            uint32_t child = entries_of(area, &old)[i];
            if (!child)
                continue;
            *entry_for(area, path, path_at(area, child)->function) = child;
            entries_of(area, path)[-1]++;
        }
    }
    return true;
}

uint32_t paths_add(struct thread *t, uint32_t caller, uint32_t function, bool folded)
{
    const struct arena_layout *l = &process.layout;
    struct thread_area *area = t->area;
    struct path *parent = unfold(area, caller);
    if (area->path_count == l->max_paths || process.memory_used > process.config.memory_cap / 2 ||
        !make_room(area, parent, function))
        area->last_resort = path_offset(l, PATH_UNKNOWN);
    if (folded || area->last_resort)
        process.header->paths_cut = true;
    if (area->last_resort)
        return area->last_resort;

    uint32_t offset = path_offset(l, area->path_count);
    *path_at(area, offset) = (struct path){
        .function = function,
        .parent = (offset_in_area(area, parent) - l->paths) / l->path_size,
        .folded = folded,
    };
    *entry_for(area, parent, function) = offset;
    entries_of(area, parent)[-1]++;
    atomic_signal_fence(memory_order_release);
    area->path_count++;
    process_charge(l->path_size);
    unfold(area, caller);
    return offset;
}
