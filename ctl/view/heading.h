/* heading.h - what is said around a profile's tables: what it is, its totals, and its caveats. */
#ifndef CTL_VIEW_HEADING_H
#define CTL_VIEW_HEADING_H

#include "ctl/view/view.h"
#include "schema/analysis/caveats.h"

/* A wrapped paragraph, whose arguments may be untrusted. */
__attribute__((format(printf, 3, 4))) void heading_say(FILE *out, enum style style,
                                                       const char *format, ...);

/* The command, id, host, date, labels and note. */
void heading_print_origin(FILE *out, const struct view *v);
/* "1.23 million instructions executed (1,234,567)". The caller frees it. */
char *heading_total(const struct view *v, const struct metric *m);
/* The totals of the shown events in words, and the times. */
void heading_print_totals(FILE *out, const struct view *v);
/* Sampling, estimates, the profile's remarks, and time that was not spent in counted code. */
void heading_print_warnings(FILE *out, const struct view *v);
/* The objects that lack symbols or lines, and how to get them. */
void heading_print_missing(FILE *out, const struct view *v);

/* The warnings that bear on the counts themselves. */
sentences heading_caveats(const struct view *v);
/* These two free the list. */
void sentences_print(FILE *out, enum style style, sentences list);
void sentences_add_json(cJSON *array, sentences list);

/* A new object with all of the above, `events` and `totals`. */
cJSON *heading_json(const struct view *v);

#endif
