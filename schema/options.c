/* options.c - the table of options, which both parses and explains them. */
#include "schema/options.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#include "common/units.h"
#include "schema/caches.h"

#define MAX_WORDS 4096
#define MAX_VALUE_BYTES 4096
#define DEFAULT_SAMPLE_BUDGET 0.01

struct option;
typedef int option_setter(struct options *o, const struct option *option, const char *value,
                          struct error *err);

struct option {
    struct option_info info;
    option_setter *set;
    size_t which; /* the offset of a field, or what the setter says */
};

static void *field_of(struct options *o, const struct option *option)
{
    return (char *)o + option->which;
}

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
    static const char *const words[] = { "no", "yes", "off", "on", "false", "true", NULL };
    return find_word(value, words) % 2;
}

static int set_switch(struct options *o, const struct option *option, const char *value,
                      struct error *err)
{
    int truth = truth_of(value);
    if (truth < 0)
        return error_set(err, EINVAL, "'%s' is neither yes nor no", value);
    *(bool *)field_of(o, option) = truth;
    return 0;
}

static int set_text(struct options *o, const struct option *option, const char *value,
                    struct error *err)
{
    char **field = field_of(o, option);
    (void)err;
    free(*field);
    *field = *value ? xstrdup(value) : NULL;
    return 0;
}

static int set_name(struct options *o, const struct option *option, const char *value,
                    struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "the name is empty");
    return set_text(o, option, value, err);
}

static int set_service(struct options *o, const struct option *option, const char *value,
                       struct error *err)
{
    if (*value && !value[strspn(value, "0123456789")])
        return error_set(err, EINVAL, "'%s' would be taken for a pid; put a letter in it", value);
    if (strlen(value) > 255)
        return error_set(err, EINVAL, "a service name has at most 255 bytes");
    return set_name(o, option, value, err);
}

static int set_count(struct options *o, const struct option *option, const char *value,
                     struct error *err)
{
    char *end;
    errno = 0;
    uint64_t count = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || errno)
        return error_set(err, EINVAL, "'%s' is not a whole number", value);
    *(uint64_t *)field_of(o, option) = count;
    return 0;
}

static int set_duration(struct options *o, const struct option *option, const char *value,
                        struct error *err)
{
    int64_t ns = 0;
    if (truth_of(value) != 0) {
        if (units_parse_duration(value, &ns, err) < 0)
            return -EINVAL;
        if (ns < NS_PER_MS)
            return error_set(err, EINVAL, "'%s' is too short; give at least 1ms, or 'no'", value);
    }
    *(int64_t *)field_of(o, option) = ns;
    return 0;
}

static int set_memory(struct options *o, const struct option *option, const char *value,
                      struct error *err)
{
    uint64_t *bytes = field_of(o, option);
    if (units_parse_size(value, bytes, err) < 0)
        return -EINVAL;
    if (*bytes < 1024)
        return error_set(err, EINVAL, "'%s' is only so many bytes; give a unit, as in 64M", value);
    return 0;
}

static int set_engine(struct options *o, const struct option *option, const char *value,
                      struct error *err)
{
    static const char *const engines[] = { "translate", "step", NULL };
    int engine = find_word(value, engines);
    if (engine < 0)
        return error_set(err, EINVAL, "there is no engine '%s'; choose translate or step", value);
    *(enum engine_kind *)field_of(o, option) = engine;
    return 0;
}

static int set_tool(struct options *o, const struct option *option, const char *value,
                    struct error *err)
{
    static const char *const tools[] = { "none", "callgrind", "cachegrind", NULL };
    int tool = find_word(value, tools);
    if (tool < 0)
        return error_set(err, EINVAL, "'%s' is neither callgrind nor cachegrind", value);
    *(enum valgrind_tool *)field_of(o, option) = tool;
    return 0;
}

