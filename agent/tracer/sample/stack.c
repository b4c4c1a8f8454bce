#include "agent/tracer/sample/stack.h"

static void push_function(struct stack *stack, struct symbols *symbols, uint32_t function,
                          uint64_t offset)
{
    struct place entry = symbols_function_place(symbols, function, 0);
    vector_push(&stack->frames,
                (struct stack_frame){ { entry.object, entry.address + offset }, entry.address });
}

/* Pushes the heap frames, of the `left` innermost, that are run by a machine frame at or above an
 * address. Returns how many are left then. */
static size_t push_heap_frames(struct stack *stack, struct symbols *symbols,
                               const struct heap_stack *heap, size_t left, uint64_t lowest)
{
    for (; left && heap->frames[left - 1].anchor >= lowest; left--)
        push_function(stack, symbols, heap->frames[left - 1].function, 0);
    return left;
}

/* Returns whether its code is known. */
static bool push_machine_frame(struct stack *stack, const struct unwinder *u, uint64_t address)
{
    const struct object *object;
    struct stack_frame frame = { 0 };
    bool known = unwinder_place(u, address, &object, &frame.place);
    if (known) {
        const struct extent *extent = object_find_extent(object, frame.place.address);
        if (extent && extent->kind == EXTENT_PLT && stack->frames.count)
            return true; /* a stub's time is its caller's */
        frame.function = object_function_start(object, frame.place.address);
    }
    vector_push(&stack->frames, frame);
    return known;
}

bool stack_unwind(struct stack *stack, struct symbols *symbols, struct unwinder *u,
                  const struct thread_snapshot *snapshot, const struct heap_stack *heap)
{
    struct unwound_frame frames[STACK_MAX_DEPTH];
    struct frame_meaning meanings[STACK_MAX_DEPTH];
    size_t depth =
        unwinder_walk_explained(u, snapshot, frames, meanings, COUNT_OF(frames), &stack->complete);
    bool known = true;
    stack->frames.count = 0;
    size_t left = heap ? heap->count : 0;
    while (depth--) {
        const struct frame_meaning *m = &meanings[depth];
        for (uint32_t i = 0; i < m->count; i++)
            push_function(stack, symbols, m->functions[i], i == 0 && m->replaces ? m->offset : 0);
        bool returns_here = depth > 0 && !frames[depth].interrupted;
        known = m->replaces || push_machine_frame(stack, u, frames[depth].pc - returns_here);
        uint64_t sp = depth ? frames[depth - 1].cfa : 0;
        if (sp || !depth)
            left = push_heap_frames(stack, symbols, heap, left, sp);
    }
    return known;
}
