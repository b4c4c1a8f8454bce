/* Besides those of calls, the shadow stack holds roots, which have no caller and never return, and
 * barriers, which have no slot. One barrier lies at the bottom, and one under each signal handler.
 * While a handler runs, the frames that it interrupted are suspended, so its cost is not theirs. */
#include "agent/runtime/frames.h"

#include "agent/runtime/decode.h"

enum {
    FIRST_CAPACITY = 256,
    HEADROOM_BYTES = 8192, /* below the limit, where simulate_access() runs */
    UNFOLDED_DEPTH = 256,
    UNFOLDED_SLOTS = 1 << 15,
    MAX_SUSPENDED = 4096, /* beyond this a signal would cost too much, and is charged to them */
    TAIL_CALLS_KEPT = 32, /* of an endless chain */
    NEAR_BYTES = 4096,
    FRAME_BYTES = 8 << 20,
};
#define ROOT_SP UINT64_MAX
#define WATCHED (1ull << 63) /* in a return_pc: the return cannot match, and comes here */

/* What a barrier keeps in the fields of a frame. */
struct barrier {
    uint64_t context, no_slot;
    struct frame *counted;
    uint64_t context_address, interrupted_sp, root_sp;
    bool collecting;
    uint8_t root_wanted;
};

static struct frame *outer(const struct frame *frame)
{
    return (struct frame *)((char *)frame + process.layout.frame_size);
}

static struct frame *inner(const struct frame *frame)
{
    return (struct frame *)((char *)frame - process.layout.frame_size);
}

static struct frame *bottom(const struct thread *t)
{
    return inner(in_area(t->area, process.layout.area_size));
}

static size_t frames_between(const struct frame *top, const struct frame *end)
{
    return ((char *)end - (char *)top) / process.layout.frame_size;
}

static bool is_tail_call(const struct frame *frame)
{
    return frame->slot && (frame->return_pc & ~WATCHED) == 0;
}

static struct function *function_of(const struct thread *t, const struct frame *frame)
{
    return function_numbered(key_function(((struct slot *)in_area(t->area, frame->slot))->key));
}

static struct cell *cell_of(const struct thread *t, const struct frame *frame)
{
    return in_area(t->area, ((struct slot *)in_area(t->area, frame->slot))->cell);
}

static void start_charging(struct thread *t, struct frame *frame)
{
    memcpy(frame->entry, t->area->running, process.layout.columns * sizeof(int64_t));
    cell_of(t, frame)->depth++;
}

static void stop_charging(struct thread *t, const struct frame *frame)
{
    struct slot *slot = in_area(t->area, frame->slot);
    struct cell *cell = cell_of(t, frame);
    cell->depth--;
    for (unsigned column = 0; column < process.layout.columns; column++) {
        int64_t cost = t->area->running[column] - frame->entry[column];
        slot->cost[column] += cost;
        cell->nested[column] += cell->depth ? cost : 0;
    }
}

static void set_capacity(struct thread *t, uint32_t capacity)
{
    t->frame_capacity = capacity;
    t->area->frame_limit = (uint64_t)bottom(t) - (uint64_t)capacity * process.layout.frame_size;
}

void frames_open(struct thread *t)
{
    struct thread_area *area = t->area;
    area->top = area->counted = bottom(t);
    *(struct barrier *)area->top = (struct barrier){ .root_sp = ROOT_SP };
    set_capacity(t, FIRST_CAPACITY);
    slots_open(t);
}

static void set_collecting(struct thread *t, bool collecting)
{
    t->collecting = collecting;
    /* Standby begins and ends only at a safe point, which also redirects the returns. */
    if (t->variant != VARIANT_STANDBY)
        t->variant = collecting ? VARIANT_COUNT : VARIANT_MUTED;
}

static void act(struct thread *t, const struct function *function, unsigned actions)
{
    for (actions &= function->actions; actions; actions &= actions - 1) {
        unsigned action = actions & -actions;
        if (action == ACTION_TOGGLE)
            set_collecting(t, !t->collecting);
        else if (t->variant != VARIANT_STANDBY)
            agent_ask(t, ASK_ACTION, action, region_place(function->region, function->app_pc), 0);
    }
}