static int set_systime(struct options *o, const struct option *option, const char *value,
                       struct error *err)
{
    static const char *const units[] = { "no", "msec", "usec", "nsec", NULL };
    int unit = truth_of(value) >= 0 ? truth_of(value) : find_word(value, units);
    if (unit < 0)
        return error_set(err, EINVAL, "'%s' is none of no, yes, msec, usec and nsec", value);
    *(enum systime_unit *)field_of(o, option) = unit;
    return 0;
}

static int set_sample(struct options *o, const struct option *option, const char *value,
                      struct error *err)
{
    double *budget = field_of(o, option);
    if (truth_of(value) >= 0) {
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

static int set_cache(struct options *o, const struct option *option, const char *value,
                     struct error *err)
{
    if (o->files.tool != TOOL_CACHEGRIND)
        o->cache_sim = true;
    return caches_parse(value, &o->caches[option->which], err);
}

static int add_rule(struct options *o, const struct option *option, const char *value,
                    struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "give the name of a function, or a pattern with * and ?");
    if (option->which == FUNCTION_TOGGLE_COLLECT)
        o->collect_atstart = false;
    vector_push(&o->rules, (struct function_rule){ xstrdup(value), option->which });
    return 0;
}

static int add_label(struct options *o, const struct option *option, const char *value,
                     struct error *err)
{
    (void)option;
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

/* For switches of Valgrind's that livegrind has in one position only, which is option->which. */
static int keep_default(struct options *o, const struct option *option, const char *value,
                        struct error *err)
{
    (void)o;
    if (truth_of(value) == (int)option->which)
        return 0;
    return error_set(err, EINVAL, "livegrind does not implement this; leave it out");
}

#define AT(field) offsetof(struct options, field)
#define SWITCH(name, field, help)                   \
    {                                               \
        { name, NULL, help }, set_switch, AT(field) \
    }
#define YES_NO(name, field, help)                       \
    {                                                   \
        { name, "yes|no", help }, set_switch, AT(field) \
    }
#define DURATION(name, field, help)                         \
    {                                                       \
        { name, "DURATION", help }, set_duration, AT(field) \
    }
#define CACHE(name, level, help)                           \
    {                                                      \
        { name, "SIZE,WAYS,LINE", help }, set_cache, level \
    }
#define RULE(name, action, help)                     \
    {                                                \
        { name, "FUNCTION", help }, add_rule, action \
    }
#define FIXED(name, truth)                            \
    {                                                 \
        { name, "yes|no", NULL }, keep_default, truth \
    }

// clang-format off
static const struct option options[] = {
    DURATION("for", for_ns, "count this long, then dump and detach"),
    DURATION("every", every_ns, "with --for in a rule or LIVEGRIND_OPTS: repeat this often"),
    DURATION("dump-every", dump_every_ns, "store a profile this often"),
    DURATION("max-on", max_on_ns, "switch off after this long, whatever else happens"),
    { { "max-memory", "SIZE", "add at most this much memory to each process" }, set_memory, AT(max_memory) },
    { { "service", "NAME", "the name of the target and its profiles [the process's name]" }, set_service, AT(service) },
    { { "label", "KEY=VALUE", "label the profiles; may be repeated" }, add_label, 0 },
    { { "note", "TEXT", "a note to keep with the profiles" }, set_text, AT(note) },
    { { "output", "FILE", "(-o) write the profile to FILE instead of storing it" }, set_name, AT(output) },
    SWITCH("quiet", quiet, "(-q) print nothing but errors"),
    { { "engine", "translate|step", "count in translated code, or by single-stepping [translate]" }, set_engine, AT(engine) },
    { { "sample", "[=PERCENT]", "sample instead of counting, at this overhead [1%]" }, set_sample, AT(sample_budget) },
    SWITCH("wall", wall, "with --sample: sample waiting threads too"),
    YES_NO("call-paths", call_paths, "keep whole call paths, for flame graphs [yes]"),
    SWITCH("repeatable", repeatable, "fix addresses, caches and string routines, so that counts repeat"),
    SWITCH("allow-seccomp", allow_seccomp, "attach even though a seccomp filter cannot be read"),

    YES_NO("cache-sim", cache_sim, "simulate the caches [no]"),
    YES_NO("branch-sim", branch_sim, "simulate branch prediction [no]"),
    CACHE("I1", CACHE_I1, "the instruction cache [the host's]"),
    CACHE("D1", CACHE_D1, "the data cache [the host's]"),
    CACHE("LL", CACHE_LL, "the last-level cache, also called --L2 [the host's]"),
    CACHE("L2", CACHE_LL, NULL),
    YES_NO("collect-jumps", collect_jumps, "count each jump [no]"),
    YES_NO("collect-bus", collect_bus, "count atomic operations [no]"),
    { { "collect-systime", "no|yes|msec|usec|nsec", "count and time system calls [no]" }, set_systime, AT(collect_systime) },
    YES_NO("separate-threads", separate_threads, "keep each thread's costs apart [no]"),
    YES_NO("simulate-cache", cache_sim, NULL),
    YES_NO("trace-jump", collect_jumps, NULL),

    YES_NO("instr-atstart", instr_atstart, "no: wait for `on` or a client request [yes]"),
    YES_NO("instr-at-start", instr_atstart, NULL),
    YES_NO("collect-atstart", collect_atstart, "no: follow calls, but count only once toggled [yes]"),
    RULE("toggle-collect", FUNCTION_TOGGLE_COLLECT, "count only inside this function; * and ? match"),
    RULE("dump-before", FUNCTION_DUMP_BEFORE, "dump on entering this function"),
    RULE("dump-after", FUNCTION_DUMP_AFTER, "dump on leaving this function"),
    RULE("zero-before", FUNCTION_ZERO_BEFORE, "zero the counts on entering this function"),
    RULE("fn-skip", FUNCTION_SKIP, "charge this function to its callers"),
    { { "dump-every-bb", "COUNT", "dump after about this many basic blocks" }, set_count, AT(dump_every_blocks) },
    YES_NO("skip-plt", skip_plt, NULL),
    YES_NO("trace-children", follow_exec, "follow a process into the programs it executes [yes]"),
    { { "trace-children-skip", "PATTERNS", "but not into these programs" }, set_text, AT(exec_skip) },
    { { "trace-children-skip-by-arg", "PATTERNS", "nor into those with such an argument" }, set_text, AT(exec_skip_by_argument) },
    { { "debug-dir", "DIRECTORY", "also look here for debug files" }, set_text, AT(debug_dir) },
    { { "extra-debuginfo-path", "DIRECTORY", NULL }, set_text, AT(debug_dir) },

    { { "callgrind-out-file", "FILE", "also write Callgrind's files; %p is the pid, %q{VAR} a variable" }, set_name, AT(files.callgrind) },
    { { "cachegrind-out-file", "FILE", "also write Cachegrind's file" }, set_name, AT(files.cachegrind) },
    YES_NO("dump-line", files.dump_line, "in Callgrind's files: costs by line [yes]"),
    YES_NO("dump-instr", files.dump_instr, "in Callgrind's files: costs by instruction [no]"),
    YES_NO("compress-strings", files.compress_strings, "in Callgrind's files: number the names [yes]"),
    YES_NO("compress-pos", files.compress_pos, "in Callgrind's files: relative positions [yes]"),
    YES_NO("combine-dumps", files.combine_dumps, "append every dump to one Callgrind file [no]"),
    { { "separate-callers", "COUNT", "split each function by this many callers [0]" }, set_count, AT(files.separate_callers) },
    { { "separate-recs", "COUNT", "split each function by this many levels of recursion [1]" }, set_count, AT(files.separate_recs) },

    YES_NO("demangle", files.demangle, NULL),
    YES_NO("show-below-main", files.show_below_main, NULL),
    YES_NO("time-stamp", files.time_stamp, NULL),
    YES_NO("child-silent-after-fork", files.child_silent, NULL),
    { { "valgrind-tool", "TOOL", NULL }, set_tool, AT(files.tool) },
    { { "valgrind-log", "FILE", NULL }, set_name, AT(files.log) },
    FIXED("skip-direct-rec", false),
    FIXED("simulate-wb", false),
    FIXED("simulate-hwpref", false),
    FIXED("simulate-sectors", false),
    FIXED("cacheuse", false),
    FIXED("collect-alloc", false),
    FIXED("dump-bb", false),
    FIXED("dump-bbs", false),
    FIXED("compress-mangled", false),
    FIXED("mangle-names", true),
    FIXED("pop-on-jump", false),
};
// clang-format on

/* Callgrind's options that livegrind lacks altogether, as patterns. */
static const char *const refused[] = {
    "separate-callers[0-9]*", "separate-recs[0-9]*", "fn-group[0-9]*", "ct-verbose*", "ct-vstart",
};

const struct option_info *option_table(size_t index)
{
    return index < COUNT_OF(options) ? &options[index].info : NULL;
}

static const struct option *find_option(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (strcasecmp(options[i].info.name, name) == 0)
            return &options[i];
    return NULL;
}

static int refuse_name(const char *name, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (fnmatch(refused[i], name, 0) == 0)
            return error_set(err, EINVAL, "--%s: livegrind does not implement this; leave it out",
                             name);
    return error_set(err, ENOENT, "unknown option '--%s'; 'livegrind run --help' lists them", name);
}

static bool value_is_optional(const struct option *option)
{
    return option->set == set_switch || option->set == set_sample || option->set == set_systime ||
           option->set == keep_default;
}

void options_init(struct options *o)
{
    *o = (struct options){
        .call_paths = true,
        .instr_atstart = true,
        .collect_atstart = true,
        .follow_exec = true,
        .skip_plt = true,
        .files = { .dump_line = true,
                   .compress_strings = true,
                   .compress_pos = true,
                   .demangle = true,
                   .separate_recs = 1 },
    };
}

void options_free(struct options *o)
{
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].set == set_text || options[i].set == set_name ||
            options[i].set == set_service)
            set_text(o, &options[i], "", NULL);
    for (size_t i = 0; i < o->rules.count; i++)
        free(o->rules.items[i].pattern);
    for (size_t i = 0; i < o->labels.count; i++) {
        free(o->labels.items[i].key);
        free(o->labels.items[i].value);
    }
    for (size_t i = 0; i < o->words.count; i++)
        free(o->words.items[i]);
    vector_free(&o->rules);
    vector_free(&o->labels);
    vector_free(&o->words);
}

