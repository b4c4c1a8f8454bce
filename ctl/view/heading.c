/* heading.c - puts a profile's metadata into sentences. */
#include "ctl/view/heading.h"

#include <stdarg.h>
#include <string.h>

#include "common/buffer.h"

enum { OBJECTS_NAMED = 4, LONGEST_COMMAND = 200, BRIEF_RUN_NS = 50000000 };
#define NOTABLE_SHARE 0.005

typedef VECTOR(char *) sentences;

void heading_say(FILE *out, enum style style, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED);
    fputs(style ? terminal_style(out, style) : "", out);
    terminal_paragraph(out, 0, 0, safe);
    fputs(style ? terminal_style(out, STYLE_PLAIN) : "", out);
    free(safe);
}

static void add_fact(struct buffer *facts, const char *before, const char *text)
{
    if (*text)
        buffer_printf(facts, "%s%s%s", facts->size ? ", " : "", before, text);
}

void heading_print_origin(FILE *out, const struct view *v)
{
    const struct profile_meta *meta = &v->profile->meta;
    if (*meta->command) {
        int width = terminal_width(out);
        fputs(terminal_style(out, STYLE_BOLD), out);
        terminal_print(out, meta->command, width < LONGEST_COMMAND ? width : LONGEST_COMMAND);
        fprintf(out, "%s\n", terminal_style(out, STYLE_PLAIN));
    }
    struct buffer facts = { 0 };
    add_fact(&facts, "profile ", meta->id);
    add_fact(&facts, "service ", meta->service);
    add_fact(&facts, "host ", meta->host);
    add_fact(&facts, "", meta->start_ns ? format_time(meta->start_ns).text : "");
    add_fact(&facts, "engine ", meta->engine);
    for (size_t i = 0; i < meta->labels.count; i++) {
        add_fact(&facts, "", meta->labels.items[i].key);
        buffer_printf(&facts, "=%s", meta->labels.items[i].value);
    }
    add_fact(&facts, "note: ", meta->note);
    if (facts.size)
        heading_say(out, STYLE_DIM, "%s", facts.data);
    buffer_free(&facts);
}

static void print_total(FILE *out, const struct view *v, const struct metric *m)
{
    const int64_t *totals = v->analysis->totals;
    int64_t count = metric_count(m, totals);
    struct buffer line = { 0 };
    if (metric_is_rate(m))
        buffer_printf(&line, "%s: %s", m->description,
                      format_percent(metric_value(m, totals)).text);
    else
        buffer_printf(&line, "%s%s %s", view_is_sampled(v) ? "about " : "",
                      format_words(count).text, *m->description ? m->description : "in all");
    if (!metric_is_rate(m) && strcmp(format_words(count).text, format_count(count).text) != 0)
        buffer_printf(&line, " (%s)", format_count(count).text);
    if (!metric_is_rate(m) && v->per_calls)
        buffer_printf(&line, ", %s per call", format_amount(view_value(v, m, totals)).text);
    heading_say(out, STYLE_PLAIN, "%s: %s", m->name, line.data);
    buffer_free(&line);
}

void heading_print_totals(FILE *out, const struct view *v)
{
    const struct profile_meta *meta = &v->profile->meta;
    for (size_t i = 0; i < v->shown.count; i++)
        print_total(out, v, v->shown.items[i]);
    if (meta->wall_ns)
        heading_say(out, STYLE_PLAIN, "Time: %s wall, %s user, %s system",
                    format_duration(meta->wall_ns).text, format_duration(meta->user_ns).text,
                    format_duration(meta->system_ns).text);
    if (v->filtered) {
        double whole = (double)metric_count(view_leader(v), v->unfiltered);
        double kept = (double)metric_count(view_leader(v), v->analysis->totals);
        heading_say(out, STYLE_PLAIN, "These are the chosen stacks alone: %s of the profile's %s.",
                    format_percent(whole ? kept / whole : 0).text, view_leader(v)->name);
    }
    if (v->per_calls)
        heading_say(out, STYLE_PLAIN, "Every figure below is divided by the %s calls of %s.",
                    format_count(v->per_calls).text, v->per_name);
}