static void pop(struct thread *t, unsigned actions)
{
    struct thread_area *area = t->area;
    struct frame *frame = area->top;
    area->top = outer(frame);
    if (frame->slot) {
        stop_charging(t, frame);
        if (frame->return_pc & WATCHED && cell_of(t, frame)->depth == 0)
            act(t, function_of(t, frame), actions);
        return;
    }

    const struct barrier *barrier = (struct barrier *)frame;
    if (area->counted == frame)
        for (struct frame *f = inner(barrier->counted); f > frame; f = inner(f))
            if (f->slot)
                start_charging(t, f);
    area->counted = barrier->counted;
    t->root_wanted = barrier->root_wanted;
    set_collecting(t, barrier->collecting);
}

static void pop_to(struct thread *t, const struct frame *kept)
{
    while (t->area->top < kept)
        pop(t, ACTION_TOGGLE | ACTION_DUMP_AFTER);
}

void frames_close_all(struct thread *t)
{
    while (t->area->top < bottom(t))
        pop(t, ACTION_TOGGLE);
}

static void make_room(struct thread *t)
{
    struct thread_area *area = t->area;
    if ((uint64_t)inner(area->top) > area->frame_limit)
        return;
    struct frame *caller = area->top;
    while (is_tail_call(caller) && caller->site != SITE_NONE)
        caller = outer(caller);
    uint32_t most = process.layout.max_frames - HEADROOM_BYTES / process.layout.frame_size - 2;
    if (frames_between(area->top, caller) > 4ul * TAIL_CALLS_KEPT) {
        while (frames_between(area->top, caller) > TAIL_CALLS_KEPT)
            pop(t, ACTION_TOGGLE);
    } else if (t->frame_capacity < most) {
        process_charge((uint64_t)t->frame_capacity * process.layout.frame_size);
        set_capacity(t, 2 * t->frame_capacity < most ? 2 * t->frame_capacity : most);
    } else {
        frames_close_all(t);
        process.header->stacks_switched = true;
    }
}

/* Recursion makes paths without end. Where they grow deep or many, or a chain of tail calls comes
 * round again, a function that is already on the path is not added to it once more. */
static bool folds_path(const struct thread *t, const struct function *function, bool tail_call)
{
    const struct thread_area *area = t->area;
    const struct arena_layout *l = &process.layout;
    if (((struct cell *)in_area(area, l->cells + function->number * l->cell_size))->depth == 0)
        return false;
    if (area->slot_count > UNFOLDED_SLOTS || frames_between(area->top, bottom(t)) >= UNFOLDED_DEPTH)
        return true;
    for (const struct frame *frame = area->top; tail_call && frame->slot; frame = outer(frame)) {
        if (function_of(t, frame) == function)
            return true;
        tail_call = is_tail_call(frame);
    }
    return false;
}

static void push(struct thread *t, struct function *function, struct frame wanted, int64_t calls)
{
    struct thread_area *area = t->area;
    make_room(t);
    uint32_t context = wanted.site == SITE_NONE ? CONTEXT_ROOT : key_context(area->top->context);
    struct slot *slot =
        slots_find(t, context, function, wanted.site, folds_path(t, function, !wanted.return_pc));
    slot->calls += calls;

    struct frame *frame = inner(area->top);
    *frame = wanted;
    frame->context = slot_key(slot->context, 0, 0);
    frame->slot = (char *)slot - (char *)area;
    frame->return_pc |= function->actions ? WATCHED : 0;
    start_charging(t, frame);
    area->top = frame;
    if (cell_of(t, frame)->depth == 1)
        act(t, function,
            calls ? ACTION_TOGGLE | ACTION_DUMP_BEFORE | ACTION_ZERO_BEFORE : ACTION_TOGGLE);
}

