/* log.h - the daemon's log, on standard error. */
#ifndef DAEMON_BASE_LOG_H
#define DAEMON_BASE_LOG_H

#include "common/error.h"

/* One line, in which untrusted text cannot start another or steer a terminal. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);
/* For work that is tried again and again: logs a failure unless it is the same as the last one, and
 * the first success after it. err is NULL for a success; *last starts as zeroes. */
void log_outcome(const char *work, const struct error *err, struct error *last);

#endif
