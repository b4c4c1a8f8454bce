/* view.c - how costs appear in tables and in JSON. */
#include "ctl/view/view.h"

#include <string.h>

#include "schema/analysis/fold.h"
#include "schema/analysis/names.h"
#include "schema/profile/levels.h"

enum { DEFAULT_EVENTS = 4 };

/* The first few events, or where there are sums of misses, the first one and those. */
static void choose_default_events(struct view *v)
{
    const struct metrics *all = &v->metrics;
    static const struct metric nothing = { .name = "Cost", .description = "" };
    vector_push(&v->shown, all->count ? &all->items[0] : &nothing);
    bool derives = all->count > v->profile->event_count;
    for (uint32_t i = 1; i < v->profile->event_count && i < DEFAULT_EVENTS; i++)
        if (!derives || (view_is_sampled(v) && i < DEFAULT_EVENTS - 1))
            vector_push(&v->shown, &all->items[i]);
    for (uint32_t i = v->profile->event_count; i < all->count; i++)
        if (!metric_is_rate(&all->items[i]) && strcmp(all->items[i].name, "CEst") != 0)
            vector_push(&v->shown, &all->items[i]);
}

/* A program that has freed everything still
 * has a peak, and a deadlock has waits but no blame. */
static void pass_over_empty_events(struct view *v)
{
    for (uint32_t e = 0; e < v->profile->event_count && watched_set_of(v->profile->events[e].name);
         e++) {
        if (v->analysis->totals[e]) {
            view_lead_with(v, &v->metrics.items[e]);
            return;
        }
    }
}

void view_init(struct view *v, const struct profile *p)
{
    *v = (struct view){ .profile = p, .analysis = analysis_new(p, 0, 0) };
    metrics_init(&v->metrics, p);
    choose_default_events(v);
    pass_over_empty_events(v);
}

void view_fold(struct view *v)
{
    if (!fold_applies(v->profile))
        return;
    analysis_free(v->analysis);
    v->profile = v->folded = fold_native(v->profile, &v->estimated);
    v->analysis = analysis_new(v->profile, 0, 0);
}

/* Objects, lines and inlined calls are things of native code. */
bool view_may_fold(const struct view *v, const struct view_settings *s)
{
    return !s->native && !s->inlines && !v->hidden && s->detail == DETAIL_FUNCTIONS &&
           fold_applies(v->profile);
}

void view_release(struct view *v)
{
    analysis_free(v->analysis);
    fold_free(v->folded);
    profile_free(v->owned);
    vector_free(&v->shown);
    free(v->hidden);
    *v = (struct view){ 0 };
}

void view_lead_with(struct view *v, const struct metric *m)
{
    size_t at = 0;
    while (at < v->shown.count && v->shown.items[at] != m)
        at++;
    if (at == v->shown.count)
        vector_push(&v->shown, m);
    for (; at; at--)
        v->shown.items[at] = v->shown.items[at - 1];
    v->shown.items[0] = m;
}

int view_find_function(const struct view *v, const char *typed, uint32_t *out, struct error *err)
{
    int rc = name_find_function(v->analysis, typed, out, err);
    if (rc != -EEXIST)
        return rc;
    terminal_message("%s. This is the first, which costs most.", err->message);
    return 0;
}

bool view_is_sampled(const struct view *v)
{
    return v->profile->meta.flags & PROFILE_SAMPLED;
}

bool view_counts_calls(const struct view *v)
{
    for (size_t i = 0; i < v->analysis->arc_count; i++)
        if (v->analysis->arcs[i].calls)
            return true;
    return false;
}

double view_share(const struct view *v, const struct metric *m, const int64_t *cost)
{
    return metric_share(m, v->analysis, cost);
}

double view_value(const struct view *v, const struct metric *m, const int64_t *cost)
{
    double value = metric_value(m, cost);
    return v->per_calls && !metric_is_rate(m) ? value / (double)v->per_calls : value;
}

