/* cg_annotate_modern.c - cg_annotate's report as it is from Valgrind 3.21 on. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ctl/compat/excerpt.h"
#include "schema/analysis/cost.h"

/* A file with its functions, or a function with its files. */
struct item {
    const char *name;
    const int64_t *cost;
};
typedef VECTOR(struct item) item_list;

struct outline {
    struct annotation *a;
    struct table groups; /* name -> item_list, then the sum of its costs */
    item_list order;     /* the groups above the threshold */
    char mark;
};

enum fate { ON_LINES, ON_NO_LINE, DIFFERING, UNREADABLE, BELOW_THRESHOLD, FILE_UNKNOWN, FATES };

static void print_title(const char *title, const char *name)
{
    print_rule();
    printf("-- %s", title);
    print_text("", name, "\n");
    print_rule();
}

static void print_descriptions(const struct annotation *a)
{
    const struct sheet *s = &a->sheet;
    bool differ = false;
    for (size_t i = 1; i < s->descriptions.count; i++)
        differ |= s->descriptions.items[i] != s->descriptions.items[0];
    if (!differ)
        annotation_print_descriptions(a);
    for (size_t i = 0; differ && i < s->descriptions.count; i++) {
        printf("Description %zu:\n", i + 1);
        char *text = xstrdup(s->descriptions.items[i]), *rest = text;
        for (const char *line; (line = strsep(&rest, "\n")) && rest;)
            print_text("", line, "\n");
        free(text);
    }
}

static void print_metadata(const struct annotation *a, char **argv)
{
    const struct sheet *s = &a->sheet;
    print_title("Metadata", "");
    printf("Invocation:      ");
    for (; *argv; argv++)
        print_text(" ", *argv, "");
    putchar('\n');
    print_descriptions(a);
    for (size_t i = 0; i < s->commands.count; i++) {
        char *label =
            s->commands.count > 1 ? xasprintf("Command %zu:", i + 1) : xstrdup("Command:");
        size_t same = i;
        while (same > 0 && s->commands.items[same - 1] == s->commands.items[i])
            same--;
        printf("%-18s", label);
        if (same < i)
            printf("(same as Command %zu)\n", same + 1);
        else
            print_text("", s->commands.items[i], "\n");
        free(label);
    }
    annotation_print_events(a);
    double threshold = a->thresholds[0];
    printf("Threshold:        %.15g%s%%\n", threshold, threshold == floor(threshold) ? ".0" : "");
    printf("Annotation:       %s\n\n", a->automatic ? "on" : "off");
}

static void print_table(const struct annotation *a, const char *title, const struct item *rows,
                        size_t count)
{
    struct columns c = { .style = &a->style };
    for (size_t i = 0; i < count; i++)
        columns_measure(&c, rows[i].cost, NULL);
    print_title(title, "");
    columns_print_names(&c);
    puts("\n");
    for (size_t i = 0; i < count; i++) {
        columns_print(&c, rows[i].cost, NULL);
        printf(" %s\n", rows[i].name);
    }
    putchar('\n');
}

static bool is_above_threshold(const struct annotation *a, const int64_t *cost)
{
    uint32_t e = a->order.events[0];
    return fabs((double)cost[e]) >= a->thresholds[0] * fabs((double)a->sheet.totals[e]) / 100;
}

/* A group is listed if its costliest member is. */
static bool is_listed(const struct annotation *a, const item_list *members)
{
    return is_above_threshold(a, members->items[0].cost);
}

static int compare_items(const void *left, const void *right, void *annotation)
{
    const struct item *a = left, *b = right;
    int order = annotation_compare(annotation, a->cost, b->cost, true);
    return order ? order : strcmp(b->name, a->name);
}

static void sort_items(struct annotation *a, item_list *list)
{
    if (list->count)
        qsort_r(list->items, list->count, sizeof *list->items, compare_items, a);
}

