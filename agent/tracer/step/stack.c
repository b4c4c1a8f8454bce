#include "agent/tracer/step/stack.h"

#include <string.h>

#include "agent/model/paths.h"

void stack_free(struct stack *stack)
{
    while (stack) {
        struct stack *interrupted = stack->interrupted;
        vector_free(&stack->frames);
        free(stack);
        stack = interrupted;
    }
}

size_t stack_chain_start(const struct stack *stack, size_t depth)
{
    size_t start = depth - 1;
    while (frame_is_tail(&stack->frames.items[start]))
        start--;
    return start;
}

size_t stack_find_return(const struct stack *stack, uint64_t app_pc, uint64_t sp, uint64_t slack)
{
    size_t start = stack_chain_start(stack, stack->frames.count);
    const struct frame *call = &stack->frames.items[start];
    return call->return_pc == app_pc && is_closer_than(slack, sp, call->sp) ? start : 0;
}

bool stack_has_return_address_at(const struct stack *stack, uint64_t sp)
{
    for (size_t depth = stack->frames.count; depth-- > 0;) {
        const struct frame *frame = &stack->frames.items[depth];
        if (!frame_is_tail(frame) && frame->sp > sp)
            return frame->kind == FRAME_CALL && frame->sp == sp + sizeof sp;
    }
    return false;
}

/* A chain has the memory from where it made its call in progress, if any, up to where it was called
 * itself. That is no help for a root, nor if the call was made on another stack. */
static bool chain_holds(const struct frame *first, const struct frame *callee, uint64_t sp,
                        uint64_t reach)
{
    bool near_callee = callee && sp >= callee->sp && sp - callee->sp < reach;
    if (first->kind == FRAME_ROOT)
        return callee ? near_callee : is_closer_than(reach, sp, first->sp);
    if (sp >= first->sp)
        return false;
    bool callee_is_here =
        callee && callee->sp < first->sp && first->sp - callee->sp <= PATHS_FRAME_BYTES;
    if (callee_is_here && sp < callee->sp)
        return false;
    return near_callee || first->sp - sp < reach;
}

size_t stack_find_frame(const struct stack *stack, const struct location *at, uint64_t sp,
                        uint64_t reach)
{
    const struct frame *frames = stack->frames.items, *callee = NULL;
    for (size_t end = stack->frames.count; end > 0;) {
        size_t start = stack_chain_start(stack, end);
        if (chain_holds(&frames[start], callee, sp, reach))
            for (size_t depth = end; depth > start; depth--)
                if (is_same_function(&frames[depth - 1].function, &at->function))
                    return depth;
        callee = &frames[start];
        end = start;
    }
    return 0;
}

void stack_pool_inherit(struct stack_pool *pool, const struct stack_pool *parent)
{
    for (size_t i = 0; i < parent->stacks.count; i++) {
        const struct stack *original = parent->stacks.items[i];
        struct stack *copy = xcalloc(1, sizeof(*copy));
        copy->whole = original->whole;
        for (size_t depth = 0; depth < original->frames.count; depth++)
            vector_push(&copy->frames, original->frames.items[depth]);
        stack_pool_add(pool, copy);
    }
}

void stack_pool_add(struct stack_pool *pool, struct stack *stack)
{
    vector_push(&pool->stacks, stack);
}

struct stack *stack_pool_take(struct stack_pool *pool, size_t index)
{
    struct stack **slot = &pool->stacks.items[index], *stack = *slot;
    memmove(slot, slot + 1, (--pool->stacks.count - index) * sizeof(struct stack *));
    return stack;
}

void stack_pool_supersede(struct stack_pool *pool, uint64_t sp)
{
    enum { SAME_START_BYTES = 256 };
    for (size_t i = pool->stacks.count; i-- > 0;)
        if (is_closer_than(SAME_START_BYTES, pool->stacks.items[i]->frames.items[0].sp, sp))
            stack_free(stack_pool_take(pool, i));
}

void stack_pool_clear(struct stack_pool *pool)
{
    for (size_t i = 0; i < pool->stacks.count; i++)
        stack_free(pool->stacks.items[i]);
    vector_free(&pool->stacks);
}
