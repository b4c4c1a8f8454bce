/* caveats.c - words the doubts about a profile. */
#include "schema/analysis/caveats.h"

#include <string.h>

#include "common/buffer.h"
#include "common/numbers.h"

enum { OBJECTS_NAMED = 4, GAPS_NAMED = 3, BRIEF_RUN_NS = 50000000 };
#define NOTABLE_SHARE 0.005

void caveats_add_time(sentences *warnings, const struct profile *p)
{
    const struct profile_meta *meta = &p->meta;
    double wall = (double)meta->wall_ns, user = (double)meta->user_ns;
    double kernel = (double)meta->system_ns, busy = user + kernel;
    double whole = wall > busy ? wall : busy;
    if (meta->wall_ns < BRIEF_RUN_NS || meta->flags & PROFILE_SAMPLED || user * 2 >= whole)
        return;
    vector_push(
        warnings,
        xasprintf("Most of the time was not in counted code: %s was spent waiting (for input, or "
                  "for a processor) and %s in the kernel. To see where, record with %s.",
                  format_percent(1 - busy / whole).text, format_percent(kernel / whole).text,
                  whole - busy > kernel ? "--sample --wall" : "--collect-systime=usec"));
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

sentences caveats_of_counts(const struct profile *p)
{
    static const struct {
        enum profile_flag flag;
        const char *text;
    } caveats[] = {
        { PROFILE_RECOVERED, "These counts were recovered after the process died, so each thread's "
                             "last few instructions may be missing." },
        { PROFILE_PATHS_CUT, "There were too many call paths to keep them all. Costs and calls are "
                             "exact; flame graphs and --focus are not." },
        { PROFILE_GRAPH_APPROXIMATE, "The program switched stacks, so inclusive costs are "
                                     "approximate. Self costs are exact." },
    };
    const struct profile_meta *meta = &p->meta;
    sentences warnings = { 0 };
    char *incomplete = caveats_incomplete(p);
    if (incomplete)
        vector_push(&warnings, incomplete);
    if (meta->flags & PROFILE_SAMPLED && meta->samples > 0)
        vector_push(&warnings,
                    xasprintf("Sampled: every figure is an estimate from %s samples, with a margin "
                              "of error of at most %.1f percentage points (95%% confidence).",
                              format_count(meta->samples).text, 100 * analysis_margin(p, 0.5)));
    else if (meta->flags & PROFILE_SAMPLED)
        vector_push(&warnings,
                    xstrdup("Sampled: every figure is an estimate, and the profile "
                            "records no samples from which to tell its margin of error."));
    for (size_t i = 0; i < COUNT_OF(caveats); i++)
        if (meta->flags & caveats[i].flag)
            vector_push(&warnings, xstrdup(caveats[i].text));
    for (size_t i = 0; i < meta->remarks.count; i++)
        vector_push(&warnings, xasprintf("Note: %s", meta->remarks.items[i]));
    return warnings;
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

static void add_generated(sentences *notes, const struct analysis *a, const struct metric *m)
{
    const struct profile *p = a->profile;
    double share = 0;
    for (uint32_t i = 0; i < a->function_count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        if (is_generated(p, f) && !p->objects.items[f->object].has_symbols)
            share += metric_share(m, a, a->functions[i].self);
    }
    if (share >= NOTABLE_SHARE)
        vector_push(
            notes,
            xasprintf("No names for code generated at run time (%s). Have the program write "
                      "/tmp/perf-PID.map: node --perf-basic-prof, jcmd PID Compiler.perfmap, "
                      "or python -X perf.",
                      format_percent(share).text));
}

/* Names the objects in which much is spent without symbols, or with them but without lines. */
static char *list_lacking(const struct analysis *a, const struct metric *m, bool symbols)
{
    const struct profile *p = a->profile;
    double *shares = xcalloc(p->objects.count, sizeof *shares);
    for (uint32_t i = 0; i < a->function_count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        if (is_generated(p, f))
            continue;
        if (is_nameless(f->name) ? symbols : !symbols && !f->file && f->object)
            shares[f->object] += metric_share(m, a, a->functions[i].self);
    }
    struct buffer list = { 0 };
    for (int named = 0; named < OBJECTS_NAMED; named++) {
        size_t worst = 0;
        for (size_t i = 1; i < p->objects.count; i++)
            worst = shares[i] > shares[worst] ? i : worst;
        if (shares[worst] < NOTABLE_SHARE)
            break;
        buffer_printf(&list, "%s%s", named ? ", " : "",
                      worst ? p->objects.items[worst].path : "an unknown object");
        buffer_printf(&list, " (%s)", format_percent(shares[worst]).text);
        shares[worst] = 0;
    }
    free(shares);
    return list.data;
}

sentences caveats_of_names(const struct analysis *a, const struct metric *m)
{
    sentences notes = { 0 };
    char *nameless = list_lacking(a, m, true), *lineless = list_lacking(a, m, false);
    if (nameless)
        vector_push(&notes, xasprintf("No symbols for code in %s: an address or ??? stands for a "
                                      "function whose name is unknown.",
                                      nameless));
    if (lineless)
        vector_push(&notes, xasprintf("No source lines for code in %s.", lineless));
    if (notes.count)
        vector_push(&notes,
                    xstrdup("Build with -g, or install the debug package (on Debian, "
                            "PACKAGE-dbgsym); --debug-dir DIR adds debug files afterwards."));
    add_generated(&notes, a, m);
    free(nameless);
    free(lineless);
    return notes;
}
