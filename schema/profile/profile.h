/* profile.h - a profile in memory: metadata, names, and one part per process or thread.
 *
 * Objects, files and functions are numbered, and shared by all parts. Number 0 of each is the
 * unknown one, named PROFILE_UNKNOWN. Every cost is an array of event_count signed 64-bit counts.
 * The profile owns all its strings, and none is NULL. Names come from targets and files: they are
 * untrusted text. */
#ifndef SCHEMA_PROFILE_PROFILE_H
#define SCHEMA_PROFILE_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"
#include "common/table.h"
#include "schema/profile/events.h"

#define PROFILE_MAX_EVENTS 64
#define PROFILE_MAX_LABELS 1024
#define PROFILE_MAX_REMARKS 1024
#define PROFILE_NO_PARENT UINT32_MAX
#define PROFILE_UNKNOWN "???"

struct profile_label {
    const char *key, *value;
};

enum profile_flag {
    PROFILE_SAMPLED = 1 << 0,           /* every figure is an estimate */
    PROFILE_RECOVERED = 1 << 1,         /* read after a death: off by at most a block a thread */
    PROFILE_PATHS_CUT = 1 << 2,         /* some calls are in the arcs but not in the paths */
    PROFILE_GRAPH_APPROXIMATE = 1 << 3, /* some calls were made roots */
    PROFILE_FOREIGN = 1 << 4,           /* imported or another user's, so it may name any file */
    PROFILE_INCOMPLETE = 1 << 5,        /* some of the work is missing: meta.gaps says why */
    PROFILE_REPEATABLE = 1 << 6,        /* recorded with --repeatable */
    PROFILE_CLEAN_ENV = 1 << 7,         /* recorded with --clean-env */
};

/* How the first process ended. It is unknown in a dump that it outlived, and in a foreign file. */
enum ending_kind { ENDING_UNKNOWN, ENDING_EXIT, ENDING_SIGNAL, ENDING_VARIOUS /* in a sum */ };
struct profile_ending {
    enum ending_kind kind;
    uint32_t code; /* the exit status, or the signal */
};

struct profile_meta {
    const char *id, *host, *service, *command, *trigger, *note;
    const char *engine; /* "translate", "step", "sample", or the creator of an imported file */
    const char *cpu_model, *locale;
    VECTOR(struct profile_label) labels;
    VECTOR(const char *) remarks; /* what else the reader must know */
    VECTOR(const char *) gaps;    /* why it is incomplete: "process 7 went native: ..." */
    struct profile_ending ending;
    int64_t start_ns, end_ns;            /* since 1970 */
    int64_t wall_ns, user_ns, system_ns; /* while counting */
    int64_t samples;
    uint32_t flags;
    struct cache_geometry caches[CACHE_LEVELS]; /* zeroes without cache simulation */
};

struct profile_event {
    const char *name, *description;
};

struct profile_object {
    const char *path, *build_id; /* hexadecimal; a hash of the content where there is no build id */
    bool has_symbols, has_lines;
};

struct profile_file {
    const char *path;
    int64_t mtime_ns; /* of the source when the profile was made; 0 if unknown */
};

struct profile_function {
    const char *name;
    uint32_t object, file, line;
    uint64_t address; /* of its entry, as linked */
};

/* An instruction, or a line where addresses are unknown (0). Inlining makes `file` differ from
 * the function's. */
struct profile_position {
    uint64_t address;
    uint32_t function, file, line;
    uint32_t inlined; /* the innermost entry of profile.inlines that holds it; 0 for none */
};

/* One inlined call: `function` was expanded at file:line inside entry `parent` (0: no other). */
struct profile_inline {
    uint32_t parent, function, file, line;
};

struct profile_call {
    struct profile_position site;
    uint64_t callee; /* a function number */
};

/* A node of the tree of call paths. Parents come before their children. */
struct profile_path {
    uint32_t parent, function; /* parent is a row of the same table, or PROFILE_NO_PARENT */
};

struct profile_jump {
    struct profile_position from, to;
};

/* The value of a call, path or function row. calls is 0 for what was entered before the start. */
struct profile_inclusive {
    int64_t calls;
    int64_t cost[];
};

struct profile_jump_counts {
    int64_t taken, executed; /* executed is 0 for an unconditional jump */
};

