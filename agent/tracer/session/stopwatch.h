/* stopwatch.h - the wall and processor time of a process and its descendants, while they are
 * counted. */
#ifndef AGENT_SESSION_STOPWATCH_H
#define AGENT_SESSION_STOPWATCH_H

#include <stdbool.h>
#include <stdint.h>

#include "common/linux/proc.h"

struct processor_time {
    int64_t total_ns;                 /* exact */
    int64_t user_ticks, system_ticks; /* coarse: only their ratio is used */
};

struct stopwatch_reading {
    int64_t start_ns, end_ns; /* since 1970 */
    int64_t wall_ns, user_ns, system_ns;
};

struct stopwatch {
    pid_t root;
    struct pid_list family; /* as of the last survey, the root first */
    bool running;
    int64_t started_ns, read_ns, surveyed_ns; /* since boot */
    struct processor_time last;               /* of the family, at read_ns */

    int64_t counted_ns; /* processor time before the last reset */
    bool interrupted;   /* the root has run while the stopwatch did not */

    /* Since the last reset. */
    int64_t first_ns, latest_ns, wall_ns;
    struct processor_time used;
};

/* Nanoseconds since boot. */
int64_t stopwatch_now(void);

void stopwatch_init(struct stopwatch *w, pid_t root);
/* Starts or stops it. Quick: it does not look for new processes. */
void stopwatch_run(struct stopwatch *w, bool running);
/* Looks for the descendants, which may mean reading all of /proc. */
void stopwatch_survey(struct stopwatch *w);
/* Adds a live process that the survey cannot find, since it is an orphan. */
void stopwatch_enrol(struct stopwatch *w, pid_t pid);
/* The times since the last reset. */
struct stopwatch_reading stopwatch_read(struct stopwatch *w);
/* Gives the times of the root and the children it reaped, once it has itself been reaped and can no
 * longer be read. */
void stopwatch_settle(struct stopwatch *w, int64_t user_ns, int64_t system_ns);
/* Starts afresh from the last reading. */
void stopwatch_reset(struct stopwatch *w);

#endif
