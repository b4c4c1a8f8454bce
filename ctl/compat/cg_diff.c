/* cg_diff.c - Valgrind's cg_diff: the second profile less the first, by function, as a Cachegrind
 * file. */
#include <stdio.h>
#include <string.h>

#include "common/flags.h"
#include "ctl/compat/compat.h"
#include "ctl/compat/sheet.h"

static const char help[] = "usage: cg_diff [OPTIONS] OLD NEW\n"
                           "  --mod-filename=s/a/b/  rewrite the names of files\n"
                           "  --mod-funcname=s/a/b/  rewrite the names of functions\n"
                           "  -h, --help, -v, --version\n"
                           "This is livegrind's version; `livegrind diff` says more.\n";

static int take_word(struct sheet *s, word_list *files, char ***argv, struct error *err)
{
    char *word = **argv;
    const char *value;
    compat_answer_general(strcmp(word, "-v") == 0 ? "--version" : word, help);
    if ((value = compat_value(word, "--mod-filename")) ||
        (strcmp(word, "--mod-filename") == 0 && (*argv)[1] && (value = *++*argv)))
        return substitution_parse(value, &s->rename_files, err);
    if ((value = compat_value(word, "--mod-funcname")) ||
        (strcmp(word, "--mod-funcname") == 0 && (*argv)[1] && (value = *++*argv)))
        return substitution_parse(value, &s->rename_functions, err);
    if (word[0] == '-' && word[1])
        return error_set(err, ERROR_USAGE, "unknown option: %s", word);
    vector_push(files, word);
    return 0;
}

static void print_costs(const struct sheet *s, const char *start, const int64_t *cost)
{
    fputs(start, stdout);
    for (uint32_t e = 0; e < s->first->event_count; e++)
        printf(" %jd", (intmax_t)cost[e]);
    putchar('\n');
}

static int compare_entries(const void *a, const void *b)
{
    return entry_compare(a, b);
}

static void print_difference(struct sheet *s, char *const *files)
{
    printf("desc: Files compared:   %s; %s\n", files[0], files[1]);
    printf("cmd:  %s; %s\nevents: ", s->commands.items[0], s->commands.items[1]);
    for (uint32_t e = 0; e < s->first->event_count; e++)
        printf(" %s", s->first->events[e].name);
    putchar('\n');
    if (s->entries.count)
        qsort(s->entries.rows, s->entries.count, s->entries.row_size, compare_entries);
    for (uint32_t row = 0; row < s->entries.count; row++) {
        const struct entry *entry = table_key(&s->entries, row);
        printf("fl=%s\nfn=%s\n", entry->file, entry->function);
        print_costs(s, "0", table_value(&s->entries, row));
    }
    print_costs(s, "summary:", s->totals);
}

int cg_diff_main(char **argv, struct error *err)
{
    struct sheet s = { 0 };
    word_list files = { 0 };
    int rc = 0;
    while (rc == 0 && *++argv)
        rc = take_word(&s, &files, &argv, err);
    if (rc == 0 && files.count != 2)
        rc = error_set(err, ERROR_USAGE, "name two profiles: the old one, then the new");
    for (size_t i = 0; rc == 0 && i < 2; i++)
        rc = sheet_add(&s, files.items[i], i == 0, err);
    if (rc == 0)
        print_difference(&s, files.items);
    vector_free(&files);
    sheet_free(&s);
    return rc;
}
