#include "agent/runtime/count/stacks.h"

#include "agent/runtime/count/tree.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

enum { HEADROOM_FRAMES = UNCHECKED_FRAMES + 4 };

/* All call stacks that have been suspended, in a treap by their keys. Under the lock. */
static struct call_stack *registry;
static bool forgotten;

const struct stack_hooks *stack_hooks;

void stacks_open(void)
{
    registry = NULL;
    forgotten = false;
}

void stacks_forget(void)
{
    registry = NULL;
    forgotten = true;
}

static bool is_before(const struct call_stack *a, const struct call_stack *b)
{
    return a->key != b->key ? a->key < b->key : a < b;
}

static bool outranks(const struct call_stack *a, const struct call_stack *b)
{
    return hash_word((uint64_t)a ^ a->key) > hash_word((uint64_t)b ^ b->key);
}

static void enrol(struct call_stack *stack)
{
    struct call_stack **link = &registry, **lower = &stack->lower, **higher = &stack->higher;
    while (*link && outranks(*link, stack))
        link = is_before(stack, *link) ? &(*link)->lower : &(*link)->higher;
    for (struct call_stack *rest = *link; rest;) {
        if (is_before(rest, stack))
            *lower = rest, lower = &rest->higher, rest = rest->higher;
        else
            *higher = rest, higher = &rest->lower, rest = rest->lower;
    }
    *lower = *higher = NULL;
    *link = stack;
}

static void strike_off(struct call_stack *stack)
{
    struct call_stack **link = &registry, *lower = stack->lower, *higher = stack->higher;
    while (!forgotten && *link != stack)
        link = is_before(stack, *link) ? &(*link)->lower : &(*link)->higher;
    while (!forgotten && lower && higher) {
        if (outranks(lower, higher))
            *link = lower, link = &lower->higher, lower = lower->higher;
        else
            *link = higher, link = &higher->lower, higher = higher->lower;
    }
    *link = forgotten ? NULL : lower ?: higher;
    stack->key = 0;
}

static struct call_stack *neighbour(const struct call_stack *of, bool higher)
{
    struct call_stack *best = NULL;
    for (struct call_stack *at = registry; at;) {
        bool beyond = higher ? is_before(of, at) : is_before(at, of);
        best = beyond ? at : best;
        at = beyond == higher ? at->lower : at->higher;
    }
    return best;
}

/* A key is near the top of its stack, and so lies above most addresses on it. */
unsigned stacks_near(uint64_t sp, struct call_stack *found[STACK_NEIGHBOURS])
{
    struct call_stack here = { .key = sp };
    const struct call_stack *last[2] = { &here, &here };
    unsigned count = 0;
    for (unsigned turn = 1; turn <= STACK_NEIGHBOURS; turn++) {
        struct call_stack *next = last[turn % 2] ? neighbour(last[turn % 2], turn % 2) : NULL;
        last[turn % 2] = next;
        if (next && next->state == STACK_SUSPENDED)
            found[count++] = next;
    }
    return count;
}

struct call_stack *stacks_find(uint64_t key)
{
    struct call_stack *at = neighbour(&(struct call_stack){ .key = key - 1 }, true);
    while (at && at->key == key && at->state != STACK_SUSPENDED)
        at = neighbour(at, true);
    return at && at->key == key ? at : NULL;
}

void stack_set_key(struct call_stack *stack, uint64_t key)
{
    if (stack->key)
        strike_off(stack);
    stack->key = key;
    enrol(stack);
}

void stack_discard(struct call_stack *stack)
{
    struct thread_area *owner = process.areas[stack->area_number];
    uint8_t suspended = STACK_SUSPENDED;
    if (!atomic_compare_exchange_strong(&stack->state, &suspended, STACK_DISCARDED))
        return;
    if (stack->key)
        strike_off(stack);
    stack->next = owner->discarded;
    owner->discarded = offset_in_area(owner, stack);
}

/* Frames come in powers of two of bytes. A free run is zeroes, but for the link to the next. */
static unsigned order_of(uint64_t bytes)
{
    return 64 - __builtin_clzll(bytes - 1);
}

