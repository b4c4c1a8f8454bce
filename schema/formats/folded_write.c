/* folded_write.c - folded stacks, as flamegraph.pl and speedscope read them. */
#include "schema/formats/export.h"
#include "schema/formats/stacks.h"
#include "schema/formats/text.h"

static void put_stack(const struct profile *p, const struct stacks *s, uint32_t frame,
                      struct buffer *out)
{
    uint32_t functions[STACKS_MAX_DEPTH], depth = 0;
    for (; frame; frame = s->frames.items[frame].parent)
        functions[depth++] = s->frames.items[frame].function;
    while (depth--) {
        text_put_name(out, p->functions.items[functions[depth]].name, ";");
        text_put(out, depth ? ";" : " ");
    }
}

bool export_folded(const struct profile *p, uint32_t event, struct buffer *out)
{
    struct stacks s = stacks_new(p);
    for (uint32_t frame = 1; frame < s.frames.count; frame++) {
        int64_t cost = s.self[(size_t)frame * p->event_count + event];
        if (cost <= 0) /* the format has no negative counts */
            continue;
        put_stack(p, &s, frame, out);
        text_put_number(out, cost);
        text_put(out, "\n");
    }
    stacks_free(&s);
    return s.estimated;
}
