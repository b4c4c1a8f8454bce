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
#include "schema/protocol/spool.h"

/* A row describes one profile, as a JSON object with these members, each text or an integer.
 * docs/reference/database.md explains them. */
#define STORE_COLUMNS                                                                        \
    "id, stored_ns, owner, host, service, build, labels, command, note, `trigger`, engine, " \
    "sampled, start_ns, end_ns, wall_ns, user_ns, system_ns, event, total, totals, pinned, " \
    "forwarded, period, summed, size, incomplete"

#define TRIGGER_HOURLY "hourly sum"
#define TRIGGER_DAILY "daily sum"

/* For so long, sending a removed profile again does not bring it back. */
#define REMEMBER_REMOVED_NS (NS_PER_SECOND * 86400 * 14)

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

/* A function's figures over many profiles, and how its cost per call varies among them. */
struct store_spread {
    const char *function;
    int64_t calls, self, inclusive;
    struct moments per_call; /* of inclusive / calls, over the units that have calls */
};

struct store_spreads {
    const char *event;          /* profiles with another first event are left out */
    bool by_profile;            /* a unit is a profile, and not all those of a host */
    struct store_spread *items; /* each names a function of its own, and has zeroes to be filled */
    size_t count;
};

/* Stands for a profile's content, since a sum that two hubs made may have two sizes under one id.
 * Subtotals store it, so it never changes. */
struct store_key {
    uint8_t id[PROFILE_ID_LENGTH / 2];
    uint32_t summed;
};

/* What a filter can ask of a profile, apart from its time. */
enum store_trait {
    TRAIT_SERVICE,
    TRAIT_HOST,
    TRAIT_BUILD,
    TRAIT_ENGINE,
    TRAIT_EVENT,
    TRAIT_LABELS,
    TRAITS
};
#define STORE_NUMBERS "summed, end_ns, stored_ns, size, owner"
#define STORE_TRAITS "service, host, build, engine, event, labels"

/* The little of a row that choosing and grouping need. */
struct store_outline {
    struct store_key key;
    int64_t end_ns, stored_ns, size, owner;
    bool sampled;
    const char *traits[TRAITS]; /* NULL unless they were asked for */
};

/* The sum of some profiles, kept beside them: daemon/archive/subtotals.h has the rules. */
struct store_subtotal {
    char id[PROFILE_ID_LENGTH + 1]; /* from store_subtotal_id() */
    int64_t end_ns, size;           /* of the last member; of the body */
    const char *service, *host;     /* "" unless all members share it. Not read back */
    bool aside;
    struct buffer members; /* an array of struct store_key, which may not be aligned */
    struct buffer body;    /* not read back with the rest */
};

/* Time is divided into slots of about 18 minutes. A profile is in that of its end. */
#define SLOT_BITS 40
#define SLOT_FORMAT "%06" PRIx64 /* as a subtotal's id begins */

struct store_slot {
    int64_t number, profiles;
    int64_t revision;   /* changes with its profiles */
    int64_t removed_ns; /* when one of them was last removed; 0 if long ago */
};

typedef VECTOR(struct store_slot) slot_list;

struct store_totals {
    int64_t profiles, unforwarded;
};

/* These borrow what they are given for the call, and return 0, or -errno to stop. */
typedef int store_outline_visitor(void *context, const struct store_outline *outline,
                                  struct error *err);
typedef int store_subtotal_visitor(void *context, const struct store_subtotal *subtotal,
                                   struct error *err);
typedef int store_body_visitor(void *context, const char *id, const void *bytes, size_t size,
                               struct error *err);

/* Below, `rows` is an array of rows that list() gave. */
struct store {
    /* Creates or migrates its tables, if that has not been done. Any other operation does too. */
    int (*prepare)(struct store *s, struct error *err);
    /* An entry whose id is in the store, or lately was, changes nothing. */
    int (*put)(struct store *s, struct store_entry *const *entries, size_t count,
               struct error *err);
    /* The caller owns *rows. */
    int (*list)(struct store *s, const struct store_query *query, cJSON **rows, struct error *err);
    /* Visits what matches, in any order, up to the query's limit. */
    int (*scan)(struct store *s, const struct store_query *query, bool with_traits,
                store_outline_visitor *visit, void *context, struct error *err);
    /* Visits the body of each row, in any order; only its id is needed. */
    int (*bodies)(struct store *s, const cJSON *rows, store_body_visitor *visit, void *context,
                  struct error *err);
    /* Of the query, it heeds only the filter and the owner. */
    int (*trend)(struct store *s, const struct store_query *query, const struct store_trend *trend,
                 struct error *err);
    int (*spreads)(struct store *s, const struct store_query *query,
                   const struct store_spreads *spreads, struct error *err);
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

    /* Those of this shard that hold profiles, or lately did, by number. The caller frees *slots. */
    int (*slots)(struct store *s, slot_list *slots, struct error *err);
    /* Of the query, it heeds the filter's times, service and host, and this_shard. */
    int (*subtotals)(struct store *s, const struct store_query *query,
                     store_subtotal_visitor *visit, void *context, struct error *err);
    /* As bodies(). Both fail with EAGAIN if one is gone. */
    int (*subtotal_bodies)(struct store *s, const cJSON *rows, store_body_visitor *visit,
                           void *context, struct error *err);
    /* These two change this shard, and need not be durable. */
    int (*put_subtotals)(struct store *s, const struct store_subtotal *subtotals, size_t count,
                         struct error *err);
    int (*drop_subtotals)(struct store *s, const struct store_subtotal *subtotals, size_t count,
                          struct error *err);

    /* Gives back the space of what was removed. Where that is dear, it waits for a later call
     * unless it is urgent. Cheap if there is nothing to do. */
    int (*tidy)(struct store *s, bool urgent, struct error *err);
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

struct store_key store_key_of(const char *id, int64_t summed);
void store_key_id(const struct store_key *key, char id[PROFILE_ID_LENGTH + 1]);
/* Gives it a new id, which begins with its slot, so that those of one time are stored together. */
void store_subtotal_id(struct store_subtotal *subtotal);

#endif
