/* cycles.c - Tarjan's strongly connected components, on a stack of our own: call chains in a file
 * can be deeper than the machine's. */
#include "schema/analysis/cycles.h"

#include <sys/param.h>

#define SETTLED UINT32_MAX

struct visit {
    uint32_t order;  /* from 1; SETTLED once its component is known */
    uint32_t lowest; /* the earliest unsettled function that it reaches */
    uint32_t next_arc;
};

struct search {
    struct analysis *analysis;
    struct visit *visits;
    VECTOR(uint32_t) path, unsettled;
    uint32_t clock;
};

static void enter(struct search *s, uint32_t function)
{
    s->visits[function].order = s->visits[function].lowest = ++s->clock;
    vector_push(&s->path, function);
    vector_push(&s->unsettled, function);
}

static void settle(struct search *s, uint32_t head)
{
    bool alone = s->unsettled.items[s->unsettled.count - 1] == head;
    uint32_t cycle = alone ? 0 : ++s->analysis->cycle_count, member;
    do {
        member = s->unsettled.items[--s->unsettled.count];
        s->visits[member].order = SETTLED;
        s->analysis->functions[member].cycle = cycle;
    } while (member != head);
}

static void step(struct search *s)
{
    uint32_t function = s->path.items[s->path.count - 1];
    struct visit *v = &s->visits[function];
    struct arc_list callees = analysis_callees(s->analysis, function);
    if (v->next_arc < callees.count) {
        uint32_t callee = callees.items[v->next_arc++]->callee;
        if (s->visits[callee].order)
            v->lowest = MIN(v->lowest, s->visits[callee].order);
        else
            enter(s, callee);
        return;
    }
    if (--s->path.count) {
        struct visit *caller = &s->visits[s->path.items[s->path.count - 1]];
        caller->lowest = MIN(caller->lowest, v->lowest);
    }
    if (v->lowest == v->order)
        settle(s, function);
}

void cycles_find(struct analysis *a)
{
    struct search s = { .analysis = a, .visits = xcalloc(a->function_count, sizeof *s.visits) };
    for (uint32_t function = 0; function < a->function_count; function++) {
        if (!s.visits[function].order)
            enter(&s, function);
        while (s.path.count)
            step(&s);
    }
    vector_free(&s.path);
    vector_free(&s.unsettled);
    free(s.visits);
}
