/* annotate.h - what callgrind_annotate and the two generations of cg_annotate have in common. */
#ifndef CTL_COMPAT_ANNOTATE_H
#define CTL_COMPAT_ANNOTATE_H

#include "common/flags.h"
#include "ctl/compat/columns.h"
#include "ctl/compat/sheet.h"

struct annotation {
    /* From the command line. */
    const char *show, *sort, *threshold;
    bool automatic;
    int64_t context;
    word_list folders, operands;

    struct sheet sheet;
    struct column_style style;
    struct event_list order;
    double thresholds[PROFILE_MAX_EVENTS]; /* by place in `order` */
    struct table chosen_files;             /* names of the sheet, to annotate unasked */

    /* Optional: prints what follows a line that has costs. */
    void (*after_line)(struct annotation *a, const struct columns *c, const struct line *line);
};

void annotation_init(struct annotation *a, const char *threshold);
void annotation_free(struct annotation *a);

/* Takes an option that all share, or an operand. */
int annotation_take_word(struct annotation *a, char *word, double max_threshold, struct error *err);
int annotation_take_switch(const char *word, const char *value, bool *field, struct error *err);
/* Once the sheet is filled: finds the events of --show and --sort. Without thresholds in --sort,
 * all but the first event get `other_thresholds`. */
int annotation_settle(struct annotation *a, double other_thresholds, struct error *err);

/* Orders costs by the sort events, the greatest first. */
int annotation_compare(const struct annotation *a, const int64_t *left, const int64_t *right,
                       bool by_magnitude);

/* The "desc:" lines. */
void annotation_print_descriptions(const struct annotation *a);
/* "Events recorded", "Events shown" and "Event sort order". */
void annotation_print_events(const struct annotation *a);
/* The classic layout, from "Events recorded" to the heading of the functions. Measures `functions`.
 */
void annotation_print_head(struct annotation *a, const char *totals_remark,
                           struct columns *functions);
/* The rest of the classic layout: the source files that were named or chosen. */
int annotation_print_sources(struct annotation *a, struct error *err);

/* The whole report of cg_annotate from Valgrind 3.21 on. */
void annotation_print_modern(struct annotation *a, char **argv);

#endif
