/* view_open.c - from a PROFILE argument and the options that all reading commands share to a view.
 * Apart from view.c, because reaching a hub needs curl. */
#include <string.h>

#include "ctl/view/debug_files.h"
#include "ctl/view/view.h"
#include "schema/analysis/kept.h"
#include "schema/analysis/names.h"
#include "schema/analysis/reshape.h"
#include "schema/analysis/subtract.h"
#include "schema/protocol/profiles.h"

#define VIEW_FLAG(name, value, help, parse, ...) \
    FLAG(name, value, help, parse, struct view_settings, __VA_ARGS__)

static int set_call(void *field, const char *text, struct error *err)
{
    const char **calls = field;
    if (calls[1])
        return error_set(err, ERROR_USAGE, "give it once, or to diff twice");
    calls[calls[0] != NULL] = text;
    return 0;
}

const struct flag view_flags[] = {
    VIEW_FLAG("events", "A,B",
              "the events to show, or 'all'; besides those counted there are L1m, LLm, Bm, CEst "
              "(estimated cycles), I1rate, D1rate, LLrate and Brate",
              flag_text, events, .letter = 'e'),
    VIEW_FLAG("event", "A,B", NULL, flag_text, events),
    VIEW_FLAG("show", "A,B", NULL, flag_text, events),
    VIEW_FLAG("per", "FUNCTION", "divide every cost by this function's calls", flag_text, per),
    VIEW_FLAG("inlines", NULL, "show inlined functions as frames of their own", flag_bool, inlines),
    VIEW_FLAG("inline", NULL, NULL, flag_bool, inlines),
    VIEW_FLAG("pid", "PID", "only this process", flag_count, pid),
    VIEW_FLAG("thread", "TID", "only this thread, if it was recorded with --separate-threads",
              flag_count, tid),
    VIEW_FLAG("call", KEPT_CHOICE_SYNTAX,
              "only this one of the calls that --each-call kept; 1 is the slowest", set_call,
              calls),
    VIEW_FLAG("debug-dir", "DIR",
              "add missing names and lines from the debug files here; may be repeated", flag_list,
              debug_folders),
    VIEW_FLAG("hub", "URL", "read stored profiles from this hub", flag_text, hub),
    { 0 },
};

const struct flag view_stack_flags[] = {
    VIEW_FLAG("native", NULL,
              "for Python, JavaScript and Java: show the native functions too, which otherwise "
              "count as part of their callers",
              flag_bool, native),
    VIEW_FLAG("focus", "NAME",
              "count only what is spent in or under this function, or list only this object's "
              "functions; may be repeated",
              flag_list, focus),
    VIEW_FLAG("ignore", "NAME",
              "leave out what is spent in or under this function, or do not list this object's "
              "functions; may be repeated",
              flag_list, ignore),
    VIEW_FLAG(
        "without", "NAME",
        "take out of every figure an object's own code, or a function with all that it calls; "
        "may be repeated",
        flag_list, without),
    { 0 },
};

void view_settings_free(struct view_settings *s)
{
    vector_free(&s->focus);
    vector_free(&s->ignore);
    vector_free(&s->without);
    vector_free(&s->debug_folders);
}

static int select_parts(struct profile **p, const struct view_settings *s, struct error *err)
{
    if (!s->pid && !s->tid)
        return 0;
    for (size_t i = 0; i < (*p)->parts.count; i++) {
        const struct profile_part *part = (*p)->parts.items[i];
        if ((s->pid && part->pid != s->pid) || (s->tid && part->tid != s->tid))
            continue;
        struct profile *chosen = profile_select(*p, (int32_t)s->pid, (int32_t)s->tid);
        profile_free(*p);
        *p = chosen;
        return 0;
    }
    const char *kind = s->tid ? "thread" : "process";
    return error_set(err, ESRCH, "the profile has no %s %lld; 'report --group %s' lists them", kind,
                     (long long)(s->tid ? s->tid : s->pid), kind);
}

static int choose_events(struct view *v, const char *list, struct error *err)
{
    char *copy = xstrdup(list), *rest = copy;
    int rc = 0;
    v->shown.count = 0;
    v->events_chosen = true;
    for (uint32_t i = 0; !strcasecmp(list, "all") && i < v->metrics.count; i++)
        vector_push(&v->shown, &v->metrics.items[i]);
    for (const char *name;
         rc == 0 && strcasecmp(list, "all") != 0 && (name = strtok_r(NULL, ", ", &rest));) {
        const struct metric *m;
        if ((rc = metrics_find(&v->metrics, name, &m, err)) == 0)
            vector_push(&v->shown, m);
    }
    free(copy);
    if (rc == 0 && !v->shown.count)
        return error_set(err, ERROR_USAGE, "--events needs the name of an event, such as Ir");
    return rc;
}

/* A clone takes some of a function's calls in one build and not in the next, so all count. */
static int count_divisor(struct view *v, const char *typed, struct error *err)
{
    const struct analysis *a = v->analysis;
    uint32_t function;
    if (name_find_function(a, typed, &function, err) < 0)
        return error_prefix(err, "--per");
    v->per_name = view_name(v, function);
    v->per_calls = name_calls_with_clones(a, function);
    if (v->per_calls > 0)
        return 0;
    return error_set(err, EDOM, "--per: %s %s; choose a function that runs once for each request",
                     v->per_name,
                     view_is_sampled(v) ? "has no call count, since the profile is sampled"
                                        : "was not called while this profile was recorded");
}

