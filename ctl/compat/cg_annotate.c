/* cg_annotate.c - Valgrind's cg_annotate. It was rewritten for Valgrind 3.21, with a new layout; a
 * command line that only the new one accepts gets the new layout. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ctl/compat/annotate.h"
#include "ctl/compat/compat.h"

static const char help[] =
    "usage: cg_annotate [OPTIONS] PROFILE [SOURCE...]\n"
    "       cg_annotate [OPTIONS] PROFILE...\n"
    "  --show=A,B             the events to show [all]\n"
    "  --sort=A,B             the events to sort by [all]\n"
    "  --threshold=0..20      list the functions with at least this share [0.1]\n"
    "  --show-percs=yes|no    show shares of the total [yes]\n"
    "  --auto=yes|no          annotate the sources of the listed functions [yes]\n"
    "  --context=N            lines around each annotated one [8]\n"
    "  -IDIR, --include=DIR   also look here for sources\n"
    "  -h, --help, --version\n"
    "Several profiles are summed. That, or any of these, gives the layout of Valgrind 3.21:\n"
    "  --diff                 subtract the first of two profiles from the second\n"
    "  --mod-filename=s/a/b/  rewrite the names of files\n"
    "  --mod-funcname=s/a/b/  rewrite the names of functions\n"
    "  --[no-]annotate, --[no-]show-percs\n"
    "This is livegrind's version; `livegrind report` and `livegrind annotate` say more.\n";

/* Returns 1 if the word is none of the newer options. */
static int take_modern_word(struct annotation *a, const char *word, bool *diff, struct error *err)
{
    const char *value;
    bool negated = strncmp(word, "--no-", strlen("--no-")) == 0;
    if ((value = compat_value(word, "--mod-filename")))
        return substitution_parse(value, &a->sheet.rename_files, err);
    if ((value = compat_value(word, "--mod-funcname")))
        return substitution_parse(value, &a->sheet.rename_functions, err);
    if (strcmp(word, "--diff") == 0)
        *diff = true;
    else if (strcmp(word, negated ? "--no-annotate" : "--annotate") == 0)
        a->automatic = !negated;
    else if (strcmp(word, negated ? "--no-show-percs" : "--show-percs") == 0)
        a->style.percents = !negated;
    else
        return 1;
    return 0;
}

static bool takes_next_word(const char *word)
{
    static const char *const names[] = { "--show",    "--sort",         "--threshold",
                                         "--context", "--mod-filename", "--mod-funcname" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(word, names[i]) == 0)
            return true;
    return false;
}

/* `joined` keeps the words that were made of an option and the value after it. */
static int take_words(struct annotation *a, char **argv, bool *diff, word_list *joined,
                      struct error *err)
{
    int rc = 0;
    while (rc == 0 && *++argv) {
        char *word = *argv;
        compat_answer_general(word, help);
        if (takes_next_word(word) && argv[1]) {
            word = xasprintf("%s=%s", word, *++argv);
            vector_push(joined, word);
            a->style.modern = true;
        }
        rc = take_modern_word(a, word, diff, err);
        a->style.modern |= rc == 0;
        if (rc == 1)
            rc = annotation_take_word(a, word, 20, err);
    }
    return rc;
}

/* Tells a second profile from a source file. */
static bool is_profile(const char *path)
{
    struct profile *p = NULL;
    bool readable =
        import_file(path, &(struct import_request){ DETAIL_FUNCTIONS, NULL }, &p, NULL) == 0;
    profile_free(p);
    return readable;
}

static int read_profiles(struct annotation *a, bool diff, struct error *err)
{
    const word_list *files = &a->operands;
    if (files->count == 0)
        return error_set(err, ERROR_USAGE, "name a profile, such as cachegrind.out.1234");
    if (diff && files->count != 2)
        return error_set(err, ERROR_USAGE, "--diff takes exactly two profiles");
    a->style.modern |= files->count > 1 && is_profile(files->items[1]);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < (a->style.modern ? files->count : 1); i++)
        rc = sheet_add(&a->sheet, files->items[i], diff && i == 0, err);
    return rc;
}

static int compare_entries(const void *left, const void *right, void *annotation)
{
    const struct entry *a = left, *b = right;
    int order = annotation_compare(annotation, (const void *)(a + 1), (const void *)(b + 1), true);
    return order ? order : entry_compare(a, b);
}

static bool is_below_thresholds(const struct annotation *a, const int64_t *cost)
{
    for (uint32_t i = 0; i < a->order.count; i++) {
        uint32_t e = a->order.events[i];
        double total = (double)a->sheet.totals[e];
        if ((total ? fabs((double)cost[e] * 100 / total) : 0) >= a->thresholds[i])
            return false;
    }
    return true;
}

static int print_classic(struct annotation *a, struct error *err)
{
    struct table *entries = &a->sheet.entries;
    struct columns functions;
    print_rule();
    annotation_print_descriptions(a);
    print_text("Command:          ", a->sheet.commands.items[0], "\n");
    print_text("Data file:        ", a->operands.items[0], "\n");
    annotation_print_head(a, "", &functions);

    if (entries->count)
        qsort_r(entries->rows, entries->count, entries->row_size, compare_entries, a);
    for (uint32_t row = 0; row < entries->count; row++) {
        const struct entry *entry = table_key(entries, row);
        if (is_below_thresholds(a, table_value(entries, row)))
            break;
        columns_print(&functions, table_value(entries, row), NULL);
        print_text(" ", entry->file, ":");
        print_text("", entry->function, "\n");
        table_intern(&a->chosen_files, &entry->file);
    }
    return annotation_print_sources(a, err);
}

int cg_annotate_main(char **argv, struct error *err)
{
    struct annotation a;
    word_list joined = { 0 };
    bool diff = false;
    annotation_init(&a, "0.1");
    int rc = take_words(&a, argv, &diff, &joined, err);
    if (rc == 0)
        rc = read_profiles(&a, diff, err);
    if (rc == 0)
        rc = annotation_settle(&a, 100, err);
    if (rc == 0 && a.style.modern)
        annotation_print_modern(&a, argv);
    else if (rc == 0)
        rc = print_classic(&a, err);

    annotation_free(&a);
    for (size_t i = 0; i < joined.count; i++)
        free(joined.items[i]);
    vector_free(&joined);
    return rc;
}