uint32_t stacks_lend(struct thread_area *area, uint64_t bytes)
{
    unsigned order = order_of(bytes);
    if (bytes > process.layout.max_frame_bytes)
        return 0;
    uint32_t offset = area->free_frames[order];
    if (offset) {
        area->free_frames[order] = frame_at(area, offset)->sp;
        area->free_frame_bytes -= 1u << order;
        return offset;
    }
    if (area->frame_bytes + (1ul << order) > process.layout.max_frame_bytes)
        return 0;
    area->frame_bytes += 1u << order;
    return process.layout.frames + area->frame_bytes - (1u << order);
}

static void free_frames(struct thread_area *area, uint32_t offset, uint64_t bytes)
{
    frame_at(area, offset)->sp = area->free_frames[order_of(bytes)];
    area->free_frames[order_of(bytes)] = offset;
    area->free_frame_bytes += 1u << order_of(bytes);
}

void stacks_take_back(struct thread_area *area, uint32_t offset, uint64_t bytes)
{
    memset(in_area(area, offset), 0, bytes);
    free_frames(area, offset, bytes);
}

static void pop(struct thread_area *area, struct call_stack *stack)
{
    struct frame *frame = frame_at(area, stack->top);
    struct frame *below = frame_at(area, stack->top - process.layout.frame_size);
    struct node *node = node_at(area, frame->node);
    node->calls++;
    for (uint32_t column = 0; column < process.layout.columns; column++) {
        node->cost[column] += frame->cost[column];
        below->cost[column] += frame->cost[column];
        frame->cost[column] = 0;
    }
    frame->node = 0;
    stack->top -= process.layout.frame_size;
}

void stack_pop(struct thread_area *area)
{
    if (area->measure.running)
        stack_hooks->popping(area);
    pop(area, stack_running(area));
}

static void release(struct thread_area *area, struct call_stack *stack)
{
    if (stack->measured || area->measure.running)
        stack_hooks->freeing(area, stack);
    while (!stack_is_empty(stack))
        pop(area, stack);
    stack->state = STACK_FREE;
    free_frames(area, stack->bottom, stack->end - stack->bottom);
    stack->next = area->free_stacks;
    area->free_stacks = offset_in_area(area, stack);
    if (area->stack == area->free_stacks)
        area->stack = 0;
}

/* One that has been discarded is left to the sweep. */
void stack_close(struct thread_area *area, struct call_stack *stack)
{
    if (stack->key) {
        process_lock(area);
        if (stack->key)
            strike_off(stack);
        process_unlock();
    }
    if (stack->state != STACK_DISCARDED)
        release(area, stack);
}

static void sweep(struct thread_area *area)
{
    if (!area->discarded)
        return;
    process_lock(area);
    uint32_t next = atomic_exchange(&area->discarded, 0);
    process_unlock();
    while (next) {
        struct call_stack *stack = in_area(area, next);
        next = stack->next;
        release(area, stack);
    }
}

void stacks_close_others(struct thread_area *area)
{
    struct call_stack *stacks = in_area(area, process.layout.stacks);
    for (uint32_t i = 0; i < area->stack_count; i++)
        if (stacks[i].state == STACK_SUSPENDED)
            stack_close(area, &stacks[i]);
    sweep(area);
    if (area->stack)
        stack_running(area)->interrupted = 0;
}

void stacks_close_all(struct thread_area *area)
{
    stacks_close_others(area);
    if (area->stack)
        stack_close(area, stack_running(area));
}

void stacks_abandon(struct thread_area *area)
{
    struct call_stack *stacks = in_area(area, process.layout.stacks);
    area->discarded = 0;
    for (uint32_t i = 0; i < area->stack_count; i++)
        if (stacks[i].state != STACK_FREE)
            release(area, &stacks[i]);
}

static uint64_t first_bytes(void)
{
    return 1ul << order_of(2ul * HEADROOM_FRAMES * process.layout.frame_size);
}

/* Without room the suspended ones go, and are found again by unwinding. Many may be of fibers that
 * have ended, so they leave a quarter of the room for the running one to grow in. */
