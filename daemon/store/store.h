/* store.h - where profiles are kept: SQLite, or ClickHouse for a hub.
 *
 * Every operation may block, may be called from any thread, and returns 0 or -errno. A change is
 * durable when it returns, and an answer is whole or an error. The store knows nothing of who may
 * see what: a query says whose profiles it wants. */
#ifndef DAEMON_STORE_STORE_H
#define DAEMON_STORE_STORE_H

#include "common/buffer.h"
#include "common/json.h"
#include "schema/profile/profile.h"
#include "schema/protocol/filter.h"

/* A row describes one profile, as a JSON object with these members, each text or an integer.
 * docs/reference/database.md explains them. */
#define STORE_COLUMNS                                                                        \
    "id, stored_ns, owner, host, service, build, labels, command, note, `trigger`, engine, " \
    "sampled, start_ns, end_ns, wall_ns, user_ns, system_ns, event, total, totals, pinned, " \
    "forwarded, period, summed, size"

#define TRIGGER_HOURLY "hourly sum"
#define TRIGGER_DAILY "daily sum"

#define OWNER_ANY (-2)
#define OWNER_REMOTE (-1) /* uploaded to a hub */

/* The first event's cost in a function and its clones. */
struct store_cost {
    char *name;
    int64_t calls, self, inclusive;
};

typedef VECTOR(struct store_cost) cost_list;

/* A profile ready to be stored. It owns all but the body. */
struct store_entry {
    cJSON *row;
    cost_list costs; /* of every function */
    size_t listed;   /* the first so many are the main ones, which are stored by name */
    const struct buffer *body;
};

enum store_order { ORDER_NEWEST, ORDER_OLDEST, ORDER_LAST_STORED, ORDER_FIRST_STORED };

/* Borrows its strings. Zero leaves a member out, except for owner. */
struct store_query {
    struct filter filter;
    int64_t owner;
    const char *id_prefix;
    int64_t before_end_ns, before_stored_ns; /* what comes after this row in ORDER_NEWEST */
    int64_t stored_until_ns;
    bool unpinned, unforwarded, forwarded;
    bool this_shard; /* only what this hub's own database server holds */
    bool periodic;   /* dumps that a timer or a counter made, and retention's sums of them */
    bool raw;        /* not yet summed into any period */
    int64_t period;
    enum store_order order;
    int64_t limit, offset;
};

enum store_grouping { BY_LABEL, BY_HOST, BY_SERVICE, BY_BUILD, BY_PROFILE, BY_HOUR, BY_DAY };

struct moments {
    double count, sum, squares, least, most;
};

/* Part of one group of a trend. Parts that agree in group, event and sampled add up. */
struct store_tally {
    const char *group, *event; /* an hour or a day is given by its number since 1970 */
    bool sampled;
    int64_t profiles, first_ns, last_ns;
    int64_t calls, self, inclusive, total;
    struct moments per_call; /* of inclusive / calls, over the profiles that have calls */
    struct moments share;    /* of inclusive / total */
    double percentile;       /* if one was asked for: it stands in for inclusive / calls */
};

struct store_trend {
    const char *function;
    const char *event; /* NULL for the first of each profile */
    enum store_grouping by;
    const char *label;
    /* For the profiles that hold the function, and whose first event is the one wanted. */
    void (*on_tally)(void *context, const struct store_tally *tally);
    /* For each of the others that hold it: the figure can only be in its body. Returns 0, or -errno
     * to stop. */
    int (*on_unlisted)(void *context, const char *id, const char *group, struct error *err);
    void *context;
};

struct store_totals {
    int64_t profiles, unforwarded;
};

/* Returns 0, or -errno to stop. */
typedef int store_body_visitor(void *context, const char *id, const void *bytes, size_t size,
                               struct error *err);

/* Below, `rows` is an array of rows that list() gave. */
struct store {
    /* Creates or migrates its tables, if that has not been done. Any other operation does too. */
    int (*prepare)(struct store *s, struct error *err);
    /* An entry whose id is, or ever was, in the store changes nothing. */
    int (*put)(struct store *s, struct store_entry *const *entries, size_t count,
               struct error *err);
    /* The caller owns *rows. */
    int (*list)(struct store *s, const struct store_query *query, cJSON **rows, struct error *err);
    /* Visits the body of each row, in any order; only its id is needed. */
    int (*bodies)(struct store *s, const cJSON *rows, store_body_visitor *visit, void *context,
                  struct error *err);
    /* Of the query, it heeds only the filter and the owner. */
    int (*trend)(struct store *s, const struct store_query *query, const struct store_trend *trend,
                 struct error *err);
    /* Sets pinned, forwarded or period. */
    int (*mark)(struct store *s, const cJSON *rows, const char *column, int64_t value,
                struct error *err);
    /* Removes rows, and in the same step adds `sum`, which may be NULL, and otherwise has their
     * host and day. Fails with EAGAIN, and changes nothing, if one is gone or pinned by now. */
    int (*replace)(struct store *s, const cJSON *rows, struct store_entry *sum, struct error *err);
    /* Notes when hosts were last heard from: an object of names and times. */
    int (*saw_hosts)(struct store *s, const cJSON *times, struct error *err);
    /* Those last heard from between two times. The caller owns *hosts: [{"host", "last_seen_ns"}],
     * by name. */
    int (*hosts)(struct store *s, int64_t since_ns, int64_t until_ns, cJSON **hosts,
                 struct error *err);
    int (*totals)(struct store *s, struct store_totals *totals, struct error *err);
    int (*size)(struct store *s, int64_t *bytes, struct error *err);
    /* Takes one step in arranging the profiles so that trends are quick; answers are the same with
     * or without. Returns 1 if it did, and 0 if nothing was left to do. */
    int (*pack)(struct store *s, struct error *err);
    /* Gives back the space of what was removed. */
    int (*tidy)(struct store *s, struct error *err);
    void (*close)(struct store *s);
};

/* Prepares it at once, unless the disk is full. */
int store_open_sqlite(const char *path, struct store **out, struct error *err);
/* Leaves that for later, so that a hub can start before its database. */
struct store *store_open_clickhouse(const char *url);

/* Describes p, whose encoding is body. */
int store_entry_init(struct store_entry *entry, const struct profile *p, const struct buffer *body,
                     int64_t owner, struct error *err);
void store_entry_free(struct store_entry *entry);

#endif
