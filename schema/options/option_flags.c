/* option_flags.c - the table of options, which both parses and explains them. */
#include "schema/options/options.h"

#include <ctype.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "common/units.h"
#include "schema/options/caches.h"

/* Returns the position of value among the words that end with NULL, or -1. */
static int find_word(const char *value, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(value, words[i]) == 0)
            return i;
    return -1;
}

/* Returns 1, 0, or -1 for neither. */
static int truth_of(const char *value)
{
    static const char *const words[] = { "no", "yes", "off", "on", NULL };
    return find_word(value, words) % 2;
}

static int set_switch(void *field, const char *value, struct error *err)
{
    int truth = truth_of(value);
    if (truth < 0)
        return error_set(err, EINVAL, "'%s' is neither yes nor no", value);
    *(bool *)field = truth;
    return 0;
}

static int set_text(void *field, const char *value, struct error *err)
{
    char **text = field;
    (void)err;
    free(*text);
    *text = *value ? xstrdup(value) : NULL;
    return 0;
}

static int set_name(void *field, const char *value, struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "the name is empty");
    return set_text(field, value, err);
}

static int set_service(void *field, const char *value, struct error *err)
{
    if (*value && !value[strspn(value, "0123456789")])
        return error_set(err, EINVAL, "'%s' would be taken for a pid; put a letter in it", value);
    if (strlen(value) > 255)
        return error_set(err, EINVAL, "a service name has at most 255 bytes");
    return set_name(field, value, err);
}

static int set_count(void *field, const char *value, struct error *err)
{
    char *end;
    errno = 0;
    uint64_t count = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || errno)
        return error_set(err, EINVAL, "'%s' is not a whole number", value);
    *(uint64_t *)field = count;
    return 0;
}

static int set_duration(void *field, const char *value, struct error *err)
{
    int64_t ns = 0;
    if (truth_of(value) != 0) {
        if (units_parse_duration(value, &ns, err) < 0)
            return -EINVAL;
        if (ns < NS_PER_MS)
            return error_set(err, EINVAL, "'%s' is too short; give at least 1ms, or 'no'", value);
    }
    *(int64_t *)field = ns;
    return 0;
}

static int set_memory(void *field, const char *value, struct error *err)
{
    uint64_t *bytes = field;
    if (units_parse_size(value, bytes, err) < 0)
        return -EINVAL;
    if (*bytes < 1024)
        return error_set(err, EINVAL, "'%s' is only so many bytes; give a unit, as in 64M", value);
    return 0;
}

static int set_engine(void *field, const char *value, struct error *err)
{
    static const char *const engines[] = { "translate", "step", NULL };
    int engine = find_word(value, engines);
    if (engine < 0)
        return error_set(err, EINVAL, "there is no engine '%s'; choose translate or step", value);
    *(enum engine_kind *)field = engine;
    return 0;
}

static int set_cpu(void *field, const char *value, struct error *err)
{
    for (enum cpu_level level = CPU_V1; level <= CPU_HOST; level++) {
        if (strcasecmp(value, cpu_level_name(level)) == 0) {
            *(enum cpu_level *)field = level;
            return 0;
        }
    }
    return error_set(
        err, EINVAL,
        "there is no level '%s'; choose x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or host", value);
}

static int set_tool(void *field, const char *value, struct error *err)
{
    static const char *const tools[] = { "none", "callgrind", "cachegrind", NULL };
    int tool = find_word(value, tools);
    if (tool < 0)
        return error_set(err, EINVAL, "'%s' is neither callgrind nor cachegrind", value);
    *(enum valgrind_tool *)field = tool;
    return 0;
}

static int set_systime(void *field, const char *value, struct error *err)
{
    static const char *const units[] = { "no", "msec", "usec", "nsec", NULL };
    int unit = truth_of(value) >= 0 ? truth_of(value) : find_word(value, units);
    if (unit < 0)
        return error_set(err, EINVAL, "'%s' is none of no, yes, msec, usec and nsec", value);
    *(enum systime_unit *)field = unit;
    return 0;
}