bool stack_begin(struct thread_area *area, enum variant variant, bool whole)
{
    const struct arena_layout *l = &process.layout;
    sweep(area);
    if ((!area->free_stacks && area->stack_count == l->max_stacks) ||
        area->frame_bytes - area->free_frame_bytes > l->max_frame_bytes - l->max_frame_bytes / 4)
        stacks_close_others(area);
    uint32_t bottom = stacks_lend(area, first_bytes());
    if (!bottom) {
        stacks_close_others(area);
        bottom = stacks_lend(area, first_bytes());
    }
    if (!bottom) {
        process_leave(LEAVE_MEMORY_CAP, 0);
        return false;
    }
    area->stack = area->free_stacks ?: l->stacks + area->stack_count++ * sizeof(struct call_stack);
    struct call_stack *stack = stack_running(area);
    area->free_stacks = area->free_stacks ? stack->next : 0;
    *stack = (struct call_stack){ bottom,
                                  bottom,
                                  bottom + first_bytes(),
                                  STACK_RUNNING,
                                  .variant = variant,
                                  .whole = whole,
                                  .area_number = area->number };
    frame_at(area, bottom)->node = l->nodes;
    return true;
}

static uint32_t recent_place(uint64_t sp)
{
    return hash_word(sp) % RECENT_ENTRIES;
}

void stack_suspend(struct thread_area *area)
{
    stack_put_down_calls(area);
    struct call_stack *stack = stack_running(area);
    uint64_t sp = frame_sp(frame_at(area, frame_of_call(area, stack->top)));
    area->recent_stacks[recent_place(sp)] = area->previous_stack = area->stack;
    area->stack = 0;
    atomic_store_explicit(&stack->state, STACK_SUSPENDED, memory_order_release);
    if (stack->key || stack_is_empty(stack))
        return;
    process_lock(area);
    stack->key = frame_sp(frame_at(area, stack->bottom + process.layout.frame_size)) ?: 1;
    enrol(stack);
    process_unlock();
}

struct call_stack *stacks_recall(const struct thread_area *area, uint64_t sp)
{
    uint32_t offset = area->recent_stacks[recent_place(sp)];
    struct call_stack *stack = in_area(area, offset);
    return offset && stack->state == STACK_SUSPENDED ? stack : NULL;
}

/* Another thread that took it for its own fiber's may just have discarded it. */
bool stack_claim(struct call_stack *stack)
{
    uint8_t suspended = STACK_SUSPENDED;
    if (process.header->contents.areas > 1 || stack->state != STACK_SUSPENDED)
        return atomic_compare_exchange_strong(&stack->state, &suspended, STACK_RUNNING);
    atomic_store_explicit(&stack->state, STACK_RUNNING, memory_order_relaxed);
    return true;
}

void stack_resume(struct thread_area *area, struct call_stack *stack)
{
    if (stack_claim(stack))
        area->stack = offset_in_area(area, stack);
    else
        stack_begin(area, stack->variant, false);
    stack_take_up_calls(area);
}

static uint32_t limit_of(const struct call_stack *stack)
{
    return stack->end - HEADROOM_FRAMES * process.layout.frame_size;
}

uint64_t stack_limit(const struct thread_area *area)
{
    return (uint64_t)in_area(area, limit_of(stack_running(area)));
}

/* The newest run grows where it is, but not to a size of which one is free: else each new thread or
 * stay would leave one more behind. */
static bool grow(struct thread_area *area, struct call_stack *stack)
{
    const struct arena_layout *l = &process.layout;
    uint32_t bytes = stack->end - stack->bottom;
    if (stack->end == l->frames + area->frame_bytes && !area->free_frames[order_of(2ul * bytes)] &&
        area->frame_bytes + bytes <= l->max_frame_bytes) {
        area->frame_bytes += bytes;
        stack->end += bytes;
        return true;
    }
    uint32_t bottom = stacks_lend(area, 2ul * bytes), old = stack->bottom;
    if (!bottom)
        return false;
    memcpy(in_area(area, bottom), in_area(area, old), bytes);
    stack->top += bottom - old;
    stack->bottom = bottom;
    stack->end = bottom + 2 * bytes;
    stacks_take_back(area, old, bytes);
    return true;
}

bool stack_push(struct thread_area *area, uint32_t node, uint64_t sp)
{
    struct call_stack *stack = stack_running(area);
    if (stack->top >= limit_of(stack)) {
        stack_put_down_calls(area);
        bool grown = grow(area, stack);
        stack_take_up_calls(area);
        if (!grown)
            return false;
    }
    struct frame *frame = frame_at(area, stack->top + process.layout.frame_size);
    for (uint32_t column = 0; column < process.layout.columns; column++)
        frame->cost[column] = 0;
    frame->sp = sp;
    frame->trail = 0;
    frame->node = node;
    stack->top += process.layout.frame_size;
    if (area->measure.running)
        stack_hooks->pushed(area);
    return true;
}
