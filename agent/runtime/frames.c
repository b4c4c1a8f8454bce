/* Besides those of calls, the shadow stack holds roots, which have no caller and never return, and
 * barriers, which have no arc. One barrier lies at the bottom, and one under each signal handler.
 * While a handler runs, the frames that it interrupted are suspended, so its cost is not theirs. */
#include "agent/runtime/frames.h"

#include "agent/runtime/decode.h"
#include "agent/runtime/simulate.h"

enum {
    FIRST_CAPACITY = 256,
    HEADROOM_BYTES = 8192, /* below the limit, where the caches' slow path runs */
    UNFOLDED_DEPTH = 256,
    UNFOLDED_PATHS = 1 << 15,
    MAX_SUSPENDED = 4096, /* beyond this a signal would cost too much, and is charged to them */
    TAIL_CALLS_KEPT = 32, /* of an endless chain */
    NEAR_BYTES = 4096,
    FRAME_BYTES = 8 << 20,
};
#define ROOT_SP UINT64_MAX

/* What a barrier keeps in the fields of a frame. */
struct barrier {
    bool collecting;
    uint8_t root_wanted;
    uint32_t path;
    struct frame *counted;
    uint64_t no_arc, root_sp;
    uint64_t context_address, interrupted_sp;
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
    return frame->arc && (frame->return_pc & ~FRAME_WATCHED) == 0;
}

static struct function *function_of(const struct frame *frame)
{
    return function_numbered(frame_arc(frame).function);
}

static int64_t *count_at(const struct thread *t, uint64_t account)
{
    return &((struct account *)in_area(t->area, account))->count;
}

static uint32_t root_path(void)
{
    return path_offset(&process.layout, PATH_ROOT);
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
    area->ledger.widened = offset_in_area(area, area->top);
    *(struct barrier *)area->top = (struct barrier){ .path = root_path(), .root_sp = ROOT_SP };
    set_capacity(t, FIRST_CAPACITY);
    paths_open(t);
}