static struct outline outline_new(struct annotation *a, bool by_file)
{
    struct outline o = { .a = a, .mark = by_file ? '<' : '>' };
    const struct table *entries = &a->sheet.entries;
    uint32_t event_count = a->style.p->event_count;
    table_init(&o.groups, sizeof(char *), sizeof(item_list) + event_count * sizeof(int64_t));
    for (uint32_t row = 0; row < entries->count; row++) {
        const struct entry *entry = table_key(entries, row);
        item_list *members = table_at(&o.groups, by_file ? &entry->file : &entry->function);
        struct item member = { by_file ? entry->function : entry->file, table_value(entries, row) };
        vector_push(members, member);
        cost_add((int64_t *)(members + 1), member.cost, event_count);
    }
    for (uint32_t row = 0; row < o.groups.count; row++) {
        item_list *members = table_value(&o.groups, row);
        struct item group = { *(const char **)table_key(&o.groups, row), (int64_t *)(members + 1) };
        sort_items(a, members);
        if (is_listed(a, members))
            vector_push(&o.order, group);
    }
    sort_items(a, &o.order);
    return o;
}

static void outline_free(struct outline *o)
{
    for (uint32_t row = 0; row < o->groups.count; row++)
        vector_free((item_list *)table_value(&o->groups, row));
    table_free(&o->groups);
    vector_free(&o->order);
}

static const item_list *members_of(const struct item *group)
{
    return (const item_list *)group->cost - 1;
}

static void print_group(const struct outline *o, const struct columns *c, const struct item *group,
                        const int64_t *running)
{
    const item_list *members = members_of(group);
    size_t cost_size = o->a->style.p->event_count * sizeof(int64_t);
    bool is_whole = memcmp(members->items[0].cost, group->cost, cost_size) == 0 &&
                    (members->count == 1 || !is_above_threshold(o->a, members->items[1].cost));
    printf("%c ", o->mark);
    columns_print(c, group->cost, running);
    print_text(" ", group->name, ":");
    print_text("", is_whole ? members->items[0].name : "", "\n");
    for (size_t i = 0; !is_whole && i < members->count; i++) {
        if (!is_above_threshold(o->a, members->items[i].cost))
            break;
        printf("  ");
        columns_print(c, members->items[i].cost, NULL);
        print_text("   ", members->items[i].name, "\n");
    }
    putchar('\n');
}

