#include "agent/runtime/count/scripts.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/index.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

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

void scripts_begin(struct thread_area *area)
{
    area->scripts = (struct script_state){ .mapping_changes = process.mapping_changes - 1,
                                           .salt = (uint64_t)process.header->owner << 40 };
}

/* The page that loses its place goes to another, so that two which take turns need no system call.
 */
__attribute__((noinline)) static bool learn_page(struct thread_area *area, uint64_t last)
{
    uint64_t *first = &area->script_pages[script_page_place(last)];
    uint64_t *second = &area->script_pages[script_page_place(last) ^ SCRIPT_PAGES / 2];
    if (*second != last && !app_readable(last, 1))
        return false;
    *second = *first ?: *second;
    *first = last;
    return true;
}

/* A store may have been to something else, and a frame half built. What cannot be read is 0. */
static inline uint64_t peek(struct thread_area *area, uint64_t address)
{
    uint64_t last = address | (PAGE_BYTES - 1);
    if (__builtin_expect(area->script_pages[script_page_place(last)] != last, false) &&
        !learn_page(area, last))
        return 0;
    return *(const volatile uint64_t *)(address & -8ul) >> address % 8 * 8;
}

/* An activation whose stack pointer lies below the thread's has returned. */
static uint64_t current_state(struct script_state *s, uint64_t sp)
{
    while (s->innermost.sp < sp && s->outer_count)
        s->innermost = s->outer[--s->outer_count];
    return s->innermost.state;
}

static void note_state(struct script_state *s, uint64_t sp, uint64_t state)
{
    if (current_state(s, sp) == state)
        return;
    if (s->outer_count < SCRIPT_STATES)
        s->outer[s->outer_count++] = s->innermost;
    s->innermost = (struct script_activation){ sp, state };
}

void scripts_adopt(struct thread_area *area, uint64_t state, uint64_t outermost_sp)
{
    note_state(&area->scripts, outermost_sp, state);
}

static uint64_t current_frame(struct thread_area *area, uint64_t state)
{
    const struct script_hooks *at = &process.header->scripts;
    uint64_t frame =
        peek(area, (at->cframe ? peek(area, state + at->cframe) : state) + at->current_frame);
    return frame && (uint8_t)peek(area, frame + at->owner) >= SCRIPT_OWNER_SHIM
               ? peek(area, frame + at->previous)
               : frame;
}

/* A code object's address is used again once it is freed, and by other processes that have had this
 * arena. */
static uint64_t identity_of(struct thread_area *area, uint64_t object)
{
    const struct script_hooks *at = &process.header->scripts;
    uint64_t identity = (area->scripts.salt + object) * SCRIPT_MULTIPLIER +
                        (uint32_t)peek(area, object + at->stamp);
    for (int i = 0; i < SCRIPT_MARKS && at->marks[i]; i++)
        identity = identity * SCRIPT_MULTIPLIER + peek(area, object + at->marks[i]);
    return identity;
}

/* Its place is 0 for code of the interpreter's own. */
static struct function_reply function_for(struct thread_area *area, uint64_t identity,
                                          uint64_t object)
{
    process_lock(area);
    const struct function_reply *found = map_get(&known, identity ?: 1);
    process_unlock();
    if (found)
        return *found;
    if (!agent_ask(area, ASK_SCRIPT, object))
        return (struct function_reply){ 0 };
    process_lock(area);
    if (!units_are_exhausted())
        *map_at(&known, identity ?: 1) =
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
    return node_at(area, frame_top(area)->node)->slots + SCRIPT_OWNER_AFTER_SLOTS;
}

static struct script_call look_up(struct thread_area *area, uint64_t frame)
{
    uint64_t object =
        peek(area, frame + process.header->scripts.code) & ~(uint64_t)SCRIPT_CODE_TAGS;
    uint64_t identity = identity_of(area, object);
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
                             peek(area, frame + process.header->scripts.previous) ==
                                 frame_sp(frame_top(area)))) {
            break;
        } else {
            without_scripts = offset - size;
        }
    }
    return frame ? 0 : without_scripts;
}

/* The thread's current frame; or false, if nothing is to be done. */
static bool look(struct thread_area *area, bool entered, uint64_t sp, uint64_t rdi, uint64_t *frame)
{
    if (entered)
        note_state(&area->scripts, sp + 2 * sizeof sp, rdi);
    uint64_t state = entered ? 0 : current_state(&area->scripts, sp);
    *frame = state ? current_frame(area, state) : 0;
    return state;
}

void scripts_follow(struct thread_area *area, bool entered)
{
    struct script_state *s = &area->scripts;
    uint64_t frame;
    if (s->mapping_changes != process.mapping_changes) {
        s->mapping_changes = process.mapping_changes;
        memset(area->script_pages, 0, sizeof area->script_pages);
    }
    if (!look(area, entered, area->live->general[RSP], area->live->general[RDI], &frame))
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
    if (!look(area, entered, sp, rdi, &frame))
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
