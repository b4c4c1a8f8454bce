/* view.h - a profile as a command shows it: opened, narrowed, analysed, with its events chosen. */
#ifndef CTL_VIEW_VIEW_H
#define CTL_VIEW_VIEW_H

#include "common/flags.h"
#include "common/json.h"
#include "ctl/view/grid.h"
#include "schema/analysis/metric.h"
#include "schema/formats/import.h"

/* Filled by view_flags and view_stack_flags. */
struct view_settings {
    const char *hub, *events, *per;
    const char *calls[2]; /* only diff takes the second, for its new profile */
    int64_t pid, tid;
    bool inlines, native;
    word_list focus, ignore, without, debug_folders;
    bool *without_found; /* if given, a name need not be in the profile, and is marked if it is */
    enum import_detail detail; /* the least that the command needs of a file */
};
extern const struct flag view_flags[], view_stack_flags[];
void view_settings_free(struct view_settings *s);

struct view {
    const struct profile *profile;
    struct analysis *analysis;
    struct metrics metrics;
    VECTOR(const struct metric *) shown; /* never empty; the first one leads */
    bool events_chosen;
    bool *hidden; /* by function: its object is out of focus. NULL if none is */
    /* With --per, every cost is shown divided by the calls of this function. */
    const char *per_name;
    int64_t per_calls;
    /* With --without, or --focus or --ignore of functions. */
    bool filtered, estimated;
    int64_t unfiltered[PROFILE_MAX_EVENTS];
    struct profile *owned;
    struct profile *folded; /* what `profile` is after view_fold(), or NULL */
};

/* A view of all of p, which it borrows. Do not move a view: it points into itself. */
void view_init(struct view *v, const struct profile *p);
/* Opens a PROFILE argument. Release the view whether or not this fails. */
int view_open(struct view *v, const char *argument, const struct view_settings *s,
              struct error *err);
/* Shows an interpreter by its language's own functions, if it has any. */
void view_fold(struct view *v);
/* Whether neither the settings nor the profile stand in the way of that. */
bool view_may_fold(const struct view *v, const struct view_settings *s);
void view_release(struct view *v);
/* name_find_function(), but among namesakes it takes the costliest, and says so on stderr. */
int view_find_function(const struct view *v, const char *typed, uint32_t *out, struct error *err);
/* Makes a metric the leading one, and shows it if it is not shown yet. */
void view_lead_with(struct view *v, const struct metric *m);

static inline const struct metric *view_leader(const struct view *v)
{
    return v->shown.items[0];
}

static inline const char *view_name(const struct view *v, uint32_t function)
{
    return v->profile->functions.items[function].name;
}

bool view_is_sampled(const struct view *v);
/* Sampled profiles know who called whom, but not how often. */
bool view_counts_calls(const struct view *v);
/* The cost's share of the total, from 0 to 1; for a rate, the share of its misses. */
double view_share(const struct view *v, const struct metric *m, const int64_t *cost);
/* What is shown for a cost: a rate, or a count after --per. */
double view_value(const struct view *v, const struct metric *m, const int64_t *cost);

/* One cell each. A NULL cost leaves it empty. */
void view_cell_cost(struct grid *g, const struct view *v, const struct metric *m,
                    const int64_t *cost);
void view_cell_share(struct grid *g, const struct view *v, const struct metric *m,
                     const int64_t *cost);
void view_cell_calls(struct grid *g, const struct view *v, int64_t calls);
/* The function's object, or its file where the profile names no objects. */
void view_cell_object(struct grid *g, const struct view *v, uint32_t function);
const char *view_object_title(const struct view *v);

/* Adds {"Ir": n, ...}: every counted event, and the derived ones that were asked for. With --per it
 * also adds KEY_per_call. */
void view_json_cost(cJSON *object, const char *key, const struct view *v, const int64_t *cost);
/* Adds name, object, file and line. */
void view_json_identity(cJSON *object, const struct view *v, uint32_t function);
/* Adds those, and calls, self and inclusive. */
void view_json_function(cJSON *object, const struct view *v, uint32_t function);
/* Prints a document and deletes it. */
void view_json_finish(FILE *out, cJSON *document);

#endif
