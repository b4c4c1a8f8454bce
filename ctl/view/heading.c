/* heading.c - puts a profile's metadata into sentences. */
#include "ctl/view/heading.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "common/buffer.h"

enum { LONGEST_COMMAND = 200, LINES_ABOVE = 4, CAVEATS_ALWAYS_ABOVE = 2 };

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

static void print_command(FILE *out, const char *command)
{
    fputs(terminal_style(out, STYLE_BOLD), out);
    terminal_print(out, command, MIN(terminal_width(out), LONGEST_COMMAND));
    fprintf(out, "%s\n", terminal_style(out, STYLE_PLAIN));
}

static void print_origin(FILE *out, const struct profile_meta *meta)
{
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

char *heading_total(const struct view *v, const struct metric *m)
{
    const int64_t *totals = v->analysis->totals;
    int64_t count = metric_count(m, totals);
    const char *about = view_is_sampled(v) && strcmp(m->name, "Samples") != 0 ? "about " : "";
    if (metric_is_rate(m))
        return xasprintf("%s, the %s", format_percent(metric_value(m, totals)).text,
                         m->description);
    if (metric_is_time(m))
        return xasprintf("%s%s of %s", about, format_duration(count).text,
                         m->description + strlen(METRIC_TIME_UNIT));
    struct buffer line = { 0 };
    buffer_printf(&line, "%s%s %s", about, format_words(count).text,
                  *m->description ? m->description : "in all");
    if (!*about && strcmp(format_words(count).text, format_count(count).text) != 0)
        buffer_printf(&line, " (%s)", format_count(count).text);
    if (v->per_calls)
        buffer_printf(&line, ", %s per call", format_amount(view_value(v, m, totals)).text);
    return line.data;
}

static char *say_total(const struct view *v, const struct metric *m)
{
    char *total = heading_total(v, m), *line = xasprintf("%s: %s", m->name, total);
    free(total);
    return line;
}

/* The totals from this one of the shown events on, and the times. */
static void print_totals(FILE *out, const struct view *v, size_t first)
{
    const struct profile_meta *meta = &v->profile->meta;
    sentences lines = { 0 };
    for (size_t i = first; i < v->shown.count; i++)
        vector_push(&lines, say_total(v, v->shown.items[i]));
    if (meta->wall_ns)
        vector_push(&lines, xasprintf("Time: %s wall, %s user, %s system",
                                      format_duration(meta->wall_ns).text,
                                      format_duration(meta->user_ns).text,
                                      format_duration(meta->system_ns).text));
    sentences_print(out, STYLE_PLAIN, lines);
}

/* The leading total, and what the options have made of the figures. */
static sentences describe_figures(const struct view *v)
{
    sentences lines = { 0 };
    vector_push(&lines, say_total(v, view_leader(v)));
    if (v->filtered) {
        double whole = (double)metric_count(view_leader(v), v->unfiltered);
        double kept = (double)metric_count(view_leader(v), v->analysis->totals);
        vector_push(&lines,
                    xasprintf("These are the chosen stacks alone: %s of the profile's %s.",
                              format_percent(whole ? kept / whole : 0).text, view_leader(v)->name));
    }
    if (v->folded)
        vector_push(&lines, xstrdup("Native functions count as part of their callers; --native "
                                    "shows them."));
    if (v->per_calls)
        vector_push(&lines, xasprintf("Every figure below is divided by the %s calls of %s.",
                                      format_count(v->per_calls).text, v->per_name));
    return lines;
}

static sentences with_estimate(sentences warnings, const struct view *v)
{
    if (v->estimated)
        vector_push(&warnings, xstrdup("Estimated: without every call path, a cost is shared among "
                                       "callers in proportion."));
    return warnings;
}

sentences heading_caveats(const struct view *v)
{
    return with_estimate(caveats_of_counts(v->profile), v);
}

static sentences grave_caveats(const struct view *v)
{
    return with_estimate(caveats_above(v->analysis, view_leader(v)), v);
}

void sentences_print(FILE *out, enum style style, sentences list)
{
    for (size_t i = 0; i < list.count; i++)
        heading_say(out, style, "%s", list.items[i]);
    sentences_free(list);
}

void heading_print(FILE *out, const struct view *v)
{
    sentences_print(out, STYLE_YELLOW, heading_caveats(v));
    sentences_print(out, STYLE_PLAIN, describe_figures(v));
    print_totals(out, v, 1);
}

struct heading heading_print_above(FILE *out, const struct view *v)
{
    struct heading h = { 0 };
    sentences figures = describe_figures(v), all = grave_caveats(v), early = { 0 };
    int room = LINES_ABOVE;
    for (size_t i = 0; i < figures.count; i++)
        room -= terminal_paragraph_lines(out, figures.items[i]);
    for (size_t i = 0; i < all.count; i++) {
        int lines = terminal_paragraph_lines(out, all.items[i]);
        bool fits = i < CAVEATS_ALWAYS_ABOVE || lines <= room;
        room -= fits ? lines : 0;
        vector_push(fits ? &early : &h.late, all.items[i]);
    }
    vector_free(&all);

    const char *command = v->profile->meta.command;
    h.named_command = *command && room-- > 0;
    if (h.named_command)
        print_command(out, command);
    sentences_print(out, STYLE_YELLOW, early);
    sentences_print(out, STYLE_PLAIN, figures);
    if (room > 0)
        fputc('\n', out);
    return h;
}

void heading_print_below(FILE *out, const struct view *v, const struct heading *h)
{
    if (*v->profile->meta.command && !h->named_command)
        print_command(out, v->profile->meta.command);
    print_origin(out, &v->profile->meta);
    print_totals(out, v, 1);
    sentences_print(out, STYLE_DIM, caveats_below(v->analysis, view_leader(v)));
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
    outcome_add_json(root, &p->meta);
    cJSON_AddBoolToObject(root, "recovered", p->meta.flags & PROFILE_RECOVERED ? 1 : 0);
    cJSON_AddBoolToObject(root, "estimated", v->estimated);
    cJSON_AddBoolToObject(root, "folded", v->folded != NULL);
    cJSON *warnings = cJSON_AddArrayToObject(root, "warnings");
    sentences_add_json(warnings, grave_caveats(v));
    sentences_add_json(warnings, caveats_below(v->analysis, view_leader(v)));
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