static void print_outline(const struct outline *o, const char *title, const char *heading)
{
    uint32_t event_count = o->a->style.p->event_count;
    struct columns c = { .style = &o->a->style };
    int64_t running[PROFILE_MAX_EVENTS] = { 0 };
    for (size_t i = 0; i < o->order.count; i++) {
        const item_list *members = members_of(&o->order.items[i]);
        cost_add(running, o->order.items[i].cost, event_count);
        columns_measure(&c, o->order.items[i].cost, running);
        for (size_t m = 0; m < members->count && is_above_threshold(o->a, members->items[m].cost);
             m++)
            columns_measure(&c, members->items[m].cost, NULL);
    }
    print_title(title, "");
    printf("  ");
    columns_print_names(&c);
    printf(" %s\n\n", heading);
    memset(running, 0, sizeof running);
    for (size_t i = 0; i < o->order.count; i++) {
        cost_add(running, o->order.items[i].cost, event_count);
        print_group(o, &c, &o->order.items[i], running);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The recorded files that --mod-filename gave this name. */
static word_list origins_of(const struct sheet *s, const char *name)
{
    word_list origins = { 0 };
    for (uint32_t row = 0; row < s->origins.count; row++) {
        char **pair = table_key(&s->origins, row);
        if (pair[0] == name)
            vector_push(&origins, pair[1]);
    }
    if (origins.count)
        qsort(origins.items, origins.count, sizeof *origins.items, compare_names);
    return origins;
}

/* Reads the text that all of them must share. */
static enum fate read_origins(const word_list *origins, struct buffer *text)
{
    enum fate fate =
        origins->count && excerpt_read(origins->items[0], text) ? ON_LINES : UNREADABLE;
    for (size_t i = 1; i < origins->count && fate == ON_LINES; i++) {
        struct buffer other = { 0 };
        if (!excerpt_read(origins->items[i], &other))
            fate = UNREADABLE;
        else if (other.size != text->size || memcmp(other.data, text->data, other.size) != 0)
            fate = DIFFERING;
        buffer_free(&other);
    }
    return fate;
}

static void print_excerpt(struct annotation *a, const char *name, const struct buffer *text,
                          int64_t fates[FATES][PROFILE_MAX_EVENTS])
{
    struct excerpt x = excerpt_open(a, name);
    columns_print_names(&x.columns);
    puts("\n");
    if (x.unplaced) {
        columns_print(&x.columns, x.unplaced, NULL);
        puts(" <unknown (line 0)>\n");
        cost_add(fates[ON_NO_LINE], x.unplaced, a->style.p->event_count);
    }
    excerpt_print(&x, text, fates[ON_LINES]);
    putchar('\n');
    if (x.at < x.end) {
        excerpt_print_bogus(&x, fates[ON_LINES]);
        putchar('\n');
        excerpt_warn_past_end(name);
    }
}

static void print_source(struct annotation *a, const struct item *file,
                         int64_t fates[FATES][PROFILE_MAX_EVENTS])
{
    word_list origins = origins_of(&a->sheet, file->name);
    struct buffer text = { 0 };
    enum fate fate = read_origins(&origins, &text);
    print_title("Annotated source file: ", file->name);
    if (fate == ON_LINES) {
        excerpt_warn_if_newer(origins.items[0], a->operands.items[a->operands.count - 1]);
        print_excerpt(a, file->name, &text, fates);
    } else {
        printf("Unannotated because %s or more of these original files are %s:\n",
               fate == UNREADABLE ? "one" : "two",
               fate == UNREADABLE ? "unreadable" : "not identical");
        for (size_t i = 0; i < origins.count; i++)
            print_text("- ", origins.items[i], "\n");
        putchar('\n');
        cost_add(fates[fate], file->cost, a->style.p->event_count);
    }
    buffer_free(&text);
    vector_free(&origins);
}

static void print_sources(struct annotation *a, struct outline *files)
{
    uint32_t event_count = a->style.p->event_count;
    int64_t fates[FATES][PROFILE_MAX_EVENTS] = { 0 };
    for (uint32_t row = 0; row < files->groups.count; row++) {
        const item_list *members = table_value(&files->groups, row);
        const int64_t *cost = (const int64_t *)(members + 1);
        if (strcmp(*(const char **)table_key(&files->groups, row), PROFILE_UNKNOWN) == 0)
            cost_add(fates[FILE_UNKNOWN], cost, event_count);
        else if (!is_listed(a, members))
            cost_add(fates[BELOW_THRESHOLD], cost, event_count);
    }
    excerpt_prepare(&a->sheet);
    if (files->order.count)
        qsort(files->order.items, files->order.count, sizeof(struct item), compare_names);
    for (size_t i = 0; i < files->order.count; i++)
        if (strcmp(files->order.items[i].name, PROFILE_UNKNOWN) != 0)
            print_source(a, &files->order.items[i], fates);

#define CHOSEN "annotated: files known & above threshold & "
    const struct item rows[FATES] = {
        { "  " CHOSEN "readable, line numbers known", fates[ON_LINES] },
        { "  " CHOSEN "readable, line numbers unknown", fates[ON_NO_LINE] },
        { "un" CHOSEN "two or more non-identical", fates[DIFFERING] },
        { "un" CHOSEN "unreadable ", fates[UNREADABLE] },
        { "unannotated: files known & below threshold", fates[BELOW_THRESHOLD] },
        { "unannotated: files unknown", fates[FILE_UNKNOWN] },
    };
    print_table(a, "Annotation summary", rows, FATES);
}

void annotation_print_modern(struct annotation *a, char **argv)
{
    struct outline files = outline_new(a, true), functions = outline_new(a, false);
    print_metadata(a, argv);
    print_table(a, "Summary", &(struct item){ "PROGRAM TOTALS", a->sheet.totals }, 1);
    print_outline(&files, "File:function summary", "file:function");
    print_outline(&functions, "Function:file summary", "function:file");
    if (a->automatic)
        print_sources(a, &files);
    outline_free(&files);
    outline_free(&functions);
}
