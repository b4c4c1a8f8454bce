/* annotate.c - the options and the opening lines that the annotating programs share. */
#include "ctl/compat/annotate.h"

#include <stdio.h>
#include <string.h>

#include "ctl/compat/compat.h"

void annotation_init(struct annotation *a, const char *threshold)
{
    *a = (struct annotation){
        .threshold = threshold, .automatic = true, .context = 8, .style.percents = true
    };
    table_init(&a->chosen_files, sizeof(char *), 0);
}

void annotation_free(struct annotation *a)
{
    vector_free(&a->folders);
    vector_free(&a->operands);
    table_free(&a->chosen_files);
    sheet_free(&a->sheet);
}

int annotation_take_switch(const char *word, const char *value, bool *field, struct error *err)
{
    return flag_bool(field, value, err) < 0 ? error_prefix(err, "%s", word) : 0;
}

/* Reads "12.5" or "12.5%", and returns what follows, or NULL. */
static const char *read_threshold(const char *text, double limit, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end > text && *out >= 0 && *out <= limit ? end + (*end == '%') : NULL;
}

int annotation_take_word(struct annotation *a, char *word, double max_threshold, struct error *err)
{
    const char *value;
    double threshold;
    if ((value = compat_value(word, "--show"))) {
        a->show = value;
    } else if ((value = compat_value(word, "--sort"))) {
        a->sort = value;
    } else if ((value = compat_value(word, "--threshold"))) {
        const char *end = read_threshold(a->threshold = value, max_threshold, &threshold);
        if (!end || *end)
            return error_set(err, ERROR_USAGE, "%s: give a number from 0 to %g", word,
                             max_threshold);
    } else if ((value = compat_value(word, "--show-percs"))) {
        return annotation_take_switch(word, value, &a->style.percents, err);
    } else if ((value = compat_value(word, "--auto"))) {
        return annotation_take_switch(word, value, &a->automatic, err);
    } else if ((value = compat_value(word, "--context"))) {
        return flag_count(&a->context, value, err) < 0 ? error_prefix(err, "%s", word) : 0;
    } else if ((value = compat_value(word, "--include")) || (value = compat_value(word, "-I"))) {
        vector_push(&a->folders, word + (value - word));
    } else if (strncmp(word, "-I", 2) == 0) {
        if (!word[2])
            return error_set(err, ERROR_USAGE, "write the folder straight after -I, as in -Isrc");
        vector_push(&a->folders, word + 2);
    } else if (word[0] == '-' && word[1]) {
        return error_set(err, ERROR_USAGE, "unknown option: %s", word);
    } else {
        vector_push(&a->operands, word);
    }
    return 0;
}

static struct event_list all_events(const struct profile *p)
{
    struct event_list list = { p->event_count, { 0 } };
    for (uint32_t e = 0; e < p->event_count; e++)
        list.events[e] = e;
    return list;
}

/* "A,B", or "A:90,B" if thresholds is not NULL. Returns how many thresholds there were. */
static int read_events(struct profile *p, const char *option, const char *text,
                       struct event_list *list, double *thresholds, struct error *err)
{
    int given = 0;
    *list = all_events(p);
    if (text && *text)
        list->count = 0;
    while (text && *text) {
        const char *name = profile_substring(p, text, strcspn(text, thresholds ? ",:" : ","));
        int event = profile_find_event(p, name);
        if (event < 0)
            return error_set(err, EINVAL, "%s event `%s' did not appear in input", option, name);
        if (list->count == PROFILE_MAX_EVENTS)
            return error_set(err, ERROR_USAGE, "%s lists too many events", option);
        text += strlen(name);
        if (thresholds && *text == ':' && ++given)
            text = read_threshold(text + 1, 100, &thresholds[list->count]);
        if (!text || (*text && *text++ != ','))
            return error_set(err, ERROR_USAGE, "%s: a threshold is a number from 0 to 100", option);
        list->events[list->count++] = event;
    }
    return given;
}

int annotation_settle(struct annotation *a, double other_thresholds, struct error *err)
{
    struct profile *p = a->sheet.first;
    a->style.p = p;
    a->style.totals = a->sheet.totals;
    a->context = a->context < INT32_MAX ? a->context : INT32_MAX;
    int rc = read_events(p, "--show", a->show, &a->style.shown, NULL, err);
    if (rc == 0)
        rc = read_events(p, "--sort", a->sort, &a->order, a->thresholds, err);
    for (uint32_t i = 0; rc == 0 && i < a->order.count; i++)
        a->thresholds[i] = i == 0 ? strtod(a->threshold, NULL) : other_thresholds;
    return rc < 0 ? rc : 0;
}

int annotation_compare(const struct annotation *a, const int64_t *left, const int64_t *right,
                       bool by_magnitude)
{
    for (uint32_t i = 0; i < a->order.count; i++) {
        __int128 x = left[a->order.events[i]], y = right[a->order.events[i]];
        x = by_magnitude && x < 0 ? -x : x;
        y = by_magnitude && y < 0 ? -y : y;
        if (x != y)
            return x > y ? -1 : 1;
    }
    return 0;
}

void annotation_print_descriptions(const struct annotation *a)
{
    for (size_t i = 0; i < a->sheet.header.descriptions.count; i++) {
        const char *text = a->sheet.header.descriptions.items[i];
        if (strncmp(text, "Option:", strlen("Option:")) != 0)
            print_text("", text, *text && text[strlen(text) - 1] == ':' ? " \n" : "\n");
    }
}

void annotation_print_events(const struct annotation *a)
{
    struct event_list recorded = all_events(a->style.p);
    print_event_names("Events recorded:", a->style.p, &recorded);
    print_event_names("Events shown:", a->style.p, &a->style.shown);
    print_event_names("Event sort order:", a->style.p, &a->order);
}

static void print_list(const char *label, char *const *items, size_t count, const char *suffix)
{
    printf("%-18s%s", label, count ? "" : "\n");
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(items[i]);
        bool has_suffix = length && items[i][length - 1] == *suffix;
        printf("%*s%s%s\n", i ? 18 : 0, "", items[i], has_suffix ? "" : suffix);
    }
}

static void print_heading(const struct columns *c, const char *label)
{
    print_rule();
    columns_print_names(c);
    puts(label);
    print_rule();
}

void annotation_print_head(struct annotation *a, const char *totals_remark,
                           struct columns *functions)
{
    annotation_print_events(a);
    printf("Thresholds:      ");
    for (uint32_t i = 0; i < a->order.count; i++)
        printf(" %.15g", a->thresholds[i]);
    putchar('\n');
    print_list("Include dirs:", a->folders.items, a->folders.count, "/");
    print_list("User annotated:", a->operands.items + 1, a->operands.count - 1, "");
    printf("Auto-annotation:  %s\n\n", a->automatic ? "on" : "off");

    struct columns totals = { .style = &a->style };
    columns_measure(&totals, a->style.totals, NULL);
    print_heading(&totals, "");
    columns_print(&totals, a->style.totals, NULL);
    printf(" PROGRAM TOTALS%s\n\n", totals_remark);

    *functions = (struct columns){ .style = &a->style };
    for (uint32_t row = 0; row < a->sheet.entries.count; row++)
        columns_measure(functions, table_value(&a->sheet.entries, row), NULL);
    print_heading(functions, " file:function");
}