int options_set(struct options *o, const char *name, const char *value, struct error *err)
{
    const struct option *option = find_option(name);
    if (!option)
        return refuse_name(name, err);
    name = option->info.name;
    if (!value && !value_is_optional(option))
        return error_set(err, EINVAL, "--%s needs a value: --%s=%s", name, name,
                         option->info.value);
    value = value ?: "yes";
    if (strlen(value) > MAX_VALUE_BYTES || o->words.count == MAX_WORDS)
        return error_set(err, EINVAL, "--%s: the limit is %d options of %d bytes each", name,
                         MAX_WORDS, MAX_VALUE_BYTES);
    if (option->set(o, option, value, err) < 0)
        return error_prefix(err, "--%s", name), -EINVAL;
    vector_push(&o->words, xasprintf("--%s=%s", name, value));
    return 0;
}

/* Whether the word after a bare --name is its value, rather than a program or a target. */
static bool takes_word(const struct option *option, const char *word)
{
    if (!word || strncmp(word, "--", 2) == 0 || !option->info.value)
        return false;
    if (option->set == set_sample)
        return fnmatch("*%", word, 0) == 0;
    if (option->set == set_systime && fnmatch("[mun]sec", word, 0) == 0)
        return true;
    return !value_is_optional(option) || !strcasecmp(word, "yes") || !strcasecmp(word, "no");
}

