/* annotate_sources.c - the source files at the end of a report in the classic layout. */
#include <stdio.h>
#include <string.h>

#include "ctl/compat/excerpt.h"

struct progress {
    int64_t sum[PROFILE_MAX_EVENTS];
    bool annotated;
    VECTOR(const char *) missing;
};

static void print_costs(struct annotation *a, const char *name, const char *path,
                        const struct buffer *text, struct progress *progress)
{
    struct excerpt x = excerpt_open(a, name);
    if (x.at == x.end && !x.unplaced) {
        print_text("  No information has been collected for ", name, "\n\n");
        return;
    }
    progress->annotated = true;
    excerpt_warn_if_newer(path, a->operands.items[0]);
    columns_print_names(&x.columns);
    puts("\n");
    excerpt_print(&x, text, progress->sum);
    bool past_end = x.at < x.end;
    excerpt_print_bogus(&x, NULL);
    putchar('\n');
    if (past_end)
        excerpt_warn_past_end(name);
    if (x.unplaced) {
        columns_print(&x.columns, x.unplaced, NULL);
        print_text(" <counts for unidentified lines in ", name, ">\n\n");
    }
}

/* Returns false if the file is in none of the folders. */
static bool print_source(struct annotation *a, const char *kind, const char *name,
                         struct progress *progress)
{
    bool found = false;
    for (size_t i = 0; i <= a->folders.count && !found; i++) {
        const char *folder = i ? a->folders.items[i - 1] : "";
        const char *slash = *folder && folder[strlen(folder) - 1] != '/' ? "/" : "";
        char *path = xasprintf("%s%s%s", folder, slash, name);
        struct buffer text = { 0 };
        if ((found = excerpt_read(path, &text))) {
            print_rule();
            printf("-- %s-annotated source: %s%s", kind, folder, slash);
            print_text(i ? " + " : "", name, "\n");
            print_rule();
            print_costs(a, name, path, &text, progress);
        }
        buffer_free(&text);
        free(path);
    }
    return found;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_operand(const struct annotation *a, const char *name)
{
    for (size_t i = 1; i < a->operands.count; i++)
        if (strcmp(a->operands.items[i], name) == 0)
            return true;
    return false;
}

static void print_chosen(struct annotation *a, struct progress *progress)
{
    struct table *files = &a->chosen_files;
    if (files->count)
        qsort(files->rows, files->count, files->row_size, compare_names);
    for (uint32_t row = 0; row < files->count; row++) {
        const char *name = *(const char **)table_key(files, row);
        if (strcmp(name, PROFILE_UNKNOWN) != 0 && !is_operand(a, name) &&
            !print_source(a, "Auto", name, progress))
            vector_push(&progress->missing, name);
    }
    if (!progress->missing.count)
        return;
    print_rule();
    puts("The following files chosen for auto-annotation could not be found:");
    print_rule();
    for (size_t i = 0; i < progress->missing.count; i++)
        print_text("  ", progress->missing.items[i], "\n");
    putchar('\n');
    vector_free(&progress->missing);
}

int annotation_print_sources(struct annotation *a, struct error *err)
{
    struct progress progress = { 0 };
    putchar('\n');
    excerpt_prepare(&a->sheet);
    for (size_t i = 1; i < a->operands.count; i++)
        if (!print_source(a, "User", a->operands.items[i], &progress))
            return error_set(err, ENOENT, "File %s not found; add its folder with --include=DIR",
                             a->operands.items[i]);
    if (a->automatic)
        print_chosen(a, &progress);
    if (!progress.annotated)
        return 0;

    struct columns c = { .style = &a->style };
    columns_measure(&c, progress.sum, NULL);
    print_rule();
    columns_print_names(&c);
    putchar('\n');
    print_rule();
    columns_print(&c, progress.sum, NULL);
    puts(" events annotated\n");
    return 0;
}
