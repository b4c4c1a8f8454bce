/* callgrind_annotate.c - Valgrind's callgrind_annotate. It gives the script's numbers, so its
 * inclusive cost is the plain sum of the calls of a function, which recursion can inflate. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ctl/compat/annotate.h"
#include "ctl/compat/compat.h"
#include "ctl/terminal.h"
#include "schema/analysis/cost.h"

static const char help[] =
    "usage: callgrind_annotate [OPTIONS] [PROFILE [SOURCE...]]\n"
    "  --show=A,B             the events to show [all]\n"
    "  --sort=A[:PERCENT],B   the events to sort by, each with its own threshold [all]\n"
    "  --threshold=0..100     list functions until they make up this share [99]\n"
    "  --inclusive=yes|no     count the cost of callees too [no]\n"
    "  --tree=none|caller|calling|both   list each function's callers or callees [none]\n"
    "  --show-percs=yes|no    show shares of the total [yes]\n"
    "  --auto=yes|no          annotate the sources of the listed functions [yes]\n"
    "  --context=N            lines around each annotated one [8]\n"
    "  -I=DIR, --include=DIR  also look here for sources\n"
    "  -h, --help, --version\n"
    "This is livegrind's version; `livegrind report` and `livegrind annotate` say more.\n";

/* Calls that are listed under `owner` (a line, or an entry with no line), and name `other`. */
struct link {
    struct entry owner;
    uint64_t line;
    struct entry other;
};

struct report {
    struct annotation a; /* first, for after_line() */
    bool inclusive, show_callers, show_callees;
    struct table objects;                    /* entry -> the name of its object */
    struct table callers, callees, at_lines; /* link -> profile_inclusive; sorted before use */
    struct table line_owners;                /* line -> the first entry that called from it */
    int64_t totals[PROFILE_MAX_EVENTS];
};

static int take_word(struct report *r, char *word, struct error *err)
{
    static const char *const trees[] = { "none", "caller", "calling", "both" };
    const char *value;
    compat_answer_general(word, help);
    if ((value = compat_value(word, "--inclusive")))
        return annotation_take_switch(word, value, &r->inclusive, err);
    if (!(value = compat_value(word, "--tree")))
        return annotation_take_word(&r->a, word, 100, err);
    for (size_t i = 0; i < COUNT_OF(trees); i++) {
        if (strcmp(value, trees[i]) == 0) {
            r->show_callers = i & 1;
            r->show_callees = i & 2;
            return 0;
        }
    }
    return error_set(err, ERROR_USAGE, "%s: choose none, caller, calling or both", word);
}

static void add_link(const struct report *r, struct table *links, struct link link,
                     const struct profile_inclusive *value)
{
    inclusive_add(table_at(links, &link), value->calls, value->cost, r->a.sheet.first->event_count);
}

static void add_call(struct report *r, const char *const *files, const struct profile_call *call,
                     const struct profile_inclusive *value)
{
    struct sheet *s = &r->a.sheet;
    const struct profile_function *f = &s->first->functions.items[call->callee];
    const struct profile_function *from = &s->first->functions.items[call->site.function];
    struct entry caller = { files[call->site.file], from->name };
    /* The script shortens a callee's file only where the profile leaves it implied. */
    bool implied = f->file == call->site.file || !f->file;
    struct entry callee = { implied ? files[f->file] : s->first->files.items[f->file].path,
                            f->name };
    struct line line = { caller.file, call->site.line };

    add_link(r, &r->callers, (struct link){ callee, 0, caller }, value);
    add_link(r, &r->callees, (struct link){ caller, 0, callee }, value);
    add_link(r, &r->at_lines, (struct link){ caller, line.number, callee }, value);
    struct entry *owner = table_at(&r->line_owners, &line);
    if (!owner->function)
        *owner = caller;
    table_intern(&s->lines, &line);
    cost_add(table_at(&s->entries, &caller), value->cost, r->inclusive ? s->first->event_count : 0);
}

static void add_calls(struct report *r)
{
    const struct profile *p = r->a.sheet.first;
    const char **files = xcalloc(p->files.count, sizeof *files);
    for (size_t i = 0; i < p->files.count; i++)
        files[i] = sheet_file_name(&r->a.sheet, i);
    for (size_t i = 0; i < p->functions.count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        *(const char **)table_at(&r->objects, &(struct entry){ files[f->file], f->name }) =
            p->objects.count > 1 ? p->objects.items[f->object].path : "";
    }
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *calls = &p->parts.items[i]->calls;
        for (uint32_t row = 0; row < calls->count; row++)
            add_call(r, files, table_key(calls, row), table_value(calls, row));
    }
    free(files);
}

