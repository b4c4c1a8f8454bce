/* tally_watched.h - the part of a tally that has the events of --heap, --locks and --sharing. They
 * come as charges to an instruction on a path whose every call has its site, and become columns of
 * the profile like any other. */
#ifndef AGENT_TALLY_WATCHED_H
#define AGENT_TALLY_WATCHED_H

#include "agent/symbols/namer.h"
#include "schema/profile/contention.h"

struct tally;
struct tally_part;

/* Parents come before their children. A root has no site. */
struct tally_step {
    uint64_t parent; /* a row of the same table, or PROFILE_NO_PARENT */
    struct place site, function;
};

struct tally_charge {
    uint64_t step;
    struct place site; /* in its function */
};

enum datum_kind {
    DATUM_UNKNOWN,  /* `place` has the address in the process */
    DATUM_STATIC,   /* at `place` */
    DATUM_IN_BLOCK, /* allocated at `place`, in a function that was called at `caller` */
};

struct tally_side {
    uint64_t kind, offset;
    struct place place, caller;
    struct place site; /* of the code; its address is 0 for none */
};

struct tally_contention {
    uint64_t kind; /* enum contention_kind */
    struct tally_side sides[2];
};

struct tally_watched {
    struct table steps;      /* tally_step -> nothing */
    struct table charges;    /* tally_charge -> int64_t[WATCHED_COUNT] */
    struct table contention; /* tally_contention -> int64_t[CONTENTION_COUNTS] */
    bool has_levels;         /* which then replace those that the process had earlier */
};

/* Forgets the levels of a process, whose present ones follow. */
void tally_renew_levels(struct tally *t, pid_t pid);

/* For the rest of the tally's own code. */
void tally_init_watched(struct tally_watched *w);
void tally_free_watched(struct tally_watched *w);
void tally_move_watched(struct tally_watched *into, struct tally_watched *from);
void tally_add_watched_events(const struct tally *t, struct profile *p);
void tally_note_watched(const struct tally_watched *w, struct namer *namer);
/* Comes last, when the profile has a part for each of the tally's, in their order. Puts these
 * events in front of the others, so that every view opens on them. */
void tally_name_watched(const struct tally *t, struct namer *namer, struct symbols *symbols,
                        struct profile *p);
/* tally_contention.c */
void tally_name_contention(const struct table *rows, struct namer *namer, struct symbols *symbols,
                           struct profile *p);

#endif
