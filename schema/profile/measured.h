/* measured.h - what --each-call knows of a function: the distributions of its outermost calls,
 * their totals by key, and a few of them whole.
 *
 * Whatever has a limit here is chosen by an order that belongs to the thing itself, so that sums
 * are the same in any order and grouping. Everything owns its memory. Keys are users' data. */
#ifndef SCHEMA_PROFILE_MEASURED_H
#define SCHEMA_PROFILE_MEASURED_H

#include "schema/profile/distribution.h"
#include "schema/profile/measured_limits.h"
#include "schema/profile/profile.h"

/* The calls from one site, on one path, within a kept call. The first is the kept call itself, and
 * has no site. Parents come before their children. */
struct call_path {
    uint32_t parent, function;
    struct profile_position site;
    uint64_t calls, ir; /* the function's own instructions */
};

/* One wait or, if there were too many to list, `count` of them with no particular start. */
struct call_wait {
    uint32_t path;
    enum call_wait_kind kind;
    char syscall[32]; /* its name, or empty */
    uint64_t count, start_ns, time_ns;
};

/* One call on the timeline. */
struct call_span {
    uint32_t path;
    uint64_t start_ns, time_ns;
};

/* The times inside it run from its own start. */
struct kept_call {
    uint64_t time_ns, ir;
    uint64_t start_ns;    /* since 1970 */
    uint64_t runnable_ns; /* for which it had no processor */
    uint64_t faults;      /* of pages */
    uint32_t pid, tid;
    uint32_t lot;                   /* drawn at random */
    uint32_t flags;                 /* enum kept_flag */
    char *key;                      /* or NULL */
    VECTOR(struct call_path) paths; /* never empty */
    VECTOR(struct call_wait) waits;
    VECTOR(struct call_span) spans; /* in the order of their ends */
};

typedef VECTOR(struct kept_call) kept_calls;

struct key_totals {
    uint64_t count, ir, time_ns, max_ns;
};

struct call_key {
    char *text;
    struct key_totals totals;
};

struct measured {
    char *name;
    struct distribution time_ns, ir;
    VECTOR(struct call_key) keys; /* the shortest first; past the limit, the longest go */
    struct key_totals other_keys;
    kept_calls slowest; /* the slowest first */
    kept_calls drawn;   /* those with the lowest lots: a fair sample, to say what is typical */
};

/* Renumbers the function and the site of a path. */
struct path_map {
    void (*apply)(void *context, struct call_path *path);
    void *context;
};

/* The entry with this name, added if it is new. The list is sorted by name. */
struct measured *measured_at(measured_list *list, const char *name);
void measured_list_free(measured_list *list);
void measured_free(struct measured *m);
/* Adds copies. */
void measured_add(struct measured *into, const struct measured *from, struct path_map map);
/* Applies the map to every path that it has. */
void measured_renumber(struct measured *m, struct path_map map);

/* Takes the texts of the keys, which may be in any order and may repeat. */
void measured_add_keys(struct measured *m, struct call_key *keys, size_t count);
void key_totals_add(struct key_totals *into, struct key_totals from);
/* Puts all keys under other_keys, and takes them off the kept calls. Returns whether it had any. */
bool profile_drop_keys(struct profile *p);

/* These take the call, and free it if it does not make the list. */
void measured_keep_slow(struct measured *m, struct kept_call call);
void measured_keep_drawn(struct measured *m, struct kept_call call);
void kept_call_free(struct kept_call *call);

#endif
