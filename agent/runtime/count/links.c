#include "agent/runtime/count/links.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/index.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

/* What a thread keeps about a function. */
struct function_links {
    uint32_t first_context;
    uint32_t version;    /* that its doors and nodes are for */
    uint32_t slot_count; /* that each of its contexts has */
};
_Static_assert(sizeof(struct function_links) == FUNCTION_STATE_BYTES, "FUNCTION_STATE_BYTES");

static struct function_links *links_of(const struct thread_area *area, uint32_t function)
{
    return (struct function_links *)in_area(area, process.layout.functions) + function;
}

static uint32_t slots_bytes(uint32_t count)
{
    return (1 + count) * sizeof(uint32_t);
}

/* The word before the slots says whose they are. */
static void give_slots(struct thread_area *area, struct context *context, uint32_t kept,
                       uint32_t count)
{
    uint32_t *slots = (uint32_t *)in_area(area, process.layout.slots + area->slot_bytes) + 1;
    const uint32_t *old = in_area(area, context->slots);
    area->slot_bytes += slots_bytes(count);
    slots[-1] = index_owner(OWNER_FUNCTION, context->function);
    for (uint32_t i = 0; i < count; i++) {
        slots[i] = i < kept ? old[i] : sentinel_of(i);
        if (!is_sentinel(slots[i]))
            node_at(area, slots[i])->slot = offset_in_area(area, &slots[i]);
    }
    context->slots = offset_in_area(area, slots);
    for (uint32_t node = context->first_in; node; node = origin_of(area, node)->next_in)
        node_at(area, node)->slots = context->slots;
}

static bool has_room_for_slots(struct thread_area *area, uint64_t bytes)
{
    uint32_t most = process.layout.max_slot_bytes;
    area->tree_is_low |= area->slot_bytes + bytes > most - most / 8;
    return area->slot_bytes + bytes <= most;
}

bool links_add_context(struct thread_area *area, uint32_t number)
{
    struct context *context = context_numbered(area, number);
    struct function_links *links = links_of(area, context->function);
    if (!has_room_for_slots(area, slots_bytes(links->slot_count)))
        return false;
    give_slots(area, context, 0, links->slot_count);
    context->next_of_function = links->first_context;
    links->first_context = number;
    return true;
}

/* These go through the contexts of one function, and end with NULL. */
static struct context *first_context(const struct thread_area *area,
                                     const struct function *function)
{
    uint32_t number = links_of(area, function->number)->first_context;
    return number ? context_numbered(area, number) : NULL;
}

static struct context *next_context(const struct thread_area *area, const struct context *context)
{
    return context->next_of_function ? context_numbered(area, context->next_of_function) : NULL;
}

static bool grow_slots(struct thread_area *area, const struct function *function)
{
    struct function_links *links = links_of(area, function->number);
    uint32_t count = function->site_count + function->site_count / 4 + 1;
    count = count < MAX_SITES ? count : MAX_SITES;
    uint64_t bytes = 0;
    for (struct context *context = first_context(area, function); context;
         context = next_context(area, context))
        bytes += slots_bytes(count);
    if (!has_room_for_slots(area, bytes))
        return false;

    uint64_t *sentinels = in_area(area, process.layout.sentinels);
    while (area->sentinel_count < count + sizeof(struct node) / sizeof *sentinels)
        sentinels[area->sentinel_count++] = code.routines.site_miss;
    for (struct context *context = first_context(area, function); context;
         context = next_context(area, context))
        give_slots(area, context, links->slot_count, count);
    links->slot_count = count;
    return true;
}

static void close_door(struct door *door)
{
    *door = (struct door){ .cache_pc = code.routines.door_miss };
}

void links_prepare_door(struct thread_area *area, const struct label *label)
{
    if (!door_of(area, label)->cache_pc)
        close_door(door_of(area, label));
}

static void empty_switch_table(struct thread_area *area)
{
    uint64_t *table = in_area(area, process.layout.switch_table);
    for (unsigned i = 0; i < SWITCH_ENTRIES; i++)
        table[i] = code.routines.jump;
    area->has_switch_table = true;
}

static uint64_t *switch_entry(const struct thread_area *area, const struct label *label)
{
    return (uint64_t *)in_area(area, process.layout.switch_table) +
           (label->app_pc + label->function->salt) % SWITCH_ENTRIES;
}

/* Makes ready all that a unit may jump through. */
static void admit(struct thread_area *area, const struct unit *unit)
{
    struct function *function = unit->function;
    for (const uint32_t *exit = unit->exits; *exit; exit++)
        links_prepare_door(area, &functions.labels[*exit]);
    if (function->salt && !area->has_switch_table)
        empty_switch_table(area);
    if (function->linked_by != area->number)
        function->linked_by =
            function->linked_by == LINKED_BY_NOBODY ? area->number : LINKED_BY_SEVERAL;
    area->unfenced |= area->code_serial != code.serial;
    area->code_serial = code.serial;
}

static void open_door(struct thread_area *area, const struct label *label)
{
    uint64_t cache_pc = process.code + label->entry;
    area->unlinked = false;
    *door_of(area, label) =
        (struct door){ cache_pc, DOOR_PATIENCE, label->called, label->called_carefully, true };
    if (label->switched)
        *switch_entry(area, label) = cache_pc - label->switched;
}

