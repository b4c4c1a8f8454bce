/* options.h - how a target is profiled: the OPTIONS of `run`, `attach` and `on`.
 *
 * The same words are read from a command line, from LIVEGRIND_OPTS and from [service] sections.
 * Options travel between programs as `words`, which give the same options when applied again. */
#ifndef SCHEMA_OPTIONS_OPTIONS_H
#define SCHEMA_OPTIONS_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/flags.h"
#include "common/memory.h"
#include "schema/options/allocator_role.h"
#include "schema/options/call_options.h"
#include "schema/options/cpu_level.h"
#include "schema/profile/events.h"

enum engine_kind { ENGINE_TRANSLATE, ENGINE_STEP };
enum systime_unit { SYSTIME_OFF, SYSTIME_MSEC, SYSTIME_USEC, SYSTIME_NSEC };

/* What happens at the outermost entry or exit of a function whose name matches a pattern. */
enum function_action {
    FUNCTION_TOGGLE_COLLECT = 1 << 0,
    FUNCTION_DUMP_BEFORE = 1 << 1,
    FUNCTION_DUMP_AFTER = 1 << 2,
    FUNCTION_ZERO_BEFORE = 1 << 3,
    FUNCTION_SKIP = 1 << 4,
    FUNCTION_EACH_CALL = 1 << 5,
    FUNCTION_KEY = 1 << 6,                       /* options.calls says which argument */
    FUNCTION_ALLOCATOR = ROLE_OWN << ROLE_SHIFT, /* with the rest of its role beside it */
};

struct function_rule {
    char *pattern; /* with * and ?, for the whole displayed name */
    enum function_action action;
};

struct option_label {
    char *key, *value;
};

enum valgrind_tool { TOOL_NONE, TOOL_CALLGRIND, TOOL_CACHEGRIND };

/* Output in Valgrind's formats. Names are patterns with %p, %q{VAR} and %n, or NULL. */
struct file_options {
    enum valgrind_tool tool; /* whose part the `valgrind` front end plays */
    char *callgrind, *cachegrind, *log;
    bool dump_line, dump_instr, compress_strings, compress_pos, combine_dumps;
    bool demangle, show_below_main, time_stamp, child_silent;
    uint64_t separate_callers, separate_recs;
};

/* Whether each process has its counts written apart from the others'. */
bool options_want_file_for_each(const struct file_options *files);

#define DEFAULT_SAMPLE_BUDGET 0.01

struct options {
    enum engine_kind engine;
    double sample_budget; /* the share of overhead that sampling may cost; 0 for exact counting */
    bool budget_given;    /* else options_finish() chooses it */
    bool wall;            /* sample waiting threads too */
    bool call_paths;
    bool skip_plt; /* the cost of a PLT stub goes to its caller */
    bool cache_sim, branch_sim, collect_jumps, collect_bus;
    bool simulate_wb, simulate_hwpref, cache_use; /* only with cache_sim, and the last alone */
    bool heap, locks, sharing;
    enum systime_unit collect_systime;
    struct cache_geometry caches[CACHE_LEVELS]; /* always valid with cache_sim */
    bool separate_threads;
    bool instr_atstart, collect_atstart;
    VECTOR(struct function_rule) rules;
    struct call_options calls;
    uint64_t dump_every_blocks;
    uint64_t max_memory; /* bytes for each process; 0 picks a cap within its cgroup's headroom */
    bool allow_seccomp;
    bool follow_exec;
    bool hold_exit; /* a process that ends waits until its last counts have been written */
    char *exec_skip, *exec_skip_by_argument; /* patterns between commas: programs not to follow */
    char *debug_dir;                         /* one more place to look for debug files, or NULL */
    bool repeatable;
    enum cpu_level cpu;        /* as given: see options_cpu() */
    word_list skipped_objects; /* of --obj-skip */

    /* For whoever starts the program. The variables, as NAME or NAME=VALUE, are not in `words`. */
    bool clean_env;
    word_list variables;

    /* The rest concerns the session alone. Durations are 0 where there is none. */
    char *service, *note, *output; /* or NULL */
    VECTOR(struct option_label) labels;
    int64_t for_ns, every_ns, dump_every_ns, max_on_ns;
    bool quiet;
    bool standby; /* a preloaded process that may not be traced translates itself */
    struct file_options files;
    word_list words; /* every option so far, as --name=value */
};

/* The options as flags, for settings that are a struct options or start with one. */
extern const struct flag_group option_groups[];

/* Sets the defaults. */
void options_init(struct options *o);
void options_free(struct options *o);
/* Applies one option. value is NULL if none was given. An unknown name is -ENOENT, and a bad value
 * or an option of Valgrind's that livegrind lacks is -EINVAL. */
int options_set(struct options *o, const char *name, const char *value, struct error *err);
/* Applies words, up to a NULL, and finishes. Here and below, a mistake is an ERROR_USAGE. */
int options_parse_words(struct options *o, char *const *words, struct error *err);
/* Applies a line of options, split at white space with the shell's quotes, and finishes. */
int options_parse_text(struct options *o, const char *text, struct error *err);
/* Call after the last option: refuses those that contradict each other, and fills in the caches. */
int options_finish(struct options *o, struct error *err);
/* Whether they make the agent write or read a file of the user's choice. */
bool options_name_files(const struct options *o);
/* Whether a preloaded process with these options is to be counted from its start. */
bool options_start_at_once(const struct options *o);
/* Whether one of `words` sets one of the named options, which end with NULL. */
bool options_word_is(const char *word, const char *const *names);

static inline bool options_have_rule(const struct options *o, enum function_action action)
{
    for (size_t i = 0; i < o->rules.count; i++)
        if (o->rules.items[i].action & action)
            return true;
    return false;
}

/* Whether any option is carried out afterwards, from the call paths. */
static inline bool options_need_paths(const struct options *o)
{
    bool skips = o->skipped_objects.count > 0 || options_have_rule(o, FUNCTION_SKIP);
    return skips || o->files.separate_recs > 1 || o->files.separate_callers > 0;
}

/* The events that these options ask for. */
static inline uint32_t options_events(const struct options *o)
{
    uint32_t events = EVENT_BIT(EVENT_IR);
    if (o->cache_sim)
        events |= EVENTS_CACHE;
    if (o->simulate_wb)
        events |= EVENTS_WRITE_BACK;
    if (o->cache_use)
        events |= EVENTS_CACHE_USE;
    if (o->branch_sim)
        events |= EVENTS_BRANCH;
    if (o->collect_bus)
        events |= EVENT_BIT(EVENT_GE);
    if (o->collect_systime != SYSTIME_OFF)
        events |= EVENT_BIT(EVENT_SYS_COUNT) | EVENT_BIT(EVENT_SYS_TIME);
    if (o->collect_systime == SYSTIME_NSEC)
        events |= EVENT_BIT(EVENT_SYS_CPU_TIME);
    return events | (o->heap ? EVENTS_HEAP : 0) | (o->locks ? EVENTS_LOCKS : 0) |
           (o->sharing ? EVENTS_SHARING : 0);
}

/* The processor that a program is shown, if an exact engine starts it. */
static inline enum cpu_level options_cpu(const struct options *o)
{
    return !o->repeatable || o->sample_budget > 0 ? CPU_UNPINNED : o->cpu ?: CPU_V3;
}

#endif
