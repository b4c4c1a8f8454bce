/* survey.h - brings the subtotals of one span up to date. subtotals.h describes them. */
#ifndef DAEMON_ARCHIVE_SURVEY_H
#define DAEMON_ARCHIVE_SURVEY_H

#include "daemon/archive/archive.h"

/* Times are of CLOCK_REALTIME. */
struct survey {
    struct archive *archive;
    int64_t since_ns, until_ns; /* as in a filter */
    const struct store_slot *slots;
    size_t slot_count;
    int64_t now_ns;
    int64_t deadline_ns;    /* after it, one subtotal at most is made */
    struct table *refusals; /* hashes of the cells that were not worth a subtotal */
    /* Set by survey_run(). */
    int64_t due_ns;     /* when there will be more to do, if no profile comes or goes */
    int64_t looking_ns; /* how long it took to read the span */
};

int survey_run(struct survey *survey, struct error *err);

#endif
