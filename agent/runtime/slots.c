/* A thread's slots, and the two indexes over them: by key, which translated code searches too, and
 * by key without the site, so that calls to one function from several sites share a path. */
#include "agent/runtime/frames.h"
#include "agent/runtime/map.h"

enum { FIRST_INDEX_ENTRIES = 1024 };
#define WITHOUT_SITE (~0ull << KEY_FUNCTION_SHIFT)

static struct slot *slot_numbered(const struct thread_area *area, uint32_t number)
{
    return in_area(area, process.layout.slots + number * process.layout.slot_size);
}

/* The entry of an index that leads to a key, or the empty one where it belongs. */
static uint32_t *index_entry(const struct thread_area *area, uint32_t index, uint64_t key,
                             uint64_t part)
{
    uint32_t *entries = in_area(area, index);
    for (uint32_t at = hash_word(key & part);; at++) {
        uint32_t *entry = &entries[at & area->index_mask];
        if (!*entry || ((((struct slot *)in_area(area, *entry))->key ^ key) & part) == 0)
            return entry;
    }
}

static void enter(struct thread_area *area, uint32_t number)
{
    const struct arena_layout *l = &process.layout;
    struct slot *slot = slot_numbered(area, number);
    uint32_t offset = (char *)slot - (char *)area;
    *index_entry(area, l->slot_index, slot->key, ~0ull) = offset;
    if (slot->context == number)
        *index_entry(area, l->context_index, slot->key, WITHOUT_SITE) = offset;
}

static void grow_indexes(struct thread_area *area)
{
    const struct arena_layout *l = &process.layout;
    size_t entries = area->index_mask + 1ul;
    if (area->slot_count < entries / 2 || entries >= 2ul * l->max_slots)
        return;
    memset(in_area(area, l->slot_index), 0, entries * sizeof(uint32_t));
    memset(in_area(area, l->context_index), 0, entries * sizeof(uint32_t));
    process_charge(2 * entries * sizeof(uint32_t));
    area->index_mask = 2 * entries - 1;
    for (uint32_t number = FIRST_SLOT; number < area->slot_count; number++)
        enter(area, number);
}

void slots_open(struct thread *t)
{
    if (t->area->slot_count)
        return;
    t->area->slot_count = FIRST_SLOT;
    t->area->index_mask = FIRST_INDEX_ENTRIES - 1;
}

static struct slot *add(struct thread_area *area, uint64_t key, bool fold)
{
    const struct arena_layout *l = &process.layout;
    uint32_t number = area->slot_count;
    if (number >= l->max_slots - l->max_slots / 16)
        process_leave(LEAVE_MEMORY_CAP, 0);
    if (number >= l->max_slots / 2 || process.memory_used > process.config.memory_cap / 2)
        area->paths_full = slot_key(CONTEXT_CUT, 0, 0);

    struct slot *slot = slot_numbered(area, number);
    uint32_t sibling = *index_entry(area, l->context_index, key, WITHOUT_SITE);
    slot->key = key;
    slot->cell = l->cells + key_function(key) * l->cell_size;
    slot->context = sibling ? ((struct slot *)in_area(area, sibling))->context : number;
    if ((fold && !sibling) || key_context(key) == CONTEXT_CUT)
        slot->context = key_context(key);
    if (slot->context == key_context(key) && process.config.call_paths)
        process.header->paths_cut = true;
    enter(area, number);
    atomic_signal_fence(memory_order_release);
    area->slot_count++;
    process_charge(l->slot_size);
    grow_indexes(area);
    return slot;
}

struct slot *slots_find(struct thread *t, uint32_t context, const struct function *function,
                        uint32_t site, bool fold)
{
    struct thread_area *area = t->area;
    uint64_t key =
        slot_key(process.config.call_paths ? context : CONTEXT_CUT, function->number, site);
    uint32_t offset = *index_entry(area, process.layout.slot_index, key, ~0ull);
    if (!offset && area->paths_full) {
        key = slot_key(CONTEXT_CUT, function->number, site);
        offset = *index_entry(area, process.layout.slot_index, key, ~0ull);
    }
    return offset ? in_area(area, offset) : add(area, key, fold);
}
