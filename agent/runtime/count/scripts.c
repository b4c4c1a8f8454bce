#include "agent/runtime/count/scripts.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/index.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

enum { OWNER_IS_SHIM = 3, CODE_TAG_BITS = 3 };

static KEPT struct map known; /* the identity of a code object -> struct function_reply */

void scripts_open(void)
{
    known = (struct map){ 0 };
}

bool scripts_follow_after(const struct function *function, uint64_t app_pc, unsigned length)
{
    const struct script_hooks *hooks = &process.header->scripts;
    arena_place place = function_place(function, app_pc);
    if (!hooks->entry || (hooks->entry ^ place) >> PLACE_OBJECT_SHIFT)
        return false;
    uint32_t low = 0, high = hooks->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (hooks->places[middle] < place + length)
            low = middle + 1;
        else
            high = middle;
    }
    return place == hooks->entry || (low < hooks->count && hooks->places[low] == place + length);
}

__attribute__((noinline)) static bool learn_page(struct script_state *s, uint64_t page)
{
    bool readable = app_readable(page * PAGE_BYTES, sizeof page);
    if (readable)
        s->pages[page % SCRIPT_PAGES] = page;
    return readable;
}

/* A store may have been to something else, and a frame half built. What cannot be read is 0. */
static inline uint64_t peek(struct script_state *s, uint64_t address)
{
    uint64_t page = address / PAGE_BYTES;
    if (__builtin_expect(!page || s->pages[page % SCRIPT_PAGES] != page, false) &&
        !learn_page(s, page))
        return 0;
    return *(const volatile uint64_t *)(address & -8ul) >> address % 8 * 8;
}

/* An activation whose stack pointer lies below the thread's has returned. */
static uint64_t current_state(struct script_state *s, uint64_t sp)
{
    while (s->state_count && s->states[s->state_count - 1].sp < sp)
        s->state_count--;
    return s->state_count ? s->states[s->state_count - 1].address : 0;
}

static void note_state(struct script_state *s, uint64_t sp, uint64_t address)
{
    if (current_state(s, sp) == address)
        return;
    s->state_count -= s->state_count == SCRIPT_STATES;
    s->states[s->state_count].sp = sp;
    s->states[s->state_count++].address = address;
}

void scripts_adopt(struct thread_area *area, uint64_t state, uint64_t outermost_sp)
{
    note_state(&area->scripts, outermost_sp, state);
}

static uint64_t current_frame(struct script_state *s, const struct script_hooks *at, uint64_t state)
{
    uint64_t frame =
        peek(s, (at->cframe ? peek(s, state + at->cframe) : state) + at->current_frame);
    return frame && (uint8_t)peek(s, frame + at->owner) >= OWNER_IS_SHIM
               ? peek(s, frame + at->previous)
               : frame;
}

/* A code object's address is used again once it is freed, and by other processes that have had this
 * arena. Python 3.11 has no versions, so its first line, file and name stand in. */
static uint64_t identity_of(struct script_state *s, const struct script_hooks *at, uint64_t object)
{
    enum { FIRST_LINE = 72, FILE_NAME = 112, QUALIFIED_NAME = 128 };
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t identity = (object + ((uint64_t)process.header->owner << 40)) * odd;
    if (at->code_version)
        return (identity + (uint32_t)peek(s, object + at->code_version)) | 1ul << 63;
    identity = (identity + (uint32_t)peek(s, object + FIRST_LINE)) * odd;
    identity = (identity + peek(s, object + FILE_NAME)) * odd;
    return (identity + peek(s, object + QUALIFIED_NAME)) | 1ul << 63;
}

/* Its place is 0 for code of the interpreter's own. */
static struct function_reply function_for(struct thread_area *area, uint64_t identity,
                                          uint64_t object)
{
    process_lock(area);
    const struct function_reply *found = map_get(&known, identity);
    process_unlock();
    if (found)
        return *found;
    if (!agent_ask(area, ASK_SCRIPT, object))
        return (struct function_reply){ 0 };
    process_lock(area);
    if (!units_are_exhausted())
        *map_at(&known, identity) =
            memcpy(heap_alloc(sizeof area->function), &area->function, sizeof area->function);
    process_unlock();
    return area->function;
}

