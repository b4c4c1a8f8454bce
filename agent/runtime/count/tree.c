#include "agent/runtime/count/tree.h"

#include "agent/model/paths.h"
#include "agent/runtime/cache/code.h"
#include "agent/runtime/count/index.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"

enum {
    UNFOLDED_CONTEXTS = 1 << 15,
    RECURSION_POLL = 4, /* levels of it between two polls */
    SHORT_SEARCH = 12,  /* of a context's nodes, for a child that another site has made */
    CHARGE_STEP = 64 << 10,
};

void tree_open(struct thread_area *area, bool with_code)
{
    const struct arena_layout *l = &process.layout;
    uint32_t first = with_code ? l->counters : l->doors;
    if (with_code)
        refined_settle(area);
    if (area->node_count)
        pages_empty(in_area(area, first), l->stacks - first);
    area->node_count = area->context_count = 1;
    area->tree_generation++;
    area->generation = process.header->contents.generation;
    area->tree_is_low = false;
    index_open(area);
    links_reset(area);
    tree_is_low(area);
}

bool tree_is_low(struct thread_area *area)
{
    const struct arena_layout *l = &process.layout;
    uint64_t bytes = area->node_count * (l->node_size + sizeof(struct origin)) +
                     area->context_count * sizeof(struct context) + area->slot_bytes +
                     area->index_mask + area->frame_bytes + CHARGE_STEP;
    if (bytes - area->charged >= CHARGE_STEP) {
        process_charge((int64_t)(bytes - area->charged));
        area->charged = bytes;
    }
    return area->tree_is_low |= area->node_count > l->max_nodes - l->max_nodes / 8;
}

static uint32_t number_of(const struct thread_area *area, const struct context *context)
{
    return context - context_numbered(area, 0);
}

static bool is_on_path(const struct thread_area *area, uint32_t context, arena_place function)
{
    for (; context; context = context_numbered(area, context)->parent)
        if (context_numbered(area, context)->place == function)
            return true;
    return false;
}

/* One path may have several contexts. */
static uint64_t hash_path(const struct thread_area *area, uint32_t context, uint64_t hash)
{
    for (; context; context = context_numbered(area, context)->parent)
        hash = hash_more(hash, context_numbered(area, context)->place);
    return hash;
}

static bool gives_way(const struct context *context, const struct function *function)
{
    return context->flags & CONTEXT_STUB || function->kind == CODE_RESOLVER ||
           context->hops >= PATHS_MAX_HOPS;
}

/* Sites are few as a rule, and a context that is made twice does no harm. */
static uint32_t find_child(const struct thread_area *area, const struct context *wanted,
                           bool *has_many)
{
    uint32_t node = context_numbered(area, wanted->parent)->first_out;
    for (unsigned seen = 0; node && seen < SHORT_SEARCH; seen++) {
        const struct origin *origin = origin_of(area, node);
        const struct context *child = context_numbered(area, origin->callee);
        if (child->function == wanted->function && child->place == wanted->place &&
            child->parent == wanted->parent && child->hops == wanted->hops &&
            !((child->flags ^ wanted->flags) & CONTEXT_TAIL))
            return origin->callee;
        node = origin->next_out;
    }
    *has_many = node != 0;
    return 0;
}

static struct context describe_context(const struct thread_area *area, uint32_t caller,
                                       const struct function *function, enum transfer_kind kind)
{
    const struct context *parent = context_numbered(area, caller);
    bool tail = kind >= TRANSFER_TAIL;
    return (struct context){
        .place = function->place,
        .parent = caller,
        .function = function->number,
        .depth = parent->depth + 1,
        .hops = tail ? parent->hops + (kind == TRANSFER_INDIRECT) : 0,
        .flags = (tail ? CONTEXT_TAIL : 0) | (kind == TRANSFER_SCRIPT ? CONTEXT_SCRIPT : 0) |
                 (function_is_stub(function) ? CONTEXT_STUB : 0) |
                 (function->variant == VARIANT_COUNT ? 0 : CONTEXT_MUTED),
    };
}

