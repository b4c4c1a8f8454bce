/* import_stack.c - turns whole stacks into self costs, arcs and paths. Stacks say nothing of how
 * often a call was made, so the counts of calls stay 0. Inclusive costs follow from the paths. */
#include "schema/formats/import.h"

#include <string.h>

struct profile_position import_nameless(struct profile *p, uint32_t object, uint64_t offset)
{
    char *name = xasprintf("%s%s0x%jx", object ? basename(p->objects.items[object].path) : "",
                           object ? "+" : "", (uintmax_t)offset);
    struct profile_position frame = { .function = profile_function(p, name, object, 0) };
    free(name);
    return frame;
}

uint64_t import_nameless_offset(const struct profile *p, const struct profile_function *f)
{
    const char *file = basename(p->objects.items[f->object].path);
    if (!f->object || f->address || strcmp(p->meta.engine, IMPORT_PPROF_ENGINE) != 0 ||
        strncmp(f->name, file, strlen(file)) != 0 || f->name[strlen(file)] != '+')
        return 0;
    return strtoull(f->name + strlen(file) + 1, NULL, 16);
}

void import_stack(struct profile *p, struct profile_part *part,
                  const struct profile_position *frames, size_t depth, const int64_t *cost)
{
    static const struct profile_position unknown;
    if (depth == 0) {
        frames = &unknown;
        depth = 1;
    }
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