/* The node is 0 if the present context has none yet. */
struct script_call {
    uint64_t object, identity;
    uint32_t node;
};

/* The slots are the context's own, and quicker to find than its number. */
static uint32_t owner_of_calls(const struct thread_area *area)
{
    return node_at(area, frame_top(area)->node)->slots + 1;
}

static struct script_call look_up(struct thread_area *area, uint64_t frame)
{
    const struct script_hooks *at = &process.header->scripts;
    uint64_t object = peek(&area->scripts, frame + at->code) & ~(uint64_t)CODE_TAG_BITS;
    uint64_t identity = identity_of(&area->scripts, at, object);
    return (struct script_call){ object, identity,
                                 index_get(area, owner_of_calls(area), identity) };
}

static void enter(struct thread_area *area, uint64_t frame)
{
    struct script_call call = look_up(area, frame);
    uint32_t node = call.node;
    if (!node) {
        struct function_reply function = function_for(area, call.identity, call.object);
        if (function.place &&
            (node = tree_follow(area, calls_context(area),
                                script_transfer(function.place, function.actions))))
            index_put(area, owner_of_calls(area), call.identity, node);
    }
    calls_enter(area, node, frame);
}

/* The frames that this activation of the interpreter runs lie above its own. If the current frame
 * is the nearest one below that, it runs none. Returns the frame that is to be on top, or 0 if the
 * current one is new. */
static uint32_t find_kept(struct thread_area *area, uint64_t frame)
{
    const struct call_stack *stack = stack_running(area);
    uint32_t size = process.layout.frame_size, without_scripts = stack->top;
    bool below = false;
    for (uint32_t offset = stack->top; offset > stack->bottom; offset -= size) {
        const struct frame *open = frame_at(area, offset);
        uint32_t flags = node_at(area, open->node)->flags;
        if (!(flags & NODE_SCRIPT)) {
            below |= !(flags & NODE_TAIL);
        } else if (frame_sp(open) == frame) {
            return below ? without_scripts : offset;
        } else if (below || (offset != stack->top && frame &&
                             peek(&area->scripts, frame + process.header->scripts.previous) ==
                                 frame_sp(frame_top(area)))) {
            break;
        } else {
            without_scripts = offset - size;
        }
    }
    return frame ? 0 : without_scripts;
}

/* The thread's current frame; or false, if nothing is to be done. */
static bool look(struct script_state *s, bool entered, uint64_t sp, uint64_t rdi, uint64_t *frame)
{
    if (entered)
        note_state(s, sp + 2 * sizeof sp, rdi);
    uint64_t state = entered ? 0 : current_state(s, sp);
    *frame = state ? current_frame(s, &process.header->scripts, state) : 0;
    return state;
}

void scripts_follow(struct thread_area *area, bool entered)
{
    struct script_state *s = &area->scripts;
    uint64_t frame;
    if (s->mapping_changes != process.mapping_changes) {
        s->mapping_changes = process.mapping_changes;
        memset(s->pages, 0, sizeof s->pages);
    }
    if (!look(s, entered, area->live->general[RSP], area->live->general[RDI], &frame))
        return;
    uint32_t kept = find_kept(area, frame);
    if (kept)
        calls_close_to(area, kept);
    else
        enter(area, frame);
}

bool scripts_follow_quickly(struct thread_area *area, bool entered, uint64_t sp, uint64_t rdi)
{
    const struct call_stack *stack = stack_running(area);
    uint64_t frame;
    if (area->scripts.mapping_changes != process.mapping_changes)
        return false;
    if (!look(&area->scripts, entered, sp, rdi, &frame))
        return true;
    uint32_t kept = find_kept(area, frame);
    while (kept && stack->top > kept &&
           !(node_at(area, frame_top(area)->node)->flags & NODE_ATTENDED))
        stack_pop(area);
    if (kept)
        return stack->top == kept;
    uint32_t node = area->top < area->frame_limit ? look_up(area, frame).node : 0;
    return node && !(node_at(area, node)->flags & NODE_ATTENDED) && stack_push(area, node, frame);
}