/* An allocator that calls another counts once. But what one of the program's own takes from a known
 * one must be seen. Frees are followed in standby too. */
static unsigned allocator_flags(const struct context *parent, const struct function *function)
{
    unsigned role = function->actions >> ROLE_SHIFT;
    unsigned inside = parent->flags & (CONTEXT_IN_ALLOCATOR | CONTEXT_IN_OWN_ALLOCATOR);
    unsigned own = role & ROLE_OWN ? CONTEXT_IN_OWN_ALLOCATOR : CONTEXT_IN_ALLOCATOR;
    if (!role || inside & (own | CONTEXT_IN_ALLOCATOR))
        return inside;
    return inside | own | CONTEXT_ALLOCATOR | CONTEXT_WATCHED;
}

/* One that gives way belongs to one node, from whose site its successor is called. */
static uint32_t context_for(struct thread_area *area, uint32_t caller,
                            const struct function *function, enum transfer_kind kind)
{
    const struct context *parent = context_numbered(area, caller);
    struct context wanted = describe_context(area, caller, function, kind);
    bool shared = !gives_way(&wanted, function), indexed = false;
    uint32_t number = shared ? find_child(area, &wanted, &indexed) : 0;
    uint32_t owner = index_owner(OWNER_CONTEXTS, caller);
    uint64_t name = kind == TRANSFER_SCRIPT ? function->place | 1ul << 63 : function->number;
    uint64_t key =
        name | (uint64_t)(wanted.hops + 1) << 44 | (uint64_t)(kind >= TRANSFER_TAIL) << 47;
    if (number || (indexed && (number = index_get(area, owner, key))))
        return number;

    bool nested = is_on_path(area, caller, function->place);
    if (nested && shared && (kind == TRANSFER_CALL || kind == TRANSFER_SCRIPT) &&
        (parent->depth >= PATHS_UNFOLDED_DEPTH || area->context_count > UNFOLDED_CONTEXTS)) {
        indexed = true;
        owner = index_owner(OWNER_CONTEXTS, 0);
        key = hash_path(area, parent->anchor, hash_more(0, name));
        if ((number = index_get(area, owner, key)))
            return number;
    }

    number = area->context_count;
    wanted.anchor = nested ? parent->anchor : number;
    wanted.flags |= (nested ? CONTEXT_NESTED : 0) | allocator_flags(parent, function);
    if (!nested && function->actions & ACTIONS_WATCHING && function->variant != VARIANT_STANDBY)
        wanted.flags |= CONTEXT_WATCHED;
    *context_numbered(area, number) = wanted;
    if (!links_add_context(area, number))
        return 0;
    if (indexed)
        index_put(area, owner, key, number);
    atomic_signal_fence(memory_order_release);
    area->context_count++;
    return number;
}

static uint32_t add_node(struct thread_area *area, struct node node, struct origin origin)
{
    uint32_t offset = node_offset(&process.layout, area->node_count);
    struct context *caller = context_numbered(area, origin.caller);
    struct context *callee = context_numbered(area, origin.callee);
    origin.next_out = caller->first_out;
    caller->first_out = offset;
    if (!(node.flags & NODE_HOP)) {
        origin.next_in = callee->first_in;
        callee->first_in = offset;
    }
    *node_at(area, offset) = node;
    ((struct origin *)in_area(area, process.layout.origins))[area->node_count] = origin;
    links_aim(area, node_at(area, offset));
    atomic_signal_fence(memory_order_release);
    area->node_count++;
    if (tree_is_low(area))
        area->attention = ATTENTION;
    return offset;
}

static uint32_t kind_flags(enum transfer_kind kind)
{
    return (kind >= TRANSFER_SCRIPT ? NODE_TAIL : 0) | (kind == TRANSFER_SCRIPT ? NODE_SCRIPT : 0) |
           (kind == TRANSFER_INDIRECT ? NODE_INDIRECT : 0);
}

