#include "agent/tracer/sample/stack.h"

bool stack_unwind(struct stack *stack, struct unwinder *u, const struct thread_snapshot *snapshot)
{
    struct unwound_frame frames[STACK_MAX_DEPTH];
    size_t depth = unwinder_walk_snapshot(u, snapshot, frames, COUNT_OF(frames), &stack->complete);
    bool known = true;
    stack->frames.count = 0;
    while (depth--) {
        bool returns_here = depth > 0 && !frames[depth].interrupted;
        const struct object *object;
        struct stack_frame frame = { 0 };
        known = unwinder_place(u, frames[depth].pc - returns_here, &object, &frame.place);
        if (known) {
            const struct extent *extent = object_find_extent(object, frame.place.address);
            if (extent && extent->kind == EXTENT_PLT && stack->frames.count)
                continue; /* a stub's time is its caller's */
            frame.function = object_function_start(object, frame.place.address);
        }
        vector_push(&stack->frames, frame);
    }
    return known;
}