void view_cell_cost(struct grid *g, const struct view *v, const struct metric *m,
                    const int64_t *cost)
{
    if (!cost)
        grid_skip(g, 1);
    else if (metric_is_rate(m))
        grid_text(g, "%s", format_percent(metric_value(m, cost)).text);
    else if (metric_is_time(m))
        grid_text(g, "%s", format_duration((int64_t)view_value(v, m, cost)).text);
    else if (v->per_calls)
        grid_amount(g, view_value(v, m, cost));
    else
        grid_count(g, metric_count(m, cost));
}

void view_cell_share(struct grid *g, const struct view *v, const struct metric *m,
                     const int64_t *cost)
{
    if (!cost || metric_is_rate(m))
        grid_skip(g, 1);
    else
        grid_text(g, "%s", format_percent(view_share(v, m, cost)).text);
}

void view_cell_calls(struct grid *g, const struct view *v, int64_t calls)
{
    if (!calls)
        grid_skip(g, 1);
    else if (v->per_calls)
        grid_amount(g, (double)calls / (double)v->per_calls);
    else
        grid_count(g, calls);
}

void view_cell_object(struct grid *g, const struct view *v, uint32_t function)
{
    const struct profile *p = v->profile;
    const struct profile_function *f = &p->functions.items[function];
    if (p->objects.count > 1)
        grid_text(g, "%s", name_base(p->objects.items[f->object].path));
    else
        grid_text(g, "%s", f->file ? name_base(p->files.items[f->file].path) : "");
    grid_style(g, STYLE_DIM);
}

const char *view_object_title(const struct view *v)
{
    return v->profile->objects.count > 1 ? "Object" : "File";
}

static bool belongs_in_json(const struct view *v, const struct metric *m)
{
    bool asked = view_leader(v) == m;
    for (size_t i = 0; v->events_chosen && i < v->shown.count; i++)
        asked |= v->shown.items[i] == m;
    return asked || m < v->metrics.items + v->profile->event_count;
}

void view_json_cost(cJSON *object, const char *key, const struct view *v, const int64_t *cost)
{
    cJSON *whole = cJSON_AddObjectToObject(object, key), *divided = NULL;
    if (v->per_calls) {
        char *name = xasprintf("%s_per_call", key);
        divided = cJSON_AddObjectToObject(object, name);
        free(name);
    }
    for (const struct metric *m = v->metrics.items; m < v->metrics.items + v->metrics.count; m++) {
        if (!belongs_in_json(v, m))
            continue;
        if (metric_is_rate(m))
            cJSON_AddNumberToObject(whole, m->name, metric_value(m, cost));
        else
            json_add_int(whole, m->name, metric_count(m, cost));
        if (divided)
            cJSON_AddNumberToObject(divided, m->name, view_value(v, m, cost));
    }
}

void view_json_identity(cJSON *object, const struct view *v, uint32_t function)
{
    const struct profile_function *f = &v->profile->functions.items[function];
    json_add_string(object, "name", f->name);
    json_add_string(object, "object", v->profile->objects.items[f->object].path);
    json_add_string(object, "file", v->profile->files.items[f->file].path);
    json_add_int(object, "line", f->line);
}

void view_json_function(cJSON *object, const struct view *v, uint32_t function)
{
    const struct function_cost *f = &v->analysis->functions[function];
    view_json_identity(object, v, function);
    json_add_int(object, "calls", f->calls);
    view_json_cost(object, "self", v, f->self);
    view_json_cost(object, "inclusive", v, f->inclusive);
    if (f->cycle)
        json_add_int(object, "cycle", f->cycle);
    if (!view_is_sampled(v))
        return;
    const struct metric *m = view_leader(v);
    cJSON_AddNumberToObject(object, "self_margin",
                            analysis_margin(v->profile, view_share(v, m, f->self)));
    cJSON_AddNumberToObject(object, "inclusive_margin",
                            analysis_margin(v->profile, view_share(v, m, f->inclusive)));
}

void view_json_finish(FILE *out, cJSON *document)
{
    json_print(out, document);
    cJSON_Delete(document);
}
