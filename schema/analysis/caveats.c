/* caveats.c - words the doubts about a profile. */
#include "schema/analysis/caveats.h"

#include <string.h>

#include "common/buffer.h"
#include "common/numbers.h"
#include "schema/analysis/names.h"

enum { OBJECTS_NAMED = 4, GAPS_NAMED = 3, BRIEF_RUN_NS = 50000000 };
#define NOTABLE_SHARE 0.005
#define GRAVE_SHARE 0.1
#define WIDE_MARGIN 0.05
#define LEAST_BUSY_SHARE 0.1 /* of the elapsed time; below it, a process is idle */

void sentences_free(sentences list)
{
    for (size_t i = 0; i < list.count; i++)
        free(list.items[i]);
    vector_free(&list);
}

void sentences_add_json(cJSON *array, sentences list)
{
    for (size_t i = 0; i < list.count; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(list.items[i]));
    sentences_free(list);
}

char *caveats_incomplete(const struct profile *p)
{
    if (!(p->meta.flags & PROFILE_INCOMPLETE))
        return NULL;
    struct buffer text = { 0 };
    size_t count = p->meta.gaps.count;
    buffer_printf(&text, "Incomplete");
    for (size_t i = 0; i < count && i < GAPS_NAMED; i++)
        buffer_printf(&text, "%s %s", i ? ";" : ":", p->meta.gaps.items[i]);
    if (count > GAPS_NAMED)
        buffer_printf(&text, "; and %zu more", count - GAPS_NAMED);
    buffer_printf(&text, ". An unknown share of the work is missing from these figures.");
    return text.data;
}

char *caveats_changed_source(const char *path)
{
    return xasprintf("Warning: %s has changed since the profile was made, so costs may stand "
                     "beside the wrong lines.",
                     path);
}

static void add_sampling(sentences *list, const struct profile *p)
{
    if (!(p->meta.flags & PROFILE_SAMPLED))
        return;
    if (p->meta.samples <= 0) {
        vector_push(list, xstrdup("Sampled: every figure is an estimate, and the profile "
                                  "records no samples from which to tell its margin of error."));
        return;
    }
    double margin = analysis_margin(p, 0.5);
    vector_push(list,
                xasprintf("Sampled: from %s samples, margin of error %.1f percentage points%s.",
                          format_count(p->meta.samples).text, 100 * margin,
                          margin > WIDE_MARGIN ? "; sample longer" : ""));
}

static void add_grave_doubts(sentences *list, const struct profile *p)
{
    char *incomplete = caveats_incomplete(p);
    if (incomplete)
        vector_push(list, incomplete);
    add_sampling(list, p);
    if (p->meta.flags & PROFILE_GRAPH_APPROXIMATE)
        vector_push(list,
                    xstrdup("Some callers were lost, so inclusive costs are approximate. "
                            "Self costs are exact. For very deep stacks, raise --max-memory."));
}

static void add_slight_doubts(sentences *list, const struct profile *p)
{
    if (p->meta.flags & PROFILE_RECOVERED)
        vector_push(list, xstrdup("These counts were recovered after the process died, so each "
                                  "thread's last few instructions may be missing."));
    if (p->meta.flags & PROFILE_PATHS_CUT)
        vector_push(list, xstrdup("There were too many call paths to keep them all. Costs and "
                                  "calls are exact; flame graphs and --focus are not."));
}

static void add_remarks(sentences *list, const struct profile *p)
{
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        vector_push(list, xasprintf("Note: %s", p->meta.remarks.items[i]));
}

sentences caveats_of_counts(const struct profile *p)
{
    sentences list = { 0 };
    add_grave_doubts(&list, p);
    add_slight_doubts(&list, p);
    add_remarks(&list, p);
    return list;
}

/* Counts see only user code. That misleads where a process is busy, and mostly in the kernel. */
static void add_kernel_time(sentences *list, const struct profile_meta *meta)
{
    double busy = (double)meta->user_ns + (double)meta->system_ns;
    if (!(meta->flags & PROFILE_SAMPLED) && meta->system_ns > meta->user_ns &&
        busy >= BRIEF_RUN_NS && busy >= LEAST_BUSY_SHARE * (double)meta->wall_ns)
        vector_push(list,
                    xasprintf("%s of the processor time was in the kernel, uncounted: --sample "
                              "shows it.",
                              format_percent((double)meta->system_ns / busy).text));
}

static void add_waiting(sentences *list, const struct profile_meta *meta)
{
    double busy = (double)meta->user_ns + (double)meta->system_ns;
    if (!(meta->flags & PROFILE_SAMPLED) && meta->wall_ns >= BRIEF_RUN_NS &&
        2 * busy < (double)meta->wall_ns)
        vector_push(list, xasprintf("It waited for %s of the time: --sample --wall shows where.",
                                    format_percent(1 - busy / (double)meta->wall_ns).text));
}

