/* tally.h - counts as the engines deliver them: by address, without names. Cheap to add to, and
 * turned into a profile only for a dump. Not thread-safe. */
#ifndef AGENT_TALLY_H
#define AGENT_TALLY_H

#include <sys/types.h>

#include "agent/symbols/symbols.h"
#include "agent/tracer/tally_watched.h"
#include "schema/profile/measured.h"

struct tally_call {
    struct place site;   /* the calling instruction, or any byte of it */
    struct place callee; /* its entry */
};

struct tally_path {
    uint64_t parent; /* a row of the same table, or PROFILE_NO_PARENT */
    struct place function;
};

struct tally_jump {
    struct place from, to;
};

/* Code without bounds, from `start` to the next such place, ran in the frames of a function. */
struct tally_stretch {
    struct place start, function;
};

/* The tables of struct profile_part, keyed by places. Several places that turn out to lie in one
 * function are added up. */
struct tally_part {
    pid_t pid, tid; /* both 0 in a sum of processes that have ended */
    char *command;
    char *program;          /* which sum it belongs in; or NULL */
    bool ended;             /* all its counts are here, and its pid may be another's by now */
    bool thread_ended;      /* under --separate-threads; its process may live on */
    struct table self;      /* place -> int64_t[event_count] */
    struct table calls;     /* tally_call -> profile_inclusive */
    struct table paths;     /* tally_path -> profile_inclusive */
    struct table jumps;     /* tally_jump -> profile_jump_counts */
    struct table inclusive; /* place of the entry -> profile_inclusive, outermost activations */
    struct table stretches; /* tally_stretch -> nothing */
    struct table measured;  /* place of the entry -> struct measured, without a name */
    struct table places;    /* place -> nothing: those that its kept calls refer to */
    struct tally_watched watched;
};

typedef VECTOR(char *) tally_texts;

struct tally {
    /* The columns: the members of `events` in the order of enum event. A sampler puts columns of
     * its own in front. */
    uint32_t events;
    struct profile_event columns[PROFILE_MAX_EVENTS];
    uint32_t event_count;
    uint32_t flags; /* enum profile_flag */
    uint32_t seen;  /* enum sighting, under --repeatable */
    int64_t samples;
    tally_texts remarks, gaps;
    VECTOR(struct tally_part *) parts;
    VECTOR(pid_t) summed; /* the processes whose last counts went into a sum */
};

/* All zeroes is the empty tally. An engine calls this before it adds anything: it sets the columns
 * of an empty tally. `leading` may be NULL. */
void tally_set_columns(struct tally *t, const struct profile_event *leading, uint32_t leading_count,
                       uint32_t events);
/* The part of a process (tid 0) or thread, added if it is new. The command is that of its last
 * program. */
struct tally_part *tally_part(struct tally *t, pid_t pid, pid_t tid, const char *command);
void tally_set_program(struct tally_part *part, const char *program);
/* The sum for the ended processes of a program, added if it is new. */
struct tally_part *tally_sum(struct tally *t, const char *program);
/* Notes something that the reader of the profile must know. Repeats are dropped. */
__attribute__((format(printf, 2, 3))) void tally_remark(struct tally *t, const char *format, ...);
/* Says why some of the work was not counted, in a clause without a full stop. The profile is then
 * incomplete, and passes no gate. */
__attribute__((format(printf, 2, 3))) void tally_gap(struct tally *t, const char *format, ...);
/* Moves the parts of one process (0: of all), with the remarks and gaps, to a tally that has the
 * same columns or no parts. Throws them away if `into` is NULL. */
void tally_take(struct tally *into, struct tally *from, pid_t only);
/* Adds up the cheapest functions of generated code, in each part that has too much of it. */
void tally_fold_generated(struct tally *t, struct symbols *symbols);
/* Where too many processes have ended, moves the later ones into their programs' sums. */
void tally_fold_ended(struct tally *t);
/* Whether it has no cost. */
bool tally_is_empty(const struct tally *t);
/* Leaves it empty. */
void tally_free(struct tally *t);

/* Of --each-call. The pointer lasts until the part gets another. */
struct measured *tally_measured(struct tally_part *part, struct place function);
/* Sets the function and the site of a path of one of the part's kept calls. */
void tally_place_path(struct tally_part *part, struct call_path *path, struct place function,
                      struct place site);
/* Where processes come and go, this drops the kept calls that are far from making a profile. */
void tally_trim_measured(struct tally *t);
/* For the rest of the tally's own code. */
struct namer;
/* Every value is an array of counts. In a tree, each key starts with the row of its parent. The
 * keys of `from` are of no use afterwards. */
void tally_add_rows(struct table *into, struct table *from, bool is_tree);
/* Frees `from`. With no `into`, its counts are thrown away. */
void tally_move_part(struct tally_part *into, struct tally_part *from);
void tally_move_measured(struct tally_part *into, struct tally_part *from);
void tally_free_measured(struct tally_part *part);
void tally_note_measured(const struct tally_part *part, struct namer *namer);
void tally_name_measured(const struct tally_part *part, struct namer *namer, struct profile *p);

/* Names every place. Fills in events, parts, flags, samples, remarks and gaps; the rest of the
 * metadata is the caller's, as is the profile. Without `lines` it is much faster. Cannot fail: what
 * has no name gets its object and offset. A sum, and a process whose pid an earlier one had, get a
 * number that is too large for a pid. */
struct profile *tally_to_profile(const struct tally *t, struct symbols *symbols, bool lines);

#endif
