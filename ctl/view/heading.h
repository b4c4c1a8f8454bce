/* heading.h - what is said around a profile's tables: what it is, its totals, and its caveats. */
#ifndef CTL_VIEW_HEADING_H
#define CTL_VIEW_HEADING_H

#include "ctl/view/view.h"
#include "schema/analysis/caveats.h"

/* A wrapped paragraph, whose arguments may be untrusted. */
__attribute__((format(printf, 3, 4))) void heading_say(FILE *out, enum style style,
                                                       const char *format, ...);

/* "1.23 million instructions executed (1,234,567)". The caller frees it. */
char *heading_total(const struct view *v, const struct metric *m);
/* The caveats of the counts, then the totals of the shown events in words, and the times. */
void heading_print(FILE *out, const struct view *v);

/* What a report says around its tables. Above them, in four lines if it can, is what the reader
 * needs first: the leading total and the grave caveats. All that is left follows them. */
struct heading {
    sentences late; /* grave caveats without room, for the caller to print under its first table */
    bool named_command;
};
struct heading heading_print_above(FILE *out, const struct view *v);
void heading_print_below(FILE *out, const struct view *v, const struct heading *h);

/* The warnings that bear on the counts themselves. */
sentences heading_caveats(const struct view *v);
/* Frees the list. */
void sentences_print(FILE *out, enum style style, sentences list);

/* A new object with all of the above, `events` and `totals`. */
cJSON *heading_json(const struct view *v);

#endif
