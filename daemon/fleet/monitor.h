/* monitor.h - a hub's /metrics and /healthz. They need no token, so they name no host, service or
 * function, and ask the store at most once a second. */
#ifndef DAEMON_FLEET_MONITOR_H
#define DAEMON_FLEET_MONITOR_H

#include "daemon/archive/archive.h"

#define COUNTERS(X)                                                                        \
    X(UPLOADS, "uploads_total", "Uploads acknowledged, repeats included.")                 \
    X(UPLOADED_BYTES, "uploaded_bytes_total", "Bytes in those uploads.")                   \
    X(FAILED_UPLOADS, "upload_failures_total", "Uploads that were refused or not stored.") \
    X(QUERIES, "queries_total", "Queries of the history.")                                 \
    X(BAD_TOKENS, "bad_tokens_total", "Requests with a token that is not valid.")

#define COUNTER_ID(id, name, help) COUNT_##id,
enum counter { COUNTERS(COUNTER_ID) COUNTER_KINDS };
#undef COUNTER_ID

struct monitor *monitor_new(struct archive *a);
void monitor_free(struct monitor *m);

void monitor_count(enum counter counter, size_t amount);
/* How many profiles a host, which may be this one, has set aside because they do not get through.
 */
void monitor_note_skipped(const char *host, int64_t count);
bool monitor_healthy(struct monitor *m);
/* In Prometheus's text format. */
void monitor_print(struct monitor *m, struct buffer *out);

#endif
