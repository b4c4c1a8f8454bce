#include "schema/formats/stacks.h"

#include "schema/analysis/apportion.h"
#include "schema/analysis/tree.h"

static void add_frame(struct stacks *s, uint32_t parent, uint32_t function)
{
    if (s->frames.items[parent].depth == STACKS_MAX_DEPTH)
        parent = s->frames.items[parent].parent;
    struct stack_frame frame = { function, parent, s->frames.items[parent].depth + 1,
                                 s->first[function] };
    s->first[function] = s->frames.count;
    vector_push(&s->frames, frame);
}

/* Gives each function that the tree left out a frame: under a caller if it has one. */
static void add_missing(struct stacks *s, const struct analysis *a)
{
    bool *visited = xcalloc(a->function_count, sizeof *visited);
    for (uint32_t frame = 1, orphan = 0; orphan < a->function_count;) {
        if (frame == s->frames.count) {
            if (a->functions[orphan].present && !s->first[orphan])
                add_frame(s, 0, orphan);
            orphan++;
            continue;
        }
        uint32_t function = s->frames.items[frame].function;
        struct arc_list callees = analysis_callees(a, function);
        for (size_t i = 0; !visited[function] && i < callees.count; i++)
            if (!s->first[callees.items[i]->callee])
                add_frame(s, frame, callees.items[i]->callee);
        visited[function] = true;
        frame++;
    }
    free(visited);
}

/* Scales what the tree gives to the frames of one function, so that it adds up to `self`. */
static void settle(struct stacks *s, uint32_t function, const int64_t *self, uint32_t event_count)
{
    VECTOR(int64_t) shares = { 0 };
    for (uint32_t e = 0; e < event_count; e++) {
        int64_t sum = 0;
        shares.count = 0;
        for (uint32_t frame = s->first[function]; frame; frame = s->frames.items[frame].next) {
            vector_push(&shares, s->self[(size_t)frame * event_count + e]);
            cost_add(&sum, &shares.items[shares.count - 1], 1);
        }
        if (sum == self[e])
            continue;
        apportion(self[e], shares.items, shares.items, shares.count);
        uint32_t frame = s->first[function];
        for (size_t i = 0; i < shares.count; i++, frame = s->frames.items[frame].next)
            s->self[(size_t)frame * event_count + e] = shares.items[i];
    }
    vector_free(&shares);
}

struct stacks stacks_new(const struct profile *p)
{
    struct analysis *a = analysis_new(p, 0, 0);
    struct tree *t = tree_new(a);
    struct stacks s = { .first = xcalloc(a->function_count, sizeof *s.first),
                        .estimated = t->estimated };
    vector_push(&s.frames, (struct stack_frame){ 0 });
    for (uint32_t node = 1; node < t->nodes.count; node++)
        add_frame(&s, t->nodes.items[node].parent, t->nodes.items[node].function);
    add_missing(&s, a);

    s.self = xcalloc(s.frames.count, p->event_count * sizeof *s.self);
    for (uint32_t node = 1; node < t->nodes.count; node++)
        tree_self(t, node, &s.self[(size_t)node * p->event_count]);
    for (uint32_t function = 0; function < a->function_count; function++)
        if (s.first[function])
            settle(&s, function, a->functions[function].self, p->event_count);
    tree_free(t);
    analysis_free(a);
    return s;
}

void stacks_free(struct stacks *s)
{
    vector_free(&s->frames);
    free(s->first);
    free(s->self);
}
