/* archive.h - the profile history as callers meet it, over the socket or over HTTP: the store, and
 * the rules of who may do what with it. Everything here may block, and is safe on any thread. */
#ifndef DAEMON_ARCHIVE_ARCHIVE_H
#define DAEMON_ARCHIVE_ARCHIVE_H

#include <uv.h>

#include "daemon/base/caller.h"
#include "daemon/store/store.h"
#include "schema/options/config.h"

#define MAX_DECODED_BYTES ((size_t)2 << 30)

struct archive {
    struct store *store;
    const char *spool;
    /* A reload puts another here. Those that it replaces stay valid as long as the archive. */
    const struct config *_Atomic config;
    _Atomic bool stopping; /* long work gives up */
    struct worker *_Atomic keeper, *_Atomic forwarder, *_Atomic surveyor;
    struct intake *intake;
    struct roster *roster;
    struct subtotals *subtotals; /* the surveyor's */
};

/* One call of a method in docs/internals/protocol.md. */
struct archive_call {
    struct archive *archive;
    struct caller caller;
    const cJSON *params;
    const struct buffer *sent;
    /* Filled by the method, and freed by whoever called it, also after a failure. */
    cJSON *result;
    struct buffer body;
};

struct archive_method {
    const char *name;
    int (*run)(struct archive_call *call, struct error *err);
    bool changes;
};

/* Takes store, and borrows the others. */
struct archive *archive_new(struct store *store, const char *spool, const struct config *config);
/* Accepts NULL. */
void archive_free(struct archive *a);

/* NULL if there is none of that name. */
const struct archive_method *archive_method(const char *name);

/* For the methods and chores. */

/* Starts a query for what the caller may see and the call's `filter` matches, once the spool has
 * been taken in. The caller frees query->filter, also after a failure. */
int archive_query(struct archive_call *call, struct store_query *query, struct error *err);
/* Decodes a stored body. */
int archive_decode(const void *bytes, size_t size, struct profile **out, struct error *err);
/* Appends the body of the only row in `rows`. */
int archive_body(struct archive *a, const cJSON *rows, struct buffer *out, struct error *err);
/* Fails once the daemon is stopping. */
int archive_check_running(const struct archive *a, struct error *err);

#endif