/* A function that is called costs what its calls cost. */
static void make_inclusive(struct report *r)
{
    struct sheet *s = &r->a.sheet;
    for (uint32_t row = 0; row < r->callers.count; row++)
        memset(table_at(&s->entries, table_key(&r->callers, row)), 0,
               s->first->event_count * sizeof(int64_t));
    for (uint32_t row = 0; row < r->callers.count; row++) {
        const struct profile_inclusive *value = table_value(&r->callers, row);
        cost_add(table_at(&s->entries, table_key(&r->callers, row)), value->cost,
                 s->first->event_count);
    }
}

static int compare_owners(const struct link *a, const struct link *b)
{
    return memcmp(a, b, offsetof(struct link, other));
}

static int compare_links(const void *left, const void *right, void *annotation)
{
    const struct link *a = left, *b = right;
    const struct profile_inclusive *of_a = (const void *)(a + 1), *of_b = (const void *)(b + 1);
    int order = compare_owners(a, b);
    if (order == 0)
        order = annotation_compare(annotation, of_a->cost, of_b->cost, false);
    return order ? order : entry_compare(&a->other, &b->other);
}

static int compare_entries(const void *left, const void *right, void *annotation)
{
    const struct entry *a = left, *b = right;
    int order = annotation_compare(annotation, (const void *)(a + 1), (const void *)(b + 1), false);
    return order ? order : entry_compare(a, b);
}

static void sort_table(struct report *r, struct table *t,
                       int (*compare)(const void *, const void *, void *))
{
    if (t->count)
        qsort_r(t->rows, t->count, t->row_size, compare, &r->a);
}

static void print_entry(struct report *r, const char *mark, const struct entry *entry,
                        const int64_t *calls, bool with_object)
{
    uint32_t row = with_object ? table_find(&r->objects, entry) : TABLE_NONE;
    print_text(mark, entry->file, ":");
    print_text("", entry->function, "");
    if (calls)
        printf(" (%sx)", format_count(*calls).text);
    const char *object = row != TABLE_NONE ? *(const char **)table_value(&r->objects, row) : NULL;
    if (object && (*object || calls))
        print_text(" [", object, "]");
    putchar('\n');
}

static void print_links(struct report *r, const struct columns *c, const struct table *links,
                        const struct link *wanted, const char *mark)
{
    uint32_t row = 0;
    for (uint32_t high = links->count; row < high;) {
        uint32_t middle = row + (high - row) / 2;
        if (compare_owners(table_key(links, middle), wanted) < 0)
            row = middle + 1;
        else
            high = middle;
    }
    for (; row < links->count && compare_owners(table_key(links, row), wanted) == 0; row++) {
        const struct profile_inclusive *value = table_value(links, row);
        columns_print(c, value->cost, NULL);
        print_entry(r, mark, &((const struct link *)table_key(links, row))->other, &value->calls,
                    links != &r->at_lines);
    }
}

static void print_calls_of_line(struct annotation *a, const struct columns *c,
                                const struct line *line)
{
    struct report *r = (struct report *)a;
    struct link link = { *(struct entry *)table_at(&r->line_owners, line), line->number, { 0 } };
    print_links(r, c, &r->at_lines, &link, " => ");
}

static bool reached_thresholds(const struct report *r, const int64_t *listed)
{
    for (uint32_t i = 0; i < r->a.order.count; i++) {
        uint32_t e = r->a.order.events[i];
        double percent = (double)listed[e] * 100 / (double)(r->totals[e] > 0 ? r->totals[e] : 1);
        if (percent < r->a.thresholds[i])
            return false;
    }
    return true;
}