static int set_sample(void *field, const char *value, struct error *err)
{
    struct options *o = (void *)((char *)field - offsetof(struct options, sample_budget));
    double *budget = field;
    o->budget_given = truth_of(value) < 0;
    if (!o->budget_given) {
        *budget = truth_of(value) ? DEFAULT_SAMPLE_BUDGET : 0;
        return 0;
    }
    char *end;
    double percent = strtod(value, &end);
    if (strcmp(end, "%") != 0 || !(percent >= 0.001 && percent <= 100))
        return error_set(err, EINVAL, "'%s' is not a budget; give 0.001%% to 100%%, as in 1%%",
                         value);
    *budget = percent / 100;
    return 0;
}

static int set_cache(struct options *o, enum cache_level level, const char *value,
                     struct error *err)
{
    int rc = caches_parse(value, &o->caches[level], err);
    if (rc == 0 && o->files.tool != TOOL_CACHEGRIND)
        o->cache_sim = true;
    return rc;
}

/* To Callgrind, even a "no" here asks for the caches. */
static int refine_caches(struct options *o, bool *refinement, const char *value, struct error *err)
{
    int rc = set_switch(refinement, value, err);
    o->cache_sim |= rc == 0 && (*refinement || o->files.tool == TOOL_CALLGRIND);
    return rc;
}

static int set_write_back(void *options, const char *value, struct error *err)
{
    return refine_caches(options, &((struct options *)options)->simulate_wb, value, err);
}

static int set_prefetch(void *options, const char *value, struct error *err)
{
    return refine_caches(options, &((struct options *)options)->simulate_hwpref, value, err);
}

static int set_cache_use(void *options, const char *value, struct error *err)
{
    struct options *o = options;
    int rc = refine_caches(o, &o->cache_use, value, err);
    o->files.dump_instr |= o->cache_use;
    return rc;
}

static int add_rule(struct options *o, enum function_action action, const char *value,
                    struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "give the name of a function, or a pattern with * and ?");
    if (action == FUNCTION_TOGGLE_COLLECT)
        o->collect_atstart = false;
    vector_push(&o->rules, (struct function_rule){ xstrdup(value), action });
    return 0;
}

/* For switches of Valgrind's that livegrind has in one position only. */
static int require(struct options *o, bool position, const char *value, struct error *err)
{
    (void)o;
    if (truth_of(value) == position)
        return 0;
    return error_set(err, EINVAL, "livegrind does not implement this; leave it out");
}

#define BIND(name, function, which)                                      \
    static int name(void *options, const char *value, struct error *err) \
    {                                                                    \
        return function(options, which, value, err);                     \
    }
BIND(set_i1, set_cache, CACHE_I1)
BIND(set_d1, set_cache, CACHE_D1)
BIND(set_ll, set_cache, CACHE_LL)
BIND(add_toggle, add_rule, FUNCTION_TOGGLE_COLLECT)
BIND(add_dump_before, add_rule, FUNCTION_DUMP_BEFORE)
BIND(add_dump_after, add_rule, FUNCTION_DUMP_AFTER)
BIND(add_zero_before, add_rule, FUNCTION_ZERO_BEFORE)
BIND(add_skip, add_rule, FUNCTION_SKIP)
BIND(add_each_call, add_rule, FUNCTION_EACH_CALL)
BIND(only_no, require, false)
BIND(only_yes, require, true)

static int add_key(void *options, const char *value, struct error *err)
{
    struct options *o = options;
    int rc = call_options_add_key(&o->calls, value, err);
    if (rc < 0)
        return rc;
    const struct key_option *key = &o->calls.keys[o->calls.key_count - 1];
    return key->provider ? 0 : add_rule(o, FUNCTION_KEY, key->name, err);
}

/* NAME, or NAME:ARGUMENTS with one of those listed, the first of which has the role `unit`. */
static int add_allocator(struct options *o, const char *value, const char *const *arguments,
                         unsigned unit, struct error *err)
{
    const char *colon = strrchr(value, ':');
    bool given = colon && (colon == value || colon[-1] != ':');
    int chosen = given ? find_word(colon + 1, arguments) : 0;
    if (chosen < 0)
        return error_set(err, EINVAL, "'%s' is not the number of the argument with %s", colon + 1,
                         unit == SIZE_1 ? "the size; give 1 to 4, 1*2 or 2*3"
                                        : "the block; give 1 to 3");
    char *name = xasprintf("%.*s", given ? (int)(colon - value) : (int)strlen(value), value);
    int rc = add_rule(o, FUNCTION_ALLOCATOR | (chosen + 1) * unit << ROLE_SHIFT, name, err);
    o->heap = true;
    free(name);
    return rc;
}