static uint32_t add_hop(struct thread_area *area, struct origin origin, struct transfer transfer,
                        const struct label *label, unsigned pops, uint32_t onward)
{
    struct node hop = {
        .resume = onward ? code.routines.enter_onward : code.routines.go_through_door,
        .onward = onward ?: node_offset(&process.layout, area->node_count),
        .pops = pops,
        .target = transfer.target,
        .door = door_offset(label),
        .flags = NODE_HOP | kind_flags(transfer.kind),
    };
    for (uint32_t closed = origin.caller; pops--; closed = context_numbered(area, closed)->parent)
        hop.flags |= context_numbered(area, closed)->flags & CONTEXT_WATCHED ? NODE_ATTENDED : 0;
    return add_node(area, hop, origin);
}

static uint32_t allocator_node_flags(const struct context *callee)
{
    unsigned actions = function_of(callee)->actions;
    bool chunk = callee->flags & CONTEXT_IN_OWN_ALLOCATOR && callee->flags & CONTEXT_IN_ALLOCATOR;
    return (actions & ACTIONS_ROLE) |
           (actions & ACTIONS_WATCHING || process.config.measure.on ? 0 : NODE_GATED) |
           (chunk ? NODE_TAKES_CHUNK : 0) | (callee->flags & CONTEXT_MUTED ? NODE_MUTED : 0);
}

/* Every cycle of nodes, and every long chain, has a careful one. */
static uint32_t add_call(struct thread_area *area, struct origin origin, struct transfer transfer,
                         const struct label *label)
{
    const struct context *callee = context_numbered(area, origin.callee);
    struct node node = {
        .landing = code.routines.landing_miss,
        .return_pc = transfer.return_pc,
        .target = transfer.target,
        .slots = callee->slots,
        .door = door_offset(label),
        .flags = kind_flags(transfer.kind),
    };
    if (callee->parent != origin.caller ||
        callee->depth % (callee->flags & CONTEXT_NESTED ? RECURSION_POLL : UNCHECKED_FRAMES) == 0)
        node.flags |= NODE_CAREFUL;
    if (callee->flags & CONTEXT_ALLOCATOR)
        node.flags |= allocator_node_flags(callee);
    if (callee->flags & CONTEXT_WATCHED)
        node.flags |= NODE_ATTENDED;
    bool only_frees = node.flags & NODE_GATED && !(node.flags & ROLE_SIZE << ROLE_SHIFT);
    if (node.flags & NODE_TAIL && (only_frees || !(node.flags & NODE_ATTENDED)))
        node.flags |= NODE_PASSED;
    return add_node(area, node, origin);
}

static struct label *resolve(struct thread_area *area, const struct context *caller,
                             struct transfer transfer, enum variant variant)
{
    bool called = transfer.kind == TRANSFER_CALL;
    return label_resolve(area, (struct label_query){ transfer.target, variant, called,
                                                     called ? NULL : function_of(caller) });
}

/* The label, in the variant that the rules give it. */
static struct label *resolve_callee(struct thread_area *area, uint32_t caller,
                                    struct transfer transfer)
{
    const struct context *from = context_numbered(area, caller);
    enum variant variant = caller ? function_of(from)->variant : transfer.variant;
    struct label *label = resolve(area, from, transfer, variant);
    if (label && label->function->actions & ACTION_TOGGLE && variant != VARIANT_STANDBY &&
        !is_on_path(area, caller, label->function->place))
        return resolve(area, from, transfer,
                       variant == VARIANT_COUNT ? VARIANT_MUTED : VARIANT_COUNT);
    return label;
}

/* A hop back to the frame of the chain that the target belongs to, or 0. */
static uint32_t add_loop(struct thread_area *area, uint32_t caller, struct transfer transfer,
                         arena_place place)
{
    const struct context *kept = context_numbered(area, caller);
    unsigned pops = 0;
    for (; kept->place != place; kept = context_numbered(area, kept->parent), pops++)
        if (!(kept->flags & CONTEXT_TAIL))
            return 0;
    const struct function *function = function_of(kept);
    const struct label *label = resolve(area, kept, transfer, function->variant);
    if (!label || label->function != function)
        return 0;
    uint32_t callee = transfer.target == function->app_pc ? number_of(area, kept) : 0;
    return add_hop(area, (struct origin){ caller, callee, transfer.site, 0, 0 }, transfer, label,
                   pops, 0);
}