static void print_functions(struct report *r, const struct columns *c)
{
    const struct table *entries = &r->a.sheet.entries;
    uint32_t event_count = r->a.sheet.first->event_count;
    int64_t listed[PROFILE_MAX_EVENTS] = { 0 };
    bool is_tree = r->show_callers || r->show_callees;
    for (uint32_t row = 0; row < entries->count && !reached_thresholds(r, listed); row++) {
        struct link link = { .owner = *(const struct entry *)table_key(entries, row) };
        const int64_t *cost = table_value(entries, row);
        fputs(is_tree ? "\n" : "", stdout);
        if (r->show_callers)
            print_links(r, c, &r->callers, &link, " < ");
        columns_print(c, cost, NULL);
        print_entry(r, is_tree ? " *  " : " ", &link.owner, NULL, true);
        if (r->show_callees)
            print_links(r, c, &r->callees, &link, " >   ");
        table_intern(&r->a.chosen_files, &link.owner.file);

        if (r->inclusive) /* inclusive costs overlap: go on until one falls below the rest */
            memcpy(listed, r->totals, sizeof listed);
        (r->inclusive ? cost_subtract : cost_add)(listed, cost, event_count);
    }
}

static void print_target(const struct report *r)
{
    const struct callgrind_header *h = &r->a.sheet.header;
    const char *command = r->a.sheet.commands.items[0];
    print_rule();
    print_text("Profile data file '", r->a.operands.items[0], "'");
    if (h->creator)
        print_text(" (creator: ", h->creator, ")");
    putchar('\n');
    print_rule();
    annotation_print_descriptions(&r->a);
    print_text("Profiled target:  ", *command ? command : "(unknown)", "");
    if (h->pid) {
        print_text(" (PID ", h->pid, "");
        print_text(h->part ? ", part " : "", h->part ? h->part : "", "");
        print_text(h->thread ? ", thread " : "", h->thread ? h->thread : "", ")");
    }
    putchar('\n');
}

static int print_report(struct report *r, struct error *err)
{
    struct sheet *s = &r->a.sheet;
    uint32_t event_count = s->first->event_count;
    bool stated = !cost_is_zero(s->header.summary, event_count) &&
                  (s->header.summary[0] >= 0 || !s->header.has_totals);
    memcpy(r->totals, stated ? s->header.summary : s->totals, sizeof r->totals);
    r->a.style.totals = r->totals;
    r->a.style.short_rows = s->header.short_rows;
    r->a.after_line = print_calls_of_line;

    table_init(&r->objects, sizeof(struct entry), sizeof(char *));
    table_init(&r->line_owners, sizeof(struct line), sizeof(struct entry));
    table_init(&r->callers, sizeof(struct link), (1 + event_count) * sizeof(int64_t));
    r->callees = r->at_lines = r->callers;
    add_calls(r);
    if (r->inclusive)
        make_inclusive(r);
    sort_table(r, &s->entries, compare_entries);
    sort_table(r, &r->callers, compare_links);
    sort_table(r, &r->callees, compare_links);
    sort_table(r, &r->at_lines, compare_links);

    struct columns functions;
    print_target(r);
    annotation_print_head(&r->a, stated || s->header.has_totals ? "" : " (calculated)", &functions);
    print_functions(r, &functions);
    return annotation_print_sources(&r->a, err);
}

static int choose_file(struct report *r, glob_t *found, struct error *err)
{
    if (r->a.operands.count)
        return 0;
    if (glob("callgrind.out*", 0, NULL, found) != 0)
        return error_set(err, ERROR_USAGE, "there is no callgrind.out* here; name the profile");
    vector_push(&r->a.operands, found->gl_pathv[0]);
    print_text("Reading data from '", found->gl_pathv[0], "'...\n");
    return 0;
}

int callgrind_annotate_main(char **argv, struct error *err)
{
    struct report r = { 0 };
    glob_t found = { 0 };
    char *here = getcwd(NULL, 0), *strip = here ? xasprintf("%s/", here) : NULL;
    int rc = 0;
    annotation_init(&r.a, "99");
    r.a.sheet.strip = strip;
    while (rc == 0 && *++argv)
        rc = take_word(&r, *argv, err);
    if (rc == 0)
        rc = choose_file(&r, &found, err);
    if (rc == 0)
        rc = sheet_add(&r.a.sheet, r.a.operands.items[0], false, err);
    if (rc == 0)
        rc = annotation_settle(&r.a, 0, err);
    if (rc == 0)
        rc = print_report(&r, err);

    struct table *tables[] = { &r.objects, &r.callers, &r.callees, &r.at_lines, &r.line_owners };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_free(tables[i]);
    annotation_free(&r.a);
    globfree(&found);
    free(strip);
    free(here);
    return rc;
}