/* What --focus, --ignore or --without picked, by function. Each is NULL while it is empty. */
struct picks {
    bool *functions, *objects;
};

/* Returns whether anything has that name. */
static bool pick_one(const struct analysis *a, const char *typed, bool loosely, struct picks *out)
{
    bool *functions = out->functions ?: xcalloc(a->function_count, sizeof *functions);
    bool *objects = out->objects ?: xcalloc(a->function_count, sizeof *objects);
    /* Code without symbols is named after its object, so a pattern for one matches that too. */
    bool library = strstr(typed, ".so") || strncmp(typed, "lib", 3) == 0, found = true;
    if (!(library && name_mark_objects(a->profile, typed, objects)) &&
        name_mark_functions(a, typed, false, functions))
        out->functions = functions;
    else if (name_mark_objects(a->profile, typed, objects))
        out->objects = objects;
    else if ((found = loosely && name_mark_functions(a, typed, true, functions)))
        out->functions = functions;
    if (!out->functions)
        free(functions);
    if (!out->objects)
        free(objects);
    return found;
}

static int pick(const struct analysis *a, const word_list *names, struct picks *out,
                struct error *err)
{
    for (size_t i = 0; i < names->count; i++)
        if (!pick_one(a, names->items[i], true, out))
            return error_set(err, ENOENT, "the profile has no function or object like '%s'",
                             names->items[i]);
    return 0;
}

static void apply_picks(struct view *v, const struct picks *focus, const struct picks *ignore)
{
    if (focus->objects || ignore->objects)
        v->hidden = xcalloc(v->analysis->function_count, sizeof *v->hidden);
    for (uint32_t f = 0; v->hidden && f < v->analysis->function_count; f++)
        v->hidden[f] =
            (focus->objects && !focus->objects[f]) || (ignore->objects && ignore->objects[f]);
    if (!focus->functions && !ignore->functions)
        return;
    memcpy(v->unfiltered, v->analysis->totals, sizeof v->unfiltered);
    analysis_free(v->analysis);
    v->filtered = true;
    v->estimated = reshape_filter_stacks(v->owned, focus->functions, ignore->functions);
    v->analysis = analysis_new(v->owned, 0, 0);
}

static int narrow(struct view *v, const struct view_settings *s, struct error *err)
{
    struct picks focus = { 0 }, ignore = { 0 };
    int rc = pick(v->analysis, &s->focus, &focus, err);
    if (rc == 0)
        rc = pick(v->analysis, &s->ignore, &ignore, err);
    if (rc == 0)
        apply_picks(v, &focus, &ignore);
    free(focus.functions);
    free(focus.objects);
    free(ignore.functions);
    free(ignore.objects);
    return rc;
}

/* A part of a name will not do here: it could take out more of one profile than of another. */
static int subtract(struct view *v, const struct view_settings *s, struct error *err)
{
    struct picks picks = { 0 };
    int rc = 0;
    for (size_t i = 0; i < s->without.count; i++) {
        bool found = pick_one(v->analysis, s->without.items[i], false, &picks);
        if (s->without_found)
            s->without_found[i] |= found;
        else if (!found)
            rc = error_set(err, ENOENT, "--without: the profile has no function or object '%s'",
                           s->without.items[i]);
    }
    if (picks.functions || picks.objects) {
        if (!v->filtered)
            memcpy(v->unfiltered, v->analysis->totals, sizeof v->unfiltered);
        analysis_free(v->analysis);
        v->filtered = true;
        v->estimated |= subtract_functions(v->owned, picks.objects, picks.functions);
        v->analysis = analysis_new(v->owned, 0, 0);
    }
    free(picks.functions);
    free(picks.objects);
    return rc;
}

static int load(struct view *v, const char *argument, const struct view_settings *s,
                struct error *err)
{
    bool needs_addresses = s->debug_folders.count > 0;
    int rc = profile_open_with(argument, s->hub, needs_addresses ? DETAIL_INSTRUCTIONS : s->detail,
                               &v->owned, err);
    if (rc == 0 && needs_addresses)
        rc = debug_files_apply(&v->owned, &s->debug_folders, err);
    if (rc == 0 && s->calls[0])
        rc = kept_narrow(&v->owned, s->calls[0], err);
    if (rc < 0 || (rc = select_parts(&v->owned, s, err)) < 0)
        return rc;
    struct profile *p = v->owned;
    if (s->inlines)
        reshape_expand_inlines(p);
    view_init(v, p);
    v->owned = p;
    if (s->events && (rc = choose_events(v, s->events, err)) < 0)
        return rc;
    if (s->per && (rc = count_divisor(v, s->per, err)) < 0)
        return rc;
    rc = narrow(v, s, err);
    if (rc == 0 && v->filtered && s->detail != DETAIL_FUNCTIONS)
        return error_set(err, ERROR_USAGE,
                         "costs by line are not recorded for each stack, so they "
                         "cannot go with --focus or --ignore of a function");
    return rc < 0 ? rc : subtract(v, s, err);
}

int view_open(struct view *v, const char *argument, const struct view_settings *s,
              struct error *err)
{
    *v = (struct view){ 0 };
    if (s->calls[1])
        return error_set(err, ERROR_USAGE, "only diff takes --call twice");
    char *what = xasprintf("Reading %s", argument);
    progress_begin(what);
    free(what);
    int rc = load(v, argument, s, err);
    progress_end();
    return rc;
}
