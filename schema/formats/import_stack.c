/* import_stack.c - turns whole stacks into self costs, arcs and paths. Stacks say nothing of how
 * often a call was made, so the counts of calls stay 0. Inclusive costs follow from the paths. */
#include "schema/formats/import.h"

void import_stack(struct profile *p, struct profile_part *part,
                  const struct profile_position *frames, size_t depth, const int64_t *cost)
{
    struct profile_path path = { .parent = PROFILE_NO_PARENT };
    for (size_t i = 0; i < depth; i++) {
        path.function = frames[i].function;
        path.parent = table_intern(&part->paths, &path);
        struct profile_inclusive *value = table_value(&part->paths, path.parent);
        cost_add(value->cost, cost, p->event_count);
        if (i == 0)
            continue;
        value = table_at(&part->calls, &(struct profile_call){ frames[i - 1], path.function });
        cost_add(value->cost, cost, p->event_count);
    }
    cost_add(table_at(&part->self, &frames[depth - 1]), cost, p->event_count);
}
