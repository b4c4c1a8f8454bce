/* findings_heap.c - the call paths that allocated. Many programs allocate in one small function, so
 * its callers are what tells. */
#include <string.h>
#include <sys/param.h>

#include "common/buffer.h"
#include "ctl/view/findings.h"
#include "ctl/view/heading.h"
#include "ctl/view/shorten.h"
#include "schema/analysis/tree.h"

enum { FIGURE_COLUMNS = 36, LEAST_ROOM = 40, LEAST_NAME = 24 };

struct allocating {
    uint32_t node;
    int64_t count;
};

struct paths {
    struct tree *tree;
    VECTOR(struct allocating) list;
};

static int compare_counts(const void *left, const void *right)
{
    const struct allocating *a = left, *b = right;
    return (a->count < b->count) - (a->count > b->count)
               ?: (a->node > b->node) - (a->node < b->node);
}

static struct paths find_paths(const struct view *v, const struct metric *m, size_t limit)
{
    struct paths p = { .tree = tree_new(v->analysis) };
    for (uint32_t node = 1; !p.tree->estimated && node < p.tree->nodes.count; node++) {
        int64_t self[PROFILE_MAX_EVENTS];
        tree_self(p.tree, node, self);
        if (metric_count(m, self) > 0)
            vector_push(&p.list, (struct allocating){ node, metric_count(m, self) });
    }
    if (p.list.count)
        qsort(p.list.items, p.list.count, sizeof *p.list.items, compare_counts);
    p.list.count = limit ? MIN(limit, p.list.count) : p.list.count;
    return p;
}

static void free_paths(struct paths *p)
{
    tree_free(p->tree);
    vector_free(&p->list);
}

/* The innermost function, and as many of its callers as there is room for. */
static void add_path_cell(struct grid *g, const struct view *v, const struct tree *t, uint32_t node,
                          int room)
{
    struct buffer text = { 0 };
    for (; node; node = t->nodes.items[node].parent) {
        char *name =
            shorten_name(view_name(v, t->nodes.items[node].function), MAX(room / 3, LEAST_NAME));
        bool fits = !text.size || terminal_columns(text.data) + 3 + terminal_columns(name) <= room;
        if (fits)
            buffer_printf(&text, "%s%s", text.size ? " < " : "", name);
        free(name);
        if (!fits)
            break;
    }
    grid_text(g, "%s", text.data);
    buffer_free(&text);
}

void allocations_print(FILE *out, const struct view *v, size_t limit)
{
    const struct metric *m = view_leader(v);
    int allocs = profile_find_event(v->profile, "Allocs");
    bool with_allocs = allocs >= 0 && m != &v->metrics.items[allocs];
    struct paths p = find_paths(v, m, limit);
    struct grid g = { 0 };
    if (p.list.count) {
        grid_column(&g, COLUMN_EXACT, "%s", m->name);
        grid_column(&g, COLUMN_NUMBER, "%%");
        grid_column(&g, COLUMN_OPTIONAL, "Allocs");
        grid_column(&g, COLUMN_CODE, "Allocated in < called from");
    }
    for (size_t i = 0; i < p.list.count; i++) {
        int64_t self[PROFILE_MAX_EVENTS];
        tree_self(p.tree, p.list.items[i].node, self);
        view_cell_cost(&g, v, m, self);
        view_cell_share(&g, v, m, self);
        view_cell_cost(&g, v, with_allocs ? &v->metrics.items[allocs] : m,
                       with_allocs ? self : NULL);
        add_path_cell(&g, v, p.tree, p.list.items[i].node,
                      MAX(terminal_width(out) - FIGURE_COLUMNS, LEAST_ROOM));
    }
    if (p.list.count) {
        grid_print(&g, out);
        fputc('\n', out);
    }
    free_paths(&p);
}

void allocations_add_json(cJSON *root, const struct view *v, size_t limit)
{
    struct paths p = find_paths(v, view_leader(v), limit);
    cJSON *list = cJSON_AddArrayToObject(root, "allocations");
    for (size_t i = 0; i < p.list.count; i++) {
        int64_t self[PROFILE_MAX_EVENTS];
        cJSON *item = json_append_object(list), *path = cJSON_AddArrayToObject(item, "path");
        tree_self(p.tree, p.list.items[i].node, self);
        view_json_cost(item, "self", v, self);
        for (uint32_t node = p.list.items[i].node; node; node = p.tree->nodes.items[node].parent)
            cJSON_AddItemToArray(
                path, cJSON_CreateString(view_name(v, p.tree->nodes.items[node].function)));
    }
    free_paths(&p);
}
