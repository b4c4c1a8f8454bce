/* releases.h - the values of a label, or the builds, among some profiles. */
#ifndef DAEMON_ARCHIVE_RELEASES_H
#define DAEMON_ARCHIVE_RELEASES_H

#include "daemon/store/store.h"

struct release {
    const char *key;
    int64_t first_ns, profiles, hosts;
};

struct releases {
    const char *label;           /* borrowed; NULL for builds */
    VECTOR(struct release) list; /* in the order of their first profiles */
    const char *event;           /* the newest profile's first */
    int64_t unlabelled;          /* profiles that are of none */
    struct profile *strings;     /* only to intern them */
};

/* The caller sets r->label, and frees r, also after a failure. */
int releases_find(struct releases *r, struct store *store, const struct store_query *query,
                  struct error *err);
void releases_free(struct releases *r);
/* Narrows a query to one of them. The caller frees out->filter, also after a failure. */
int releases_narrow(const struct releases *r, const struct release *release,
                    const struct store_query *query, struct store_query *out, struct error *err);

#endif