int options_parse_argument(struct options *o, char *const *argv, int *index, struct error *err)
{
    const char *word = argv[(*index)++];
    if (strcmp(word, "-q") == 0)
        word = "--quiet";
    else if (strcmp(word, "-o") == 0)
        word = "--output";
    else if (strncmp(word, "-o", 2) == 0)
        return options_set(o, "output", word + 2, err);
    else if (strncmp(word, "--", 2) != 0)
        return error_set(err, ENOENT, "unknown option '%s'; 'livegrind run --help' lists them",
                         word);

    const char *equals = strchrnul(word, '=');
    const char *value = *equals ? equals + 1 : NULL;
    char *name = xasprintf("%.*s", (int)(equals - word - 2), word + 2);
    const struct option *option = find_option(name);
    if (!value && option && takes_word(option, argv[*index]))
        value = argv[(*index)++];
    int rc = options_set(o, name, value, err);
    free(name);
    return rc;
}

/* Ends the word at *cursor, in place and without its quotes. False if a quote is left open. */
static bool cut_word(char **cursor)
{
    char *from = *cursor, *to = from, quote = 0;
    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (*from == '\\' && from[1] && quote != '\'')
            *to++ = *++from;
        else if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = (char)(quote ? 0 : *from);
        else
            *to++ = *from;
    }
    *cursor = from + (*from != 0);
    *to = 0;
    return !quote;
}