void frames_settle(struct thread *t)
{
    struct thread_area *area = t->area;
    ledger_settle(area, &process.layout);
    area->deadline = area->clock + (uint64_t)STEPS_UNSETTLED * CLOCK_STEP;
    process_charge((area->ledger.sum_count - area->sums_charged) * sizeof(int64_t) *
                   process.layout.columns);
    area->sums_charged = area->ledger.sum_count;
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
    if (frame->arc)
        ledger_close(area, &process.layout, frame);
    area->top = outer(frame);
    if (area->ledger.widened < offset_in_area(area, area->top))
        area->ledger.widened = offset_in_area(area, area->top);
    if (frame->arc) {
        if (frame->return_pc & FRAME_WATCHED && *count_at(t, frame->function) == 0)
            act(t, function_of(frame), actions);
        return;
    }

    const struct barrier *barrier = (struct barrier *)frame;
    if (area->counted == frame)
        for (struct frame *f = inner(barrier->counted); f > frame; f = inner(f))
            if (f->arc)
                ledger_open(area, &process.layout, f);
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
    while (is_tail_call(caller) && frame_arc(caller).site != SITE_NONE)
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
static bool folds_path(const struct thread *t, const struct frame *wanted)
{
    const struct thread_area *area = t->area;
    if (*count_at(t, wanted->function) == 0)
        return false;
    if (area->path_count > UNFOLDED_PATHS || frames_between(area->top, bottom(t)) >= UNFOLDED_DEPTH)
        return true;
    bool tail_call = !wanted->return_pc;
    for (const struct frame *frame = area->top; tail_call && frame->arc; frame = outer(frame)) {
        if (frame->function == wanted->function)
            return true;
        tail_call = is_tail_call(frame);
    }
    return false;
}

static uint32_t path_for(struct thread *t, const struct frame *wanted, struct arena_arc arc)
{
    uint32_t caller = arc.site == SITE_NONE ? root_path() : t->area->top->path;
    uint32_t path = paths_find(t, caller, arc.function);
    return path ? path : paths_add(t, caller, arc.function, folds_path(t, wanted));
}

/* `wanted` has its landing, arc, sp and return_pc. */
static void push(struct thread *t, struct frame wanted, int64_t calls)
{
    struct thread_area *area = t->area;
    struct arena_arc arc = frame_arc(&wanted);
    const struct function *function = function_numbered(arc.function);
    make_room(t);
    wanted.function = function_account(&process.layout, arc.function);
    wanted.path = process.config.call_paths ? path_for(t, &wanted, arc) : 0;
    wanted.return_pc &= ~FRAME_WATCHED;
    wanted.return_pc |= function->actions ? FRAME_WATCHED : 0;
    *count_at(t, wanted.arc) += calls;
    if (wanted.path && !(edge_numbered(site_edge(arc.site))->flags & EDGE_MUTED))
        *count_at(t, wanted.path + sizeof(struct path)) += calls;

    struct frame *frame = inner(area->top);
    *frame = wanted;
    ledger_open(area, &process.layout, frame);
    area->top = frame;
    if (*count_at(t, frame->function) == 1)
        act(t, function,
            calls ? ACTION_TOGGLE | ACTION_DUMP_BEFORE | ACTION_ZERO_BEFORE : ACTION_TOGGLE);
}

static uint32_t arc_between(uint32_t site, const struct function *function)
{
    lock_acquire(&process.lock);
    uint32_t arc = record_arc(site, function);
    lock_release(&process.lock);
    return arc_account(&process.layout, arc);
}

struct frame *frames_half_built(const struct thread *t)
{
    return inner(t->area->top);
}

static uint32_t site_like(uint32_t site)
{
    const struct arena_edge *edge = edge_numbered(site);
    const arena_place *places = in_arena(process.layout.places);
    if (site == SITE_NONE)
        return site;
    lock_acquire(&process.lock);
    site = record_site(places[edge->first + edge->count - 1]);
    lock_release(&process.lock);
    return site;
}

static void call(struct thread *t, struct frame wanted)
{
    /* The call that switches collection on is counted, though its site is not. */
    if (t->variant == VARIANT_MUTED && function_of(&wanted)->actions & ACTION_TOGGLE)
        wanted.arc =
            arc_between(site_like(site_edge(frame_arc(&wanted).site)), function_of(&wanted));
    push(t, wanted, 1);
}

void frames_call(struct thread *t)
{
    call(t, *frames_half_built(t));
}

void frames_tail_call(struct thread *t, struct function *function, uint32_t site)
{
    struct frame wanted = { .sp = t->area->top->sp };
    wanted.arc = arc_between(site, function);
    push(t, wanted, 1);
}

void frames_sibling_call(struct thread *t, struct function *function)
{
    if (!t->area->top->arc)
        return;
    struct frame wanted = *t->area->top;
    uint32_t site = frame_arc(&wanted).site;
    pop(t, 0);
    wanted.arc = arc_between(site == SITE_NONE ? site : site | SITE_AGAIN, function);
    if (site == SITE_NONE)
        push(t, wanted, 0);
    else
        call(t, wanted);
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
    uint32_t caller_site = SITE_NONE;
    for (uint32_t i = area->unwound_count; i-- > 0;) {
        uint32_t site;
        bool known;
        struct function *function =
            function_around(t, area->unwound[i].app_pc - (i > 0), &site, &known);
        if (!function)
            continue;
        if (caller_site != SITE_NONE)
            wanted.sp = area->unwound[i].sp;
        wanted.arc = arc_between(caller_site, function);
        push(t, wanted, 0);
        caller_site = site;
        wanted.return_pc = area->unwound[i].app_pc;
    }
}

/* A thread that was stopped just before it armed a restartable sequence has already run the
 * instruction by which the translator would know. */
static void check_for_rseq(struct thread *t)
{
    enum { LEA_BYTES = 7 };
    uint64_t app_pc = t->registers.app_pc;
    struct insn insn;
    if (decode_at(t, app_pc, app_pc - LEA_BYTES, &insn) && insn.reason == LEAVE_RSEQ)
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
    if (!function)
        return;
    root.arc = arc_between(SITE_NONE, function);
    push(t, root, 0);
}

/* The frame whose function the thread is now in, judging by rsp and by the code; or NULL. */
static struct frame *frame_landed_in(struct thread *t, bool loaded_sp)
{
    uint64_t sp = t->registers.general[RSP], callee_sp = 0;
    bool known = false;
    const struct function *function = function_around(t, t->registers.app_pc, NULL, &known);
    for (struct frame *frame = t->area->top; frame < bottom(t); frame = outer(frame)) {
        if (!frame->arc) {
            callee_sp = ((struct barrier *)frame)->interrupted_sp;
            continue;
        }
        bool same_code = known && function == function_of(frame) &&
                         (frame->sp == ROOT_SP || frame->sp - sp < FRAME_BYTES);
        bool near = callee_sp ? sp - callee_sp < MAX_POPPED_BYTES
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
    for (kept = area->top; kept < bottom(t) && (!from_root || kept->arc);)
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
        .path = root_path(),
        .counted = area->counted,
        .context_address = t->registers.general[RDX],
        .interrupted_sp = interrupted_sp,
        .root_sp = ROOT_SP,
        .collecting = t->collecting,
        .root_wanted = t->root_wanted,
    };
    if (frames_between(area->top, area->counted) <= MAX_SUSPENDED) {
        for (struct frame *f = area->top; f < area->counted; f = outer(f))
            if (f->arc)
                ledger_close(area, &process.layout, f);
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
           (frame->arc || ((struct barrier *)frame)->context_address != context_address))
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
        if (frame->arc)
            frame->landing = code.foreign_landing;
}