struct frame *frames_half_built(const struct thread *t)
{
    return inner(t->area->top);
}

static uint32_t site_like(uint32_t site)
{
    const struct arena_edge *edge = (struct arena_edge *)in_arena(process.layout.edges) + site;
    const arena_place *places = in_arena(process.layout.places);
    if (site == SITE_NONE)
        return site;
    lock_acquire(&process.lock);
    site = record_site(places[edge->first + edge->count - 1]);
    lock_release(&process.lock);
    return site;
}

static void call(struct thread *t, struct function *function, struct frame wanted)
{
    /* The call that switches collection on is counted, though its site is not. */
    if (function->actions & ACTION_TOGGLE && t->variant == VARIANT_MUTED)
        wanted.site = site_like(key_site(wanted.site));
    push(t, function, wanted, 1);
}

void frames_call(struct thread *t, struct function *function)
{
    call(t, function, *frames_half_built(t));
}

void frames_tail_call(struct thread *t, struct function *function, uint32_t site)
{
    push(t, function,
         (struct frame){ .landing = code.tail_landing, .site = site, .sp = t->area->top->sp }, 1);
}

void frames_sibling_call(struct thread *t, struct function *function)
{
    if (!t->area->top->slot)
        return;
    struct frame wanted = *t->area->top;
    pop(t, 0);
    if (wanted.site == SITE_NONE) {
        push(t, function, wanted, 0);
        return;
    }
    wanted.site |= SITE_AGAIN;
    call(t, function, wanted);
}

/* The function that holds app_pc, and a site there. *known is false where no symbol says so. */
static struct function *function_around(struct thread *t, uint64_t app_pc, uint32_t *site,
                                        bool *known)
{
    struct region *region = regions_lock_at(t, app_pc);
    if (!region)
        return NULL;
    const struct arena_extent *extent = region_extent(region, app_pc);
    *known = extent && extent->kind != CODE_FRAGMENT;
    struct function *function = NULL;
    if (!space_is_low()) {
        function = function_at(region, extent ? extent->start + region->bias : app_pc);
        if (site)
            *site = record_site(region_place(region, app_pc));
    }
    lock_release(&process.lock);
    return function;
}

static void push_unwound(struct thread *t)
{
    struct thread_area *area = t->area;
    if (!agent_ask(t, ASK_STACK, 0, 0, 0))
        return;
    t->partial_root = !area->unwound_whole;
    struct frame wanted = { .sp = ROOT_SP, .landing = code.foreign_landing };
    for (uint32_t i = area->unwound_count; i-- > 0;) {
        uint32_t site;
        bool known;
        struct function *function =
            function_around(t, area->unwound[i].app_pc - (i > 0), &site, &known);
        if (!function)
            continue;
        if (wanted.site != SITE_NONE)
            wanted.sp = area->unwound[i].sp;
        push(t, function, wanted, 0);
        wanted.site = site;
        wanted.return_pc = area->unwound[i].app_pc;
    }
}

/* A thread that was stopped just before it armed a restartable sequence has already run the
 * instruction by which the translator would know. */
static void check_for_rseq(struct thread *t)
{
    enum { LEA_BYTES = 7 };
    uint64_t app_pc = t->registers.app_pc;
    struct region *region = regions_lock_at(t, app_pc);
    if (!region)
        return;
    struct insn insn = { 0 };
    decode_begin(t);
    if (region_holds(region, app_pc - LEA_BYTES))
        decode(region, app_pc - LEA_BYTES, &insn);
    decode_end(t);
    lock_release(&process.lock);
    if (insn.reason == LEAVE_RSEQ)
        process_leave(LEAVE_RSEQ, app_pc);
}