static bool is_nameless(const char *name)
{
    const char *address = strncmp(name, "0x", 2) == 0 ? name : strstr(name, "+0x");
    return strncmp(name, PROFILE_UNKNOWN, strlen(PROFILE_UNKNOWN)) == 0 ||
           (address && address[strspn(address, "+x0123456789abcdef")] <= '\'');
}

static bool is_generated(const struct profile *p, const struct profile_function *f)
{
    return strcmp(p->objects.items[f->object].path, "[generated]") == 0;
}

enum lack { LACKS_NOTHING, LACKS_SYMBOL, LACKS_LINES, LACKS_GENERATED_NAME };

static enum lack lack_of(const struct profile *p, const struct profile_function *f)
{
    if (is_generated(p, f))
        return p->objects.items[f->object].has_symbols ? LACKS_NOTHING : LACKS_GENERATED_NAME;
    if (is_nameless(f->name))
        return LACKS_SYMBOL;
    return !f->file && f->object ? LACKS_LINES : LACKS_NOTHING;
}

/* The share of the cost that lacks something, in all and in the few objects that have most. */
struct lacking {
    double share;
    size_t count;
    struct {
        const char *path;
        double share;
    } worst[OBJECTS_NAMED];
};

static struct lacking find_lacking(const struct analysis *a, const struct metric *m, enum lack lack)
{
    const struct profile *p = a->profile;
    struct lacking l = { 0 };
    double *shares = xcalloc(p->objects.count, sizeof *shares);
    for (uint32_t i = 0; i < a->function_count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        double share = lack_of(p, f) == lack ? metric_share(m, a, a->functions[i].self) : 0;
        shares[f->object] += share;
        l.share += share;
    }
    for (; l.count < OBJECTS_NAMED; l.count++) {
        size_t worst = 0;
        for (size_t i = 1; i < p->objects.count; i++)
            worst = shares[i] > shares[worst] ? i : worst;
        if (shares[worst] < NOTABLE_SHARE)
            break;
        l.worst[l.count].path = worst ? p->objects.items[worst].path : "an unknown object";
        l.worst[l.count].share = shares[worst];
        shares[worst] = 0;
    }
    free(shares);
    return l;
}

static void add_generated(sentences *list, double share)
{
    vector_push(list,
                xasprintf("No names for code generated at run time (%s). Have the program write "
                          "/tmp/perf-PID.map or a jitdump file, as most JIT compilers can.",
                          format_percent(share).text));
}

static void add_objects(sentences *list, const char *before, struct lacking l, const char *after)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < l.count; i++)
        buffer_printf(&text, "%s%s (%s)%s", i ? ", " : before, l.worst[i].path,
                      format_percent(l.worst[i].share).text, i + 1 == l.count ? after : "");
    if (l.count)
        vector_push(list, text.data);
}

sentences caveats_above(const struct analysis *a, const struct metric *m)
{
    sentences list = { 0 };
    struct lacking symbols = find_lacking(a, m, LACKS_SYMBOL);
    double generated = find_lacking(a, m, LACKS_GENERATED_NAME).share;
    add_grave_doubts(&list, a->profile);
    if (symbols.share >= GRAVE_SHARE && symbols.count)
        vector_push(&list, xasprintf("No symbols for %s, %sin %s: use its debug package, or -g.",
                                     format_percent(symbols.share).text,
                                     symbols.worst[0].share < 0.9 * symbols.share ? "most " : "",
                                     name_base(symbols.worst[0].path)));
    if (generated >= GRAVE_SHARE)
        add_generated(&list, generated);
    add_remarks(&list, a->profile);
    add_kernel_time(&list, &a->profile->meta);
    return list;
}

sentences caveats_below(const struct analysis *a, const struct metric *m)
{
    sentences list = { 0 };
    struct lacking symbols = find_lacking(a, m, LACKS_SYMBOL);
    struct lacking lines = find_lacking(a, m, LACKS_LINES);
    double generated = find_lacking(a, m, LACKS_GENERATED_NAME).share;
    add_slight_doubts(&list, a->profile);
    add_waiting(&list, &a->profile->meta);
    add_objects(&list, "No symbols for code in ", symbols,
                ": an address or ??? stands for a function whose name is unknown.");
    add_objects(&list, "No source lines for code in ", lines, ".");
    if (symbols.count || lines.count)
        vector_push(&list,
                    xstrdup("Build with -g, or install the debug package (on Debian, "
                            "PACKAGE-dbgsym); --debug-dir DIR adds debug files afterwards."));
    if (generated >= NOTABLE_SHARE && generated < GRAVE_SHARE)
        add_generated(&list, generated);
    return list;
}