static int add_alloc_fn(void *options, const char *value, struct error *err)
{
    static const char *const sizes[] = { "1", "2", "3", "4", "1*2", "2*3", NULL };
    return add_allocator(options, value, sizes, SIZE_1, err);
}

static int add_free_fn(void *options, const char *value, struct error *err)
{
    static const char *const blocks[] = { "1", "2", "3", NULL };
    return add_allocator(options, value, blocks, FREES_1, err);
}

static int add_label(void *field, const char *value, struct error *err)
{
    struct options *o = field;
    size_t length = strcspn(value, "=,");
    if (length == 0 || value[length] != '=')
        return error_set(err, EINVAL, "'%s' is not a label; write it like version=7.2", value);

    struct option_label label = { xasprintf("%.*s", (int)length, value),
                                  xstrdup(value + length + 1) };
    for (size_t i = 0; i < o->labels.count; i++) {
        struct option_label *old = &o->labels.items[i];
        if (strcmp(old->key, label.key) == 0) {
            free(old->key);
            free(old->value);
            *old = label;
            return 0;
        }
    }
    vector_push(&o->labels, label);
    return 0;
}

static int add_variable(void *field, const char *value, struct error *err)
{
    if (!*value || *value == '=')
        return error_set(err, EINVAL, "'%s' names no variable; give NAME or NAME=VALUE", value);
    vector_push((word_list *)field, xstrdup(value));
    return 0;
}

/* Profiles know an object by its real path, and only the user's process can tell that. */
static int add_object(void *field, const char *value, struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "give the path or the name of a program or a library");
    char *real = strchr(value, '/') ? realpath(value, NULL) : NULL;
    vector_push((word_list *)field, real ?: xstrdup(value));
    return 0;
}

static void remember(void *options, const struct flag *flag, const char *value)
{
    struct options *o = options;
    vector_push(&o->words, xasprintf("--%s=%s", flag->name, value));
}

static void remember_object(void *options, const struct flag *flag, const char *value)
{
    const word_list *objects = &((struct options *)options)->skipped_objects;
    (void)value;
    remember(options, flag, objects->items[objects->count - 1]);
}

#define FIELD(name, value, parse, field, help, ...) \
    FLAG(name, value, help, parse, struct options, field, .stored = remember, __VA_ARGS__)
#define YES_NO(name, field, help) FIELD(name, "yes|no", set_switch, field, help, .implied = "yes")
/* These parsers get the whole struct. */
#define WHOLE(name, value, parse, help) FIELD(name, value, parse, engine, help)
#define FIXED(name, parse) FIELD(name, "yes|no", parse, engine, NULL, .implied = "yes")
_Static_assert(offsetof(struct options, engine) == 0, "the first field stands for the whole");

