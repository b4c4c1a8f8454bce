/* nodes.h - the ways from one part of a thread's tree (see agent/abi/tree.h) to another. */
#ifndef AGENT_RUNTIME_COUNT_NODES_H
#define AGENT_RUNTIME_COUNT_NODES_H

#include "agent/runtime/cache/functions.h"

static inline struct node *node_at(const struct thread_area *area, uint32_t offset)
{
    return in_area(area, offset);
}

static inline struct origin *origin_of(const struct thread_area *area, uint32_t node)
{
    return (struct origin *)in_area(area, process.layout.origins) +
           node_number(&process.layout, node);
}

static inline struct context *context_numbered(const struct thread_area *area, uint32_t number)
{
    return (struct context *)in_area(area, process.layout.contexts) + number;
}

/* The context that a node leads to. */
static inline struct context *context_of(const struct thread_area *area, uint32_t node)
{
    return context_numbered(area, origin_of(area, node)->callee);
}

/* NULL for context 0. */
static inline struct function *function_of(const struct context *context)
{
    return functions.by_number[context->function];
}

/* What an empty slot holds: a make-believe node, whose entry leads to the runtime. */
static inline uint32_t sentinel_of(uint32_t slot)
{
    return process.layout.sentinels + slot * sizeof(uint64_t);
}

static inline bool is_sentinel(uint32_t node)
{
    return node < process.layout.nodes;
}

#endif