static void warn_of_time(const struct profile_meta *meta, sentences *warnings)
{
    double wall = (double)meta->wall_ns, user = (double)meta->user_ns;
    double kernel = (double)meta->system_ns, busy = user + kernel;
    double whole = wall > busy ? wall : busy;
    if (meta->wall_ns < BRIEF_RUN_NS || meta->flags & PROFILE_SAMPLED || user * 2 >= whole)
        return;
    vector_push(warnings,
                xasprintf("Most of the time was not in counted code: %s was waiting and %s in the "
                          "kernel. To see where, record with %s.",
                          format_percent(1 - busy / whole).text,
                          format_percent(kernel / whole).text,
                          whole - busy > kernel ? "--sample --wall" : "--collect-systime=usec"));
}

static sentences find_warnings(const struct view *v)
{
    static const struct {
        enum profile_flag flag;
        const char *text;
    } caveats[] = {
        { PROFILE_RECOVERED, "These counts were recovered after the process died, so each thread's "
                             "last few instructions may be missing." },
        { PROFILE_PATHS_CUT, "There were too many call paths to keep them all. Costs and calls are "
                             "exact; flame graphs and --focus are not." },
        { PROFILE_GRAPH_APPROXIMATE, "The program switched stacks, so inclusive costs are "
                                     "approximate. Self costs are exact." },
    };
    const struct profile_meta *meta = &v->profile->meta;
    sentences warnings = { 0 };
    if (view_is_sampled(v) && meta->samples > 0)
        vector_push(&warnings,
                    xasprintf("Sampled: every figure is an estimate from %s samples, with a margin "
                              "of error of at most %.1f percentage points (95%% confidence).",
                              format_count(meta->samples).text,
                              100 * analysis_margin(v->profile, 0.5)));
    else if (view_is_sampled(v))
        vector_push(&warnings,
                    xstrdup("Sampled: every figure is an estimate, and the profile "
                            "records no samples from which to tell its margin of error."));
    for (size_t i = 0; i < COUNT_OF(caveats); i++)
        if (meta->flags & caveats[i].flag)
            vector_push(&warnings, xstrdup(caveats[i].text));
    if (v->estimated)
        vector_push(&warnings, xstrdup("Estimated: without every call path, a function's cost is "
                                       "shared among its callers in proportion."));
    for (size_t i = 0; i < meta->remarks.count; i++)
        vector_push(&warnings, xstrdup(meta->remarks.items[i]));
    warn_of_time(meta, &warnings);
    return warnings;
}

static bool is_nameless(const char *name)
{
    const char *address = strncmp(name, "0x", 2) == 0 ? name : strstr(name, "+0x");
    return strncmp(name, PROFILE_UNKNOWN, strlen(PROFILE_UNKNOWN)) == 0 ||
           (address && address[strspn(address, "+x0123456789abcdef")] <= '\'');
}

/* Names the objects in which much is spent without symbols, or with them but without lines. */
static char *list_lacking(const struct view *v, bool symbols)
{
    const struct profile *p = v->profile;
    double *shares = xcalloc(p->objects.count, sizeof *shares);
    for (uint32_t i = 0; i < v->analysis->function_count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        if (is_nameless(f->name) ? symbols : !symbols && !f->file && f->object)
            shares[f->object] += view_share(v, view_leader(v), v->analysis->functions[i].self);
    }
    struct buffer list = { 0 };
    for (int named = 0; named < OBJECTS_NAMED; named++) {
        size_t worst = 0;
        for (size_t i = 1; i < p->objects.count; i++)
            worst = shares[i] > shares[worst] ? i : worst;
        if (shares[worst] < NOTABLE_SHARE)
            break;
        add_fact(&list, "", worst ? p->objects.items[worst].path : "an unknown object");
        buffer_printf(&list, " (%s)", format_percent(shares[worst]).text);
        shares[worst] = 0;
    }
    free(shares);
    return list.data;
}