// clang-format off
static const struct flag general_flags[] = {
    FIELD("for", "DURATION", set_duration, for_ns, "count this long, then dump and detach"),
    FIELD("every", "DURATION", set_duration, every_ns, "with --for in a rule or LIVEGRIND_OPTS: repeat this often"),
    FIELD("dump-every", "DURATION", set_duration, dump_every_ns, "store a profile this often"),
    FIELD("max-on", "DURATION", set_duration, max_on_ns, "switch off after this long, whatever else happens"),
    FIELD("max-memory", "SIZE", set_memory, max_memory, "add at most this much memory to each process"),
    FIELD("service", "NAME", set_service, service, "the name of the target and its profiles [the process's name]"),
    WHOLE("label", "KEY=VALUE", add_label, "label the profiles; may be repeated"),
    FIELD("note", "TEXT", set_text, note, "a note to keep with the profiles"),
    FIELD("output", "FILE", set_name, output, "write the profile to FILE instead of storing it", .letter = 'o'),
    FIELD("quiet", NULL, set_switch, quiet, "print nothing but errors", .letter = 'q'),
    FIELD("engine", "translate|step", set_engine, engine, "count in translated code, or by single-stepping [translate]"),
    FIELD("sample", "PERCENT", set_sample, sample_budget, "sample instead of counting, at this overhead [1%; more with a short --for]", .implied = "yes"),
    FIELD("wall", NULL, set_switch, wall, "with --sample: sample waiting threads too"),
    YES_NO("call-paths", call_paths, "keep whole call paths, for flame graphs [yes]"),
    FIELD("repeatable", NULL, set_switch, repeatable, "fix addresses, chance and the processor, so that counts repeat; keys made under it are not secret"),
    FIELD("cpu", "LEVEL", set_cpu, cpu, "with --repeatable: x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or host [x86-64-v3]"),
    FIELD("clean-env", NULL, set_switch, clean_env, "give the program a fixed environment and stack address"),
    FLAG("env", "NAME[=VALUE]", "set a variable for the program, or keep yours under --clean-env", add_variable, struct options, variables),
    FIELD("allow-seccomp", NULL, set_switch, allow_seccomp, "attach even though a seccomp filter cannot be read"),
    YES_NO("standby", standby, "in LIVEGRIND_OPTS: where ptrace is refused, run translated, ready for `on` [yes]"),
    { 0 },
};

static const struct flag event_flags[] = {
    YES_NO("cache-sim", cache_sim, "simulate the caches [no]"),
    YES_NO("branch-sim", branch_sim, "simulate branch prediction [no]"),
    WHOLE("I1", "SIZE,WAYS,LINE", set_i1, "the instruction cache [the host's]"),
    WHOLE("D1", "SIZE,WAYS,LINE", set_d1, "the data cache [the host's]"),
    WHOLE("LL", "SIZE,WAYS,LINE", set_ll, "the last-level cache, also called --L2 [the host's]"),
    WHOLE("L2", "SIZE,WAYS,LINE", set_ll, NULL),
    FIELD("simulate-wb", "yes|no", set_write_back, engine, "also count the misses that write a line back [no]", .implied = "yes"),
    FIELD("simulate-hwpref", "yes|no", set_prefetch, engine, "simulate a prefetcher for the last level [no]", .implied = "yes"),
    FIELD("cacheuse", "yes|no", set_cache_use, engine, "also measure how well each cache line is used [no]", .implied = "yes"),
    YES_NO("collect-jumps", collect_jumps, "count each jump [no]"),
    YES_NO("collect-bus", collect_bus, "count atomic operations [no]"),
    FIELD("collect-systime", "no|yes|msec|usec|nsec", set_systime, collect_systime, "count and time system calls [no]", .implied = "yes"),
    YES_NO("heap", heap, "count allocations, and the bytes that stay live [no]"),
    WHOLE("alloc-fn", "FUNCTION[:N]", add_alloc_fn, "--heap, with this allocator too, whose argument N is the size [1]"),
    WHOLE("free-fn", "FUNCTION[:N]", add_free_fn, "this function frees the block in its argument N [1]"),
    YES_NO("locks", locks, "time the waits for locks, and find who held them [no]"),
    YES_NO("sharing", sharing, "count the cache lines that move between threads [no]"),
    YES_NO("separate-threads", separate_threads, "keep each thread's costs apart [no]"),
    YES_NO("simulate-cache", cache_sim, NULL),
    YES_NO("trace-jump", collect_jumps, NULL),
    { 0 },
};

