/* options.c - reading options from words and text, and checking them against each other. */
#include "schema/options/options.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "schema/options/caches.h"
#include "schema/options/file_names.h"

#define MAX_WORDS 4096
#define USEFUL_LOOK_NS 120e9   /* at the default budget */
#define MOST_CHOSEN_BUDGET 0.5 /* still less than exact counting costs */

/* Callgrind's options that livegrind lacks altogether, as patterns. */
static const char *const refused[] = {
    "separate-callers[0-9]*", "separate-recs[0-9]*", "fn-group[0-9]*", "ct-verbose*", "ct-vstart",
};

static const struct flag *find_flag(const char *name)
{
    for (const struct flag_group *g = option_groups; g->flags; g++)
        for (const struct flag *f = g->flags; f->name; f++)
            if (strcmp(f->name, name) == 0)
                return f;
    return NULL;
}

void options_init(struct options *o)
{
    *o = (struct options){
        .call_paths = true,
        .skip_plt = true,
        .instr_atstart = true,
        .collect_atstart = true,
        .follow_exec = true,
        .standby = true,
        .files = { .dump_line = true,
                   .compress_strings = true,
                   .compress_pos = true,
                   .demangle = true },
    };
}

static void free_words(word_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    vector_free(words);
}

void options_free(struct options *o)
{
    char *texts[] = {
        o->exec_skip, o->exec_skip_by_argument, o->debug_dir,        o->service,  o->note,
        o->output,    o->files.callgrind,       o->files.cachegrind, o->files.log
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    for (size_t i = 0; i < o->rules.count; i++)
        free(o->rules.items[i].pattern);
    for (size_t i = 0; i < o->labels.count; i++) {
        free(o->labels.items[i].key);
        free(o->labels.items[i].value);
    }
    vector_free(&o->rules);
    call_options_free(&o->calls);
    vector_free(&o->labels);
    free_words(&o->skipped_objects);
    free_words(&o->variables);
    free_words(&o->words);
}

int options_set(struct options *o, const char *name, const char *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (fnmatch(refused[i], name, 0) == 0)
            return error_set(err, EINVAL, "--%s: livegrind does not implement this; leave it out",
                             name);
    const struct flag *flag = find_flag(name);
    if (!flag)
        return error_set(err, ENOENT, "unknown option '--%s'", name);
    if (!value && flag->value && !flag->implied)
        return error_set(err, EINVAL, "--%s needs a value: --%s=%s", name, name, flag->value);

    struct error cause;
    if (flag->parse((char *)o + flag->offset, value ?: "yes", &cause) < 0)
        return error_set(err, EINVAL, "--%s: %s", name, cause.message);
    if (flag->stored)
        flag->stored(o, flag, value ?: "yes");
    return 0;
}

int options_parse_words(struct options *o, char *const *words, struct error *err)
{
    word_list operands = { 0 };
    int rc = flags_parse(option_groups, o, words, false, &operands, err);
    if (rc == 0 && operands.count)
        rc = error_set(err, ERROR_USAGE, "'%s' is not an option; options start with --",
                       operands.items[0]);
    vector_free(&operands);
    return rc < 0 ? rc : options_finish(o, err);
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
            rc = error_set(err, ERROR_USAGE, "a quote in the options is never closed");
    }
    vector_push(&words, NULL);
    if (rc == 0)
        rc = options_parse_words(o, words.items, err);
    vector_free(&words);
    free(copy);
    return rc;
}

static const char *contradiction_in_calls(const struct options *o)
{
    const struct call_options *c = &o->calls;
    if (!options_have_rule(o, FUNCTION_EACH_CALL))
        return c->key_count || c->fold_keys || c->timeline || c->slower_than_ns
                   ? "--key, --fold-keys, --timeline and --slower-than need --each-call FUNCTION, "
                     "which says whose calls are measured"
                   : NULL;
    if (c->fold_keys && !c->key_count)
        return "--fold-keys needs --key, which says what the key is";
    if (o->sample_budget > 0 || o->engine == ENGINE_STEP)
        return "--each-call needs the translating engine; leave out --engine=step and --sample";
    return o->call_paths ? NULL : "--each-call needs call paths; leave out --call-paths=no";
}

