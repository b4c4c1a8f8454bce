/* excerpt.h - a source file's lines that have costs, with some context around them. */
#ifndef CTL_COMPAT_EXCERPT_H
#define CTL_COMPAT_EXCERPT_H

#include "common/buffer.h"
#include "ctl/compat/annotate.h"

/* Rows of the sheet's lines, all of one file, by number. */
struct excerpt {
    struct annotation *a;
    struct columns columns;
    uint32_t at, end;
    const int64_t *unplaced; /* the cost of line 0, or NULL */
};

/* Call once, before the first excerpt_open(). The lines cannot be searched afterwards. */
void excerpt_prepare(struct sheet *s);
struct excerpt excerpt_open(struct annotation *a, const char *file);
/* Prints the text, and adds the costs of its lines to sum. Leaves the rows that lie past its end.
 */
void excerpt_print(struct excerpt *x, const struct buffer *text, int64_t *sum);
/* Prints the rows that are left. Adds them to sum, which may be NULL. */
void excerpt_print_bogus(struct excerpt *x, int64_t *sum);

/* Appends a regular file to text. */
bool excerpt_read(const char *path, struct buffer *text);
/* These print a framed warning: the first only if the source is newer than the profile. */
bool excerpt_warn_if_newer(const char *source, const char *profile);
void excerpt_warn_past_end(const char *source);

#endif
