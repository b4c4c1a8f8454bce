/* cg_merge.c - Valgrind's cg_merge: the sum of Cachegrind files, under the header of the first. */
#include <stdio.h>
#include <string.h>

#include "common/flags.h"
#include "ctl/compat/compat.h"
#include "ctl/compat/sheet.h"
#include "ctl/convert/convert.h"
#include "schema/formats/callgrind.h"

static const char help[] = "usage: cg_merge [-o FILE] PROFILE...\n"
                           "Sums Cachegrind's files, to FILE or standard output.\n"
                           "This is livegrind's version; `livegrind merge` keeps calls too.\n";

/* The first file's "desc:" lines go to text. */
static int add_file(struct profile *sum, const char *path, struct buffer *text, struct error *err)
{
    struct callgrind_header header = { 0 };
    struct profile *p = NULL;
    bool is_first = sum->event_count == 0;
    fprintf(stderr, "cg_merge: parsing %s\n", path);
    int rc = import_file(path, &(struct import_request){ DETAIL_LINES, &header }, &p, err);
    for (size_t i = 0; rc == 0 && is_first && i < header.descriptions.count; i++)
        buffer_printf(text, "desc: %s\n", header.descriptions.items[i]);
    if (rc == 0 && !is_first) {
        fprintf(stderr, "cg_merge: merging %s\n", path);
        rc = sheet_check_events(sum, p, path, err);
    }
    if (rc == 0)
        rc = profile_fold(sum, p, err);
    vector_free(&header.descriptions);
    profile_free(p);
    return rc;
}

static int merge(const word_list *files, const char *output, struct error *err)
{
    struct profile *sum = profile_new();
    struct buffer text = { 0 };
    int rc = files->count ? 0 : error_set(err, ERROR_USAGE, "name the profiles to merge");
    for (size_t i = 0; rc == 0 && i < files->count; i++)
        rc = add_file(sum, files->items[i], &text, err);
    if (rc == 0) {
        fprintf(stderr, "cg_merge: writing %s\n", output ? output : "(stdout)");
        cachegrind_write_body(sum, true, &text);
        rc = convert_write(output, &text, err);
    }
    buffer_free(&text);
    profile_free(sum);
    return rc;
}

int cg_merge_main(char **argv, struct error *err)
{
    word_list files = { 0 };
    const char *output = NULL;
    int rc = 0;
    while (rc == 0 && *++argv) {
        compat_answer_general(*argv, help);
        if (strcmp(*argv, "-o") == 0 && argv[1])
            output = *++argv;
        else if (**argv == '-' && (*argv)[1])
            rc = error_set(err, ERROR_USAGE, "unknown option, or one without its value: %s", *argv);
        else
            vector_push(&files, *argv);
    }
    if (rc == 0)
        rc = merge(&files, output, err);
    vector_free(&files);
    return rc;
}