static const char *contradiction_in(const struct options *o)
{
    bool sampling = o->sample_budget > 0;
    if (o->wall && !sampling)
        return "--wall goes with --sample; exact counting has --collect-systime";
    if (options_events(o) & EVENTS_WATCHED && (sampling || o->engine == ENGINE_STEP))
        return "--heap, --locks and --sharing need the translating engine; leave out --engine=step "
               "and --sample";
    if (!o->heap && options_have_rule(o, FUNCTION_ALLOCATOR))
        return "--alloc-fn and --free-fn go with --heap; leave out --heap=no";
    if (sampling && o->engine != ENGINE_STEP && options_events(o) != EVENT_BIT(EVENT_IR))
        return "plain sampling measures only time; for other events add --engine=step, or count "
               "exactly with --sample=no";
    if (sampling && (o->rules.count || o->dump_every_blocks || !o->collect_atstart))
        return "sampling cannot act at a function's entry or count blocks; leave out --sample";
    if (sampling && o->cache_use)
        return "--cacheuse must see a line's whole stay in the cache; leave out --sample";
    if (!o->skip_plt && (sampling || o->engine == ENGINE_STEP))
        return "--skip-plt=no needs the translating engine; leave out --engine=step and --sample";
    if (!o->call_paths && options_need_paths(o))
        return "--fn-skip, --obj-skip, --separate-callers and --separate-recs need call paths; "
               "leave out --call-paths=no";
    if (o->cpu && !options_cpu(o))
        return "--cpu chooses the processor of --repeatable; give that too, and not --sample";
    if (o->every_ns && !o->for_ns)
        return "--every needs --for, which says how long to count each time";
    if (o->every_ns && o->every_ns <= o->for_ns)
        return "--every must be longer than --for";
    if (o->words.count > MAX_WORDS)
        return "too many options; the limit is 4096";
    return NULL;
}

/* A short look may spend what a long one would, since it needs as many samples. One that is
 * repeated keeps to the default on average. */
static double choose_budget(const struct options *o)
{
    double allowed_ns = o->every_ns ? MIN((double)o->every_ns, USEFUL_LOOK_NS) : USEFUL_LOOK_NS;
    double budget = DEFAULT_SAMPLE_BUDGET * MAX(allowed_ns / (double)o->for_ns, 1);
    return MIN(budget, MOST_CHOSEN_BUDGET);
}

int options_finish(struct options *o, struct error *err)
{
    o->cache_use &= o->cache_sim;
    o->simulate_wb &= o->cache_sim && !o->cache_use;
    o->simulate_hwpref &= o->cache_sim && !o->cache_use;
    const char *contradiction = contradiction_in_calls(o) ?: contradiction_in(o);
    if (contradiction)
        return error_set(err, ERROR_USAGE, "%s", contradiction);
    for (int level = 0; o->cache_sim && level < CACHE_LEVELS; level++)
        if (!o->caches[level].size)
            o->caches[level] = o->repeatable ? caches_fixed(level) : caches_of_host(level);
    o->files.separate_recs = o->files.separate_recs ?: o->files.tool == TOOL_CALLGRIND ? 2 : 1;
    if (o->sample_budget > 0 && !o->budget_given && o->for_ns)
        o->sample_budget = choose_budget(o);
    o->hold_exit = o->files.tool != TOOL_NONE;
    return 0;
}

bool options_name_files(const struct options *o)
{
    return o->output || o->debug_dir || o->files.tool != TOOL_NONE || o->files.callgrind ||
           o->files.cachegrind || o->files.log;
}

bool options_word_is(const char *word, const char *const *names)
{
    if (strncmp(word, "--", 2) != 0)
        return false;
    size_t length = strcspn(word + 2, "=");
    for (; *names; names++)
        if (strlen(*names) == length && strncmp(word + 2, *names, length) == 0)
            return true;
    return false;
}

bool options_start_at_once(const struct options *o)
{
    static const char *const eager[] = { "instr-atstart", "instr-at-start", NULL };
    for (size_t i = 0; i < o->words.count; i++)
        if (options_word_is(o->words.items[i], eager))
            return true;
    return o->sample_budget > 0 || o->for_ns || o->dump_every_ns || o->output ||
           o->files.callgrind || o->files.cachegrind;
}

bool options_want_file_for_each(const struct file_options *files)
{
    return files->tool != TOOL_NONE || file_name_is_per_process(files->callgrind) ||
           file_name_is_per_process(files->cachegrind);
}