void frames_make_root(struct thread *t)
{
    enum root_wanted wanted = t->root_wanted;
    t->root_wanted = ROOT_PRESENT;
    if (wanted == ROOT_UNWOUND) {
        push_unwound(t);
        check_for_rseq(t);
        return;
    }

    bool known;
    struct function *function = function_around(t, t->registers.app_pc, NULL, &known);
    struct frame root = { .sp = ROOT_SP, .landing = code.foreign_landing };
    if (wanted == ROOT_HANDLER) {
        root.return_pc = *(const uint64_t *)t->registers.general[RSP];
        root.sp = t->registers.general[RSP] + sizeof(uint64_t);
    }
    if (function)
        push(t, function, root, 0);
}

/* The frame whose function the thread is now in, judging by rsp and by the code; or NULL. */
static struct frame *frame_landed_in(struct thread *t, bool loaded_sp)
{
    uint64_t sp = t->registers.general[RSP], callee_sp = 0;
    bool known = false;
    const struct function *function = function_around(t, t->registers.app_pc, NULL, &known);
    for (struct frame *frame = t->area->top; frame < bottom(t); frame = outer(frame)) {
        if (!frame->slot) {
            callee_sp = ((struct barrier *)frame)->interrupted_sp;
            continue;
        }
        bool same_code = known && function == function_of(t, frame) &&
                         (frame->sp == ROOT_SP || frame->sp - sp < FRAME_BYTES);
        bool near = callee_sp ? sp - callee_sp < NEAR_BYTES / 8
                              : !(loaded_sp && known) && frame->sp - sp < NEAR_BYTES;
        if (sp >= callee_sp && sp < frame->sp && (same_code || near))
            return frame;
        callee_sp = frame->sp;
    }
    return NULL;
}

void frames_land(struct thread *t, bool loaded_sp)
{
    struct thread_area *area = t->area;
    struct frame *kept = area->top;
    while (kept->sp == t->registers.general[RSP])
        kept = outer(kept);
    if (kept == area->top)
        kept = frame_landed_in(t, loaded_sp);
    if (kept) {
        pop_to(t, kept);
        return;
    }

    /* Out of a root into its unknown caller, or onto another stack. */
    bool from_root = area->top->sp == ROOT_SP && !loaded_sp;
    if (area->top->sp != ROOT_SP)
        process.header->stacks_switched = true;
    for (kept = area->top; kept < bottom(t) && (!from_root || kept->slot);)
        kept = outer(kept);
    pop_to(t, kept);
    if (t->root_wanted == ROOT_PRESENT)
        t->root_wanted =
            from_root && t->partial_root && kept == bottom(t) ? ROOT_UNWOUND : ROOT_HERE;
    t->partial_root = false;
}

void frames_enter_handler(struct thread *t, uint64_t interrupted_sp)
{
    struct thread_area *area = t->area;
    make_room(t);
    struct frame *frame = inner(area->top);
    *(struct barrier *)frame = (struct barrier){
        .counted = area->counted,
        .context_address = t->registers.general[RDX],
        .interrupted_sp = interrupted_sp,
        .root_sp = ROOT_SP,
        .collecting = t->collecting,
        .root_wanted = t->root_wanted,
    };
    if (frames_between(area->top, area->counted) <= MAX_SUSPENDED) {
        for (struct frame *f = area->top; f < area->counted; f = outer(f))
            if (f->slot)
                stop_charging(t, f);
        area->counted = frame;
    }
    area->top = frame;
    t->root_wanted = ROOT_HANDLER;
    set_collecting(t, process.config.collect_atstart);
}

void frames_leave_handler(struct thread *t, uint64_t context_address)
{
    struct frame *frame = t->area->top;
    while (frame < bottom(t) &&
           (frame->slot || ((struct barrier *)frame)->context_address != context_address))
        frame = outer(frame);
    if (frame < bottom(t)) {
        pop_to(t, outer(frame));
    } else { /* the handler began before we did */
        pop_to(t, frame);
        t->root_wanted = ROOT_UNWOUND;
    }
}

void frames_forget_landings(struct thread *t)
{
    for (struct frame *frame = t->area->top; frame < bottom(t); frame = outer(frame))
        if (frame->slot)
            frame->landing = is_tail_call(frame) ? code.tail_landing : code.foreign_landing;
}
