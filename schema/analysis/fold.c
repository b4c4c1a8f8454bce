#include "schema/analysis/fold.h"

#include <string.h>

#include "schema/analysis/cost.h"
#include "schema/analysis/tree.h"
#include "schema/profile/languages.h"

struct folded {
    struct profile profile; /* first, so that one converts to the other */
    VECTOR(struct profile_part *) own_parts;
};

bool fold_keeps(const struct profile *p, uint32_t function)
{
    return language_of_object(p->objects.items[p->functions.items[function].object].path);
}

bool fold_applies(const struct profile *p)
{
    for (size_t i = 0; i < p->parts.count; i++)
        if (p->parts.items[i]->calls.count && !p->parts.items[i]->paths.count)
            return false;
    for (size_t i = 0; i < p->objects.count; i++)
        if (language_of_object(p->objects.items[i].path))
            return true;
    return false;
}

static bool has_kept_function(const struct profile_part *part, const bool *kept)
{
    for (uint32_t row = 0; row < part->paths.count; row++)
        if (kept[((const struct profile_path *)table_key(&part->paths, row))->function])
            return true;
    for (uint32_t row = 0; row < part->self.count; row++)
        if (kept[((const struct profile_position *)table_key(&part->self, row))->function])
            return true;
    return false;
}

static struct profile_part *empty_like(const struct profile_part *from)
{
    struct profile_part *part = xcalloc(1, sizeof *part);
    *part = *from;
    struct table *tables[] = { &part->self, &part->calls, &part->paths, &part->jumps,
                               &part->inclusive };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_init(tables[i], tables[i]->key_size, tables[i]->row_size - tables[i]->key_size);
    return part;
}

/* Native nodes that only lead to a language's functions are left with nothing, and go. */
static void drop_empty_paths(struct table *paths, uint32_t event_count)
{
    struct table all = *paths;
    uint32_t *rows = xcalloc(all.count, sizeof *rows);
    table_init(paths, all.key_size, all.row_size - all.key_size);
    for (uint32_t row = 0; row < all.count; row++) {
        struct profile_path path = *(const struct profile_path *)table_key(&all, row);
        const struct profile_inclusive *value = table_value(&all, row);
        path.parent = path.parent == PROFILE_NO_PARENT ? path.parent : rows[path.parent];
        rows[row] = path.parent;
        if (cost_is_zero(value->cost, event_count) && !value->calls)
            continue;
        rows[row] = table_intern(paths, &path);
        inclusive_add(table_value(paths, rows[row]), value->calls, value->cost, event_count);
    }
    table_free(&all);
    free(rows);
}

/* Gives each node of the tree the path that its own cost goes to. */
static void fold_tree(const struct profile *p, const struct tree *t, const bool *kept,
                      struct profile_part *part)
{
    struct {
        uint32_t row;
        bool inside; /* it or one of its callers is kept */
    } *to = xcalloc(t->nodes.count, sizeof *to);
    to[0].row = PROFILE_NO_PARENT;
    for (uint32_t node = 1; node < t->nodes.count; node++) {
        const struct tree_node *at = &t->nodes.items[node];
        to[node] = to[at->parent];
        int64_t self[PROFILE_MAX_EVENTS], calls = 0;
        if (kept[at->function] || !to[node].inside) {
            bool starts = kept[at->function] && !to[node].inside;
            struct profile_path path = { starts ? PROFILE_NO_PARENT : to[node].row, at->function };
            to[node].row = table_intern(&part->paths, &path);
            to[node].inside = kept[at->function];
            calls = at->calls;
        }
        uint32_t f = ((const struct profile_path *)table_key(&part->paths, to[node].row))->function;
        struct profile_position position = { .function = f,
                                             .file = p->functions.items[f].file,
                                             .line = p->functions.items[f].line };
        tree_self(t, node, self);
        if (!cost_is_zero(self, t->event_count))
            cost_add(table_at(&part->self, &position), self, t->event_count);
        inclusive_add(table_value(&part->paths, to[node].row), calls, self, t->event_count);
    }
    free(to);
}

static void make_paths_inclusive(struct table *paths, uint32_t event_count)
{
    for (uint32_t row = paths->count; row-- > 0;) {
        uint32_t parent = ((const struct profile_path *)table_key(paths, row))->parent;
        const struct profile_inclusive *value = table_value(paths, row);
        if (parent != PROFILE_NO_PARENT)
            inclusive_add(table_value(paths, parent), 0, value->cost, event_count);
    }
}

/* No arc leads to an outermost function, so its calls are known only from here. */
static void fill_inclusive(const struct profile *p, struct profile_part *part)
{
    uint32_t n = p->event_count;
    int64_t *costs = xcalloc(p->functions.count * n, sizeof *costs);
    struct tree *t = tree_of_parts(&(const struct profile_part *){ part }, 1, n);
    tree_sum_outermost(t, NULL, p->functions.count, costs);
    for (uint32_t node = 1; node < t->nodes.count; node++) {
        uint64_t function = t->nodes.items[node].function;
        struct profile_inclusive *value = table_at(&part->inclusive, &function);
        cost_add(&value->calls, &t->nodes.items[node].calls, 1);
        memcpy(value->cost, costs + function * n, n * sizeof *costs);
    }
    tree_free(t);
    free(costs);
}

struct profile *fold_native(const struct profile *p, bool *estimated)
{
    struct folded *f = xcalloc(1, sizeof *f);
    bool *kept = xcalloc(p->functions.count, sizeof *kept);
    for (uint32_t i = 0; i < p->functions.count; i++)
        kept[i] = fold_keeps(p, i);
    f->profile = *p;
    f->profile.parts.items = xcalloc(p->parts.count + 1, sizeof(struct profile_part *));
    for (size_t i = 0; i < p->parts.count; i++) {
        struct profile_part *part = f->profile.parts.items[i] = p->parts.items[i];
        if (!has_kept_function(part, kept))
            continue;
        part = f->profile.parts.items[i] = empty_like(part);
        vector_push(&f->own_parts, part);
        struct tree *t = tree_of_part(p, i);
        fold_tree(p, t, kept, part);
        make_paths_inclusive(&part->paths, p->event_count);
        drop_empty_paths(&part->paths, p->event_count);
        fill_inclusive(p, part);
        *estimated |= (p->meta.flags & PROFILE_PATHS_CUT) != 0;
        tree_free(t);
    }
    if (f->own_parts.count == p->parts.count)
        f->profile.meta.flags &= ~PROFILE_PATHS_CUT;
    free(kept);
    return &f->profile;
}

void fold_free(struct profile *folded)
{
    struct folded *f = (struct folded *)folded;
    if (!f)
        return;
    for (size_t i = 0; i < f->own_parts.count; i++)
        profile_part_free(f->own_parts.items[i]);
    vector_free(&f->own_parts);
    free(f->profile.parts.items);
    free(f);
}