static bool has_room_for_node(const struct thread_area *area)
{
    if (area->node_count + UNCHECKED_FRAMES < process.layout.max_nodes)
        return true;
    process_leave(LEAVE_MEMORY_CAP, 0);
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): along a chain of tail calls, which has no function twice
static uint32_t make_node(struct thread_area *area, uint32_t caller, struct transfer transfer,
                          struct label *label)
{
    const struct context *from = context_numbered(area, caller);
    struct origin origin = { .caller = caller, .site = transfer.site };
    if (!has_room_for_node(area))
        return 0;
    if (transfer.kind >= TRANSFER_TAIL && label->function != function_of(from) &&
        gives_way(from, function_of(from)) &&
        (transfer.kind == TRANSFER_INDIRECT || from->flags & CONTEXT_STUB)) {
        struct transfer again = tree_describe(area, from->first_in);
        again.target = transfer.target;
        again.variant = function_of(from)->variant;
        uint32_t onward = tree_follow(area, from->parent, again);
        return onward ? add_hop(area, origin, transfer, label, 1, onward) : 0;
    }
    uint32_t loop = transfer.kind >= TRANSFER_TAIL
                        ? add_loop(area, caller, transfer, label->function->place)
                        : 0;
    if (loop)
        return loop;
    if (transfer.kind != TRANSFER_ROOT && !(label->uses & LABEL_CALLED))
        label->uses |= LABEL_CALLED;
    origin.callee = context_for(area, caller, label->function, transfer.kind);
    if (!origin.callee)
        process_leave(LEAVE_MEMORY_CAP, 0);
    return origin.callee ? add_call(area, origin, transfer, label) : 0;
}

struct transfer tree_describe(const struct thread_area *area, uint32_t offset)
{
    const struct node *node = node_at(area, offset);
    const struct origin *origin = origin_of(area, offset);
    return (struct transfer){
        .target = node->target,
        .return_pc = node->flags & NODE_TAIL ? 0 : node->return_pc,
        .site = origin->site,
        .kind = node->flags & NODE_SCRIPT     ? TRANSFER_SCRIPT
                : node->flags & NODE_INDIRECT ? TRANSFER_INDIRECT
                : node->flags & NODE_TAIL     ? TRANSFER_TAIL
                : origin->caller              ? TRANSFER_CALL
                                              : TRANSFER_ROOT,
    };
}

/* A hop's door may be that of another variant than the label's. */
static bool leads_to(const struct node *node, const struct label *label)
{
    return node->flags & NODE_HOP ? door_label(node->door)->function->state != FUNCTION_DEAD
                                  : door_label(node->door)->function == label->function;
}

static uint32_t follow_script(struct thread_area *area, uint32_t caller, struct transfer transfer)
{
    const struct function *interpreter = function_of(context_numbered(area, caller));
    uint32_t owner = index_owner(OWNER_SCRIPTS, caller),
             node = index_get(area, owner, transfer.target);
    if (node || !interpreter || !has_room_for_node(area))
        return node;
    struct function script = script_function(interpreter, transfer);
    struct origin origin = { caller, context_for(area, caller, &script, TRANSFER_SCRIPT),
                             transfer.site, 0, 0 };
    if (!origin.callee)
        process_leave(LEAVE_MEMORY_CAP, 0);
    else if ((node = add_call(area, origin, transfer, &functions.labels[interpreter->first_label])))
        index_put(area, owner, transfer.target, node);
    return node;
}

// NOLINTNEXTLINE(misc-no-recursion)
uint32_t tree_follow(struct thread_area *area, uint32_t caller, struct transfer transfer)
{
    if (transfer.kind == TRANSFER_SCRIPT)
        return follow_script(area, caller, transfer);
    struct label *label = resolve_callee(area, caller, transfer);
    if (!label)
        return 0;
    uint32_t owner = index_owner(OWNER_NODES, caller);
    uint64_t key =
        transfer.target ^ (uint64_t)transfer.site << 40 ^ (uint64_t)label->function->variant << 62;
    uint32_t node = index_get(area, owner, key);
    struct transfer known = node ? tree_describe(area, node) : (struct transfer){ 0 };
    if (node && known.target == transfer.target && known.site == transfer.site &&
        known.kind == transfer.kind && known.return_pc == transfer.return_pc &&
        leads_to(node_at(area, node), label))
        return node;
    if ((node = make_node(area, caller, transfer, label)))
        index_put(area, owner, key, node);
    return node;
}