void links_aim(struct thread_area *area, struct node *node)
{
    struct door *door = in_area(area, node->door);
    bool careful = node->flags & NODE_CAREFUL;
    uint8_t before = careful ? door->called_carefully : door->called;
    links_prepare_door(area, door_label(node->door));
    if (node->flags & NODE_ATTENDED)
        node->entry =
            node->flags & NODE_GATED ? code.routines.enter_allocator : code.routines.entry_miss;
    else if (node->flags & NODE_HOP)
        node->entry = node->flags & NODE_SHORTCUT ? code.routines.shortcut : code.routines.hop;
    else if (before)
        node->entry = door->cache_pc - before;
    else
        node->entry = careful ? code.routines.enter_carefully : code.routines.enter;
}

/* A node that was not in its slot when the slots moved still has the old place. */
static struct label *landing_from(const struct context *caller, const struct node *node)
{
    if (!node->slot || node->slot < caller->slots)
        return NULL;
    return function_of(caller)->sites[(node->slot - caller->slots) / sizeof node->slot]->landing;
}

struct label *links_landing(const struct thread_area *area, uint32_t node)
{
    return landing_from(context_numbered(area, origin_of(area, node)->caller), node_at(area, node));
}

static void aim_landing(const struct thread_area *area, const struct context *caller,
                        struct node *node, bool live)
{
    const struct label *label = live ? landing_from(caller, node) : NULL;
    if (!(node->flags & NODE_HOP))
        node->landing = label && door_of(area, label)->linked ? door_of(area, label)->cache_pc
                                                              : code.routines.landing_miss;
}

static void relink_nodes(struct thread_area *area, const struct function *function, bool live)
{
    for (struct context *context = first_context(area, function); context;
         context = next_context(area, context)) {
        for (uint32_t node = context->first_in; node; node = origin_of(area, node)->next_in) {
            if (live)
                links_aim(area, node_at(area, node));
            else
                node_at(area, node)->entry = code.routines.entry_miss;
        }
        for (uint32_t node = context->first_out; node; node = origin_of(area, node)->next_out)
            aim_landing(area, context, node_at(area, node), live);
    }
}

/* Recompiled code is linked at once, since it does not come to the runtime by itself. A function
 * that is not `live` is left with no links. */
static void relink(struct thread_area *area, const struct function *function, bool live)
{
    const struct unit *admitted = NULL;
    for (uint32_t number = function->first_label; number;) {
        const struct label *label = &functions.labels[number];
        struct door *door = door_of(area, label);
        if (label->uses & LABEL_SWITCHED && area->has_switch_table)
            *switch_entry(area, label) = code.routines.jump;
        if (live && label_is_translated(label) && label->unit->hot) {
            if (admitted != label->unit)
                admit(area, admitted = label->unit);
            open_door(area, label);
        } else if (door->linked) {
            close_door(door);
        }
        number = label->next_in_function;
    }
    links_of(area, function->number)->version = live ? function->version : 0;
    relink_nodes(area, function, live);
}

static bool fit_slots(struct thread_area *area, const struct function *function)
{
    return links_of(area, function->number)->slot_count >= function->site_count ||
           grow_slots(area, function);
}

bool links_admit(struct thread_area *area, const struct unit *unit)
{
    admit(area, unit);
    return fit_slots(area, unit->function);
}

bool links_open(struct thread_area *area, const struct label *label)
{
    const struct function *function = label->function;
    const struct function_links *links = links_of(area, function->number);
    if (!fit_slots(area, function))
        return false;
    if (links->version != function->version)
        relink(area, function, true);
    if (!door_of(area, label)->linked) {
        admit(area, label->unit);
        open_door(area, label);
    }
    return true;
}

bool links_are_current(const struct thread_area *area, const struct label *label)
{
    return door_of(area, label)->linked &&
           links_of(area, label->function->number)->version == label->function->version;
}

static void unlink_all(struct thread_area *area)
{
    for (uint32_t number = 1; number < functions.count; number++)
        if (links_of(area, number)->version || links_of(area, number)->first_context)
            relink(area, functions.by_number[number], false);
    area->unlinked = true;
}

void links_catch_up(struct thread_area *area)
{
    if (area->stale_seen == functions.stale_count)
        return;
    process_lock(area);
    if (functions.stale_count - area->stale_seen > STALE_RING)
        unlink_all(area);
    else
        for (uint32_t seen = area->stale_seen; seen != functions.stale_count; seen++)
            relink(area, functions.by_number[functions.stale[seen % STALE_RING]], false);
    area->stale_seen = functions.stale_count;
    process_unlock();
}

void links_drop(struct thread_area *area)
{
    process_lock(area);
    if (!area->unlinked)
        unlink_all(area);
    process_unlock();
}

void links_reset(struct thread_area *area)
{
    area->slot_bytes = area->sentinel_count = 0;
    area->has_switch_table = false;
    area->unlinked = true;
    area->stale_seen = functions.stale_count;
    memset(area->recent_labels, 0, sizeof area->recent_labels);
}