static const struct flag scope_flags[] = {
    YES_NO("instr-atstart", instr_atstart, "no: wait for `on` or a client request [yes]"),
    YES_NO("instr-at-start", instr_atstart, NULL),
    YES_NO("collect-atstart", collect_atstart, "no: follow calls, but count only once toggled [yes]"),
    WHOLE("toggle-collect", "FUNCTION", add_toggle, "count only inside this function; * and ? match"),
    WHOLE("dump-before", "FUNCTION", add_dump_before, "dump on entering this function"),
    WHOLE("dump-after", "FUNCTION", add_dump_after, "dump on leaving this function"),
    WHOLE("zero-before", "FUNCTION", add_zero_before, "zero the counts on entering this function"),
    WHOLE("fn-skip", "FUNCTION", add_skip, "charge this function to its callers"),
    FLAG("obj-skip", "OBJECT", "charge every function of this program or library to its callers", add_object, struct options, skipped_objects, .stored = remember_object),
    YES_NO("skip-plt", skip_plt, "charge PLT stubs to their callers [yes]"),
    FIELD("dump-every-bb", "COUNT", set_count, dump_every_blocks, "dump after about this many basic blocks"),
    YES_NO("trace-children", follow_exec, "follow a process into the programs it executes [yes]"),
    FIELD("trace-children-skip", "PATTERNS", set_text, exec_skip, "but not into these programs"),
    FIELD("trace-children-skip-by-arg", "PATTERNS", set_text, exec_skip_by_argument, "nor into those with such an argument"),
    FIELD("debug-dir", "DIRECTORY", set_text, debug_dir, "also look here for debug files"),
    FIELD("extra-debuginfo-path", "DIRECTORY", set_text, debug_dir, NULL),
    { 0 },
};

static const struct flag call_flags[] = {
    WHOLE("each-call", "FUNCTION", add_each_call, "measure every outermost call of this function, for `livegrind calls`; may be repeated"),
    FIELD("slower-than", "DURATION", flag_duration, calls.slower_than_ns, "of the slowest calls, keep only those that took longer"),
    WHOLE("key", "FUNCTION:N[:str]", add_key, "add up the calls by this argument, or by usdt:PROVIDER:NAME:N[:str]"),
    YES_NO("fold-keys", calls.fold_keys, "put ? for the numbers and quoted strings in keys [no]"),
    YES_NO("timeline", calls.timeline, "also keep the order and times of the calls inside each kept call [no]"),
    { 0 },
};

static const struct flag file_flags[] = {
    FIELD("callgrind-out-file", "FILE", set_name, files.callgrind, "also write Callgrind's files; %p is the pid, %q{VAR} a variable"),
    FIELD("cachegrind-out-file", "FILE", set_name, files.cachegrind, "also write Cachegrind's file"),
    YES_NO("dump-line", files.dump_line, "in Callgrind's files: costs by line [yes]"),
    YES_NO("dump-instr", files.dump_instr, "in Callgrind's files: costs by instruction [no]"),
    YES_NO("compress-strings", files.compress_strings, "in Callgrind's files: number the names [yes]"),
    YES_NO("compress-pos", files.compress_pos, "in Callgrind's files: relative positions [yes]"),
    YES_NO("combine-dumps", files.combine_dumps, "append every dump to one Callgrind file [no]"),
    FIELD("separate-callers", "COUNT", set_count, files.separate_callers, "split each function by this many callers [0]"),
    FIELD("separate-recs", "COUNT", set_count, files.separate_recs, "split each function by this many levels of recursion [1]"),
    YES_NO("demangle", files.demangle, NULL),
    YES_NO("show-below-main", files.show_below_main, NULL),
    YES_NO("time-stamp", files.time_stamp, NULL),
    YES_NO("child-silent-after-fork", files.child_silent, NULL),
    FIELD("valgrind-tool", "TOOL", set_tool, files.tool, NULL),
    FIELD("valgrind-log", "FILE", set_name, files.log, NULL),
    FIXED("skip-direct-rec", only_no),
    FIXED("simulate-sectors", only_no),
    FIXED("collect-alloc", only_no),
    FIXED("dump-bb", only_no),
    FIXED("dump-bbs", only_no),
    FIXED("compress-mangled", only_no),
    FIXED("mangle-names", only_yes),
    FIXED("pop-on-jump", only_no),
    { 0 },
};
// clang-format on

const struct flag_group option_groups[] = {
    { .title = "Profiling", .flags = general_flags },
    { .title = "What is counted", .flags = event_flags },
    { .title = "Where it is counted", .flags = scope_flags },
    { .title = "Each call", .flags = call_flags },
    { .title = "Files in Valgrind's formats", .flags = file_flags },
    { 0 },
};