/* A site's first node needs no entry in the index until it has a second. */
static void put_in_slot(struct thread_area *area, uint32_t node, uint32_t slot)
{
    uint32_t *holder = in_area(area, slot), first = *holder;
    node_at(area, node)->slot = slot;
    if (!is_sentinel(first)) {
        index_put(area, slot, node_at(area, first)->target, first);
        index_put(area, slot, node_at(area, node)->target, node);
    }
    *holder = node;
}

/* What the site called last in some other context, if that is sure to be right in this one. */
static struct label *recall_callee(const struct site *site, uint64_t target)
{
    struct label *label = site->callee;
    const struct function *function = label ? label->function : NULL;
    return label && label->app_pc == target && function->state == FUNCTION_LIVE &&
                   !function->doubted && function->size && !(function->actions & ACTION_TOGGLE)
               ? label
               : NULL;
}

static uint32_t slot_for(const struct thread_area *area, uint32_t caller, const struct site *site)
{
    return context_numbered(area, caller)->slots + site->slot * sizeof(uint32_t);
}

uint32_t tree_attach(struct thread_area *area, uint32_t caller, struct transfer transfer,
                     struct site *site)
{
    struct label *label = recall_callee(site, transfer.target);
    if (!label)
        site->callee = label = resolve_callee(area, caller, transfer);
    uint32_t node = label ? make_node(area, caller, transfer, label) : 0;
    if (node)
        put_in_slot(area, node, slot_for(area, caller, site));
    return node;
}

uint32_t tree_find_shortcut(struct thread_area *area, uint32_t slot, uint64_t target)
{
    uint32_t *holder = in_area(area, slot), node = *holder;
    if (is_sentinel(node))
        return 0;
    if (node_at(area, node)->target != target)
        node = index_get(area, slot, target);
    if (!node || !(node_at(area, node)->flags & NODE_SHORTCUT))
        return 0;
    return *holder = node;
}

void tree_attach_shortcut(struct thread_area *area, uint32_t caller, struct transfer transfer,
                          const struct site *site, int32_t call_frame, uint64_t sp_below)
{
    uint32_t slot = slot_for(area, caller, site),
             old = tree_find_shortcut(area, slot, transfer.target);
    if (old) {
        node_at(area, old)->sp_below = sp_below;
        return;
    }
    uint32_t onward = tree_follow(area, caller, transfer);
    if (!onward || !has_room_for_node(area))
        return;
    struct node shortcut = { .call_frame = call_frame,
                             .onward = onward,
                             .target = transfer.target,
                             .sp_below = sp_below,
                             .door = node_at(area, onward)->door,
                             .flags = NODE_HOP | NODE_SHORTCUT | kind_flags(transfer.kind) };
    door_label(shortcut.door)->uses |= LABEL_CALLED; /* for an entry when it is recompiled */
    put_in_slot(area, add_node(area, shortcut, (struct origin){ .caller = caller }), slot);
}

uint32_t tree_revalidate(struct thread_area *area, uint32_t offset)
{
    struct node *node = node_at(area, offset);
    const struct function *function = door_label(node->door)->function;
    uint32_t caller = origin_of(area, offset)->caller;
    if (function->state != FUNCTION_LIVE || function->doubted) {
        struct transfer transfer = tree_describe(area, offset);
        transfer.variant = function->variant;
        struct label *label = resolve_callee(area, caller, transfer);
        if (!label)
            return 0;
        if (!leads_to(node, label)) {
            uint32_t other = tree_follow(area, caller, transfer);
            if (other && node->slot)
                put_in_slot(area, other, node->slot);
            return other;
        }
    }
    links_aim(area, node);
    return offset;
}