int options_parse_text(struct options *o, const char *text, struct error *err)
{
    VECTOR(char *) words = { 0 };
    char *copy = xstrdup(text), *cursor = copy;
    int rc = 0;

    while (rc == 0 && *(cursor += strspn(cursor, " \t\r\n\v\f"))) {
        vector_push(&words, cursor);
        if (!cut_word(&cursor))
            rc = error_set(err, EINVAL, "a quote in the options is never closed");
    }
    vector_push(&words, NULL);
    for (int i = 0; rc == 0 && words.items[i];)
        rc = options_parse_argument(o, words.items, &i, err);
    vector_free(&words);
    free(copy);
    return rc < 0 ? rc : options_finish(o, err);
}

static const char *contradiction_in(const struct options *o)
{
    bool sampling = o->sample_budget > 0;
    if (o->wall && !sampling)
        return "--wall goes with --sample; exact counting has --collect-systime";
    if (sampling && o->engine != ENGINE_STEP && options_events(o) != EVENT_BIT(EVENT_IR))
        return "plain sampling measures only time; add --engine=step to estimate other events";
    if (sampling && (o->rules.count || o->dump_every_blocks || !o->collect_atstart))
        return "sampling cannot act at a function's entry or count blocks; leave out --sample";
    if (o->every_ns && !o->for_ns)
        return "--every needs --for, which says how long to count each time";
    if (o->every_ns && o->every_ns <= o->for_ns)
        return "--every must be longer than --for";
    if (!o->skip_plt)
        return "--skip-plt=no: livegrind does not implement this; leave it out";
    return NULL;
}

int options_finish(struct options *o, struct error *err)
{
    const char *contradiction = contradiction_in(o);
    if (contradiction)
        return error_set(err, EINVAL, "%s", contradiction);
    for (int level = 0; o->cache_sim && level < CACHE_LEVELS; level++)
        if (!o->caches[level].size)
            o->caches[level] = o->repeatable ? caches_fixed(level) : caches_of_host(level);
    o->hold_exit = o->files.tool != TOOL_NONE;
    return 0;
}

void options_forget(struct options *o, const char *name)
{
    size_t kept = 0, length = strlen(name);
    for (size_t i = 0; i < o->words.count; i++) {
        char *word = o->words.items[i];
        if (strncmp(word + 2, name, length) == 0 && word[2 + length] == '=')
            free(word);
        else
            o->words.items[kept++] = word;
    }
    o->words.count = kept;
}