struct profile_part {
    int32_t pid, tid; /* tid is 0 unless threads are kept apart */
    const char *command;
    struct table self;  /* profile_position -> int64_t[event_count]; adds up to the total */
    struct table calls; /* profile_call -> profile_inclusive, nested activations counted too */
    struct table paths; /* profile_path -> profile_inclusive; may be empty */
    struct table jumps; /* profile_jump -> profile_jump_counts */
    /* uint64_t function -> profile_inclusive, of outermost activations only. Empty where the
     * source does not know it (most imported files): it is then derived from paths or calls. */
    struct table inclusive;
};

typedef VECTOR(struct measured *) measured_list; /* see measured.h */

struct profile {
    struct profile_meta meta;
    struct profile_event events[PROFILE_MAX_EVENTS];
    uint32_t event_count;
    VECTOR(struct profile_object) objects;
    VECTOR(struct profile_file) files;
    VECTOR(struct profile_function) functions;
    struct table inlines; /* profile_inline -> nothing; row 0 is unused */
    VECTOR(struct profile_part *) parts;
    measured_list measured;      /* of all the parts together */
    struct table contention;     /* likewise: see contention.h */
    struct profile_names *names; /* the strings, and the indexes behind the functions below */
};

struct profile *profile_new(void);
/* Accepts NULL. */
void profile_free(struct profile *p);

/* The profile's own copy of text. Equal strings share one pointer. */
const char *profile_string(struct profile *p, const char *text);
const char *profile_substring(struct profile *p, const char *text, size_t length);
/* Sets a label, or replaces its value. */
void profile_label(struct profile *p, const char *key, const char *value);
/* Adds a remark, unless the profile has it already, or has PROFILE_MAX_REMARKS. */
void profile_remark(struct profile *p, const char *text);
/* Marks the profile as incomplete, for a reason that is a clause without a full stop. */
void profile_gap(struct profile *p, const char *why);
/* A crash is a gap too. */
void profile_set_ending(struct profile *p, struct profile_ending ending);
/* Events are added before the first part. */
void profile_add_event(struct profile *p, const char *name, const char *description);
/* The column of an event, or -1. */
int profile_find_event(const struct profile *p, const char *name);

/* Each of these returns the number of an entry, which it adds if it is new. An empty
 * name or path is the unknown one. */
uint32_t profile_object(struct profile *p, const char *path, const char *build_id);
uint32_t profile_file(struct profile *p, const char *path);
uint32_t profile_function(struct profile *p, const char *name, uint32_t object, uint32_t file);
struct profile_part *profile_part(struct profile *p, int32_t pid, int32_t tid);
/* For a part that belongs to no profile. */
void profile_part_free(struct profile_part *part);

/* Fills totals[0..event_count) with the sum of all self costs. */
void profile_totals(const struct profile *p, int64_t *totals);
void profile_part_totals(const struct profile *p, const struct profile_part *part, int64_t *totals);
/* After costs have been left out: a margin of error goes by the samples that remain. */
void profile_recount_samples(struct profile *p, const int64_t *totals_before);

/* Adds `from` to `into`, which may be new. Refuses, and changes nothing, if one is exact and the
 * other sampled, or if they share no event. The sum keeps the events, labels and call paths that
 * both have, and a remark names any event that it drops. Levels are not added: see levels.h. */
int profile_add(struct profile *into, const struct profile *from, struct error *err);
/* The same, but all processes and threads go into one part, so that a sum of many stays small. */
int profile_fold(struct profile *into, const struct profile *from, struct error *err);
/* A new profile whose one part is the sum of those of this process and thread; 0 stands for all. */
struct profile *profile_select(const struct profile *p, int32_t pid, int32_t tid);

/* Code can run without having been called (a jump into its middle, a switch of stacks), and two
 * entries of one function can be open at once. This keeps its inclusive cost between its self cost
 * and the total. */
void profile_bound_inclusive(const struct profile *p, struct profile_part *part);

/* From a status as wait() gives it. */
struct profile_ending ending_of_status(int wait_status);
/* What follows "the program": "exited with status 0", "died of SIGSEGV". */
struct ending_words {
    char text[40];
} ending_words(struct profile_ending ending);
bool ending_is_crash(struct profile_ending ending);
/* False if either is unknown. */
bool endings_differ(struct profile_ending a, struct profile_ending b);
/* Adds "incomplete", "gaps", "repeatable", and "exit_status" and "signal", which may be null. */
struct cJSON;
void outcome_add_json(struct cJSON *object, const struct profile_meta *meta);

/* Counts wrap around, so that a damaged file cannot cause undefined behaviour. */
static inline void cost_add(int64_t *sum, const int64_t *cost, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        sum[i] = (int64_t)((uint64_t)sum[i] + (uint64_t)cost[i]);
}

#endif