static sentences find_missing(const struct view *v)
{
    sentences notes = { 0 };
    char *nameless = list_lacking(v, true), *lineless = list_lacking(v, false);
    if (nameless)
        vector_push(&notes, xasprintf("No symbols for code in %s: an address or ??? stands for a "
                                      "function whose name is unknown.",
                                      nameless));
    if (lineless)
        vector_push(&notes, xasprintf("No source lines for code in %s.", lineless));
    if (notes.count)
        vector_push(&notes,
                    xstrdup("Build with -g, or install the debug package (on Debian, "
                            "PACKAGE-dbgsym); --debug-dir DIR adds debug files afterwards."));
    free(nameless);
    free(lineless);
    return notes;
}

static void print_sentences(FILE *out, enum style style, sentences list)
{
    for (size_t i = 0; i < list.count; i++) {
        heading_say(out, style, "%s", list.items[i]);
        free(list.items[i]);
    }
    vector_free(&list);
}

void heading_print_warnings(FILE *out, const struct view *v)
{
    print_sentences(out, STYLE_YELLOW, find_warnings(v));
}

void heading_print_missing(FILE *out, const struct view *v)
{
    sentences notes = find_missing(v);
    if (notes.count)
        fputc('\n', out);
    print_sentences(out, STYLE_DIM, notes);
}

static void add_sentences(cJSON *array, sentences list)
{
    for (size_t i = 0; i < list.count; i++) {
        cJSON_AddItemToArray(array, cJSON_CreateString(list.items[i]));
        free(list.items[i]);
    }
    vector_free(&list);
}

static void add_origin(cJSON *root, const struct profile_meta *meta)
{
    json_add_string(root, "id", meta->id);
    json_add_string(root, "service", meta->service);
    json_add_string(root, "host", meta->host);
    json_add_string(root, "command", meta->command);
    json_add_string(root, "engine", meta->engine);
    json_add_string(root, "trigger", meta->trigger);
    json_add_string(root, "note", meta->note);
    cJSON *labels = cJSON_AddObjectToObject(root, "labels");
    for (size_t i = 0; i < meta->labels.count; i++)
        json_add_string(labels, meta->labels.items[i].key, meta->labels.items[i].value);
    json_add_int(root, "start_ns", meta->start_ns);
    json_add_int(root, "end_ns", meta->end_ns);
    json_add_int(root, "wall_ns", meta->wall_ns);
    json_add_int(root, "user_ns", meta->user_ns);
    json_add_int(root, "system_ns", meta->system_ns);
}

cJSON *heading_json(const struct view *v)
{
    const struct profile *p = v->profile;
    cJSON *root = cJSON_CreateObject();
    add_origin(root, &p->meta);
    cJSON_AddBoolToObject(root, "sampled", view_is_sampled(v));
    if (view_is_sampled(v)) {
        json_add_int(root, "samples", p->meta.samples);
        cJSON_AddNumberToObject(root, "margin", analysis_margin(p, 0.5));
    }
    cJSON_AddBoolToObject(root, "recovered", p->meta.flags & PROFILE_RECOVERED ? 1 : 0);
    cJSON_AddBoolToObject(root, "estimated", v->estimated);
    cJSON *warnings = cJSON_AddArrayToObject(root, "warnings");
    add_sentences(warnings, find_warnings(v));
    add_sentences(warnings, find_missing(v));
    if (v->per_calls) {
        cJSON *per = cJSON_AddObjectToObject(root, "per");
        json_add_string(per, "function", v->per_name);
        json_add_int(per, "calls", v->per_calls);
    }
    cJSON *events = cJSON_AddArrayToObject(root, "events");
    for (uint32_t i = 0; i < p->event_count; i++)
        cJSON_AddItemToArray(events, cJSON_CreateString(p->events[i].name));
    view_json_cost(root, "totals", v, v->analysis->totals);
    return root;
}
