/* valgrind_log.c - the banner that opens Valgrind's log, and the table that ends it. Scripts
 * match them with patterns, so every space is as Valgrind has it. */
#include <string.h>

#include "schema/formats/callgrind.h"
#include "schema/formats/text.h"
#include "schema/formats/valgrind.h"

struct log {
    struct buffer *out;
    const char *prefix;
    int widths[3]; /* of a sum and its two parts */
};

/* Reads and writes, or conditional and indirect branches. */
struct pair {
    int64_t first, second;
};

static int width_of(int64_t a, int64_t b)
{
    return (int)strlen(text_commas(a > b ? a : b).text);
}

static double percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void put_blank(const struct log *log)
{
    buffer_printf(log->out, "%s\n", log->prefix);
}

static void put_count(const struct log *log, const char *label, int64_t count)
{
    buffer_printf(log->out, "%s%-15s%*s\n", log->prefix, label, log->widths[0],
                  text_commas(count).text);
}

static void put_rate(const struct log *log, const char *label, int64_t misses, int64_t all)
{
    buffer_printf(log->out, "%s%-15s%*.2f%%\n", log->prefix, label, log->widths[0],
                  percent(misses, all));
}

static void put_counts(const struct log *log, const char *label, struct pair n,
                       const char *const units[2])
{
    buffer_printf(log->out, "%s%-15s%*s  (%*s %s + %*s %s)\n", log->prefix, label, log->widths[0],
                  text_commas(n.first + n.second).text, log->widths[1], text_commas(n.first).text,
                  units[0], log->widths[2], text_commas(n.second).text, units[1]);
}

static void put_rates(const struct log *log, const char *label, struct pair misses, struct pair all,
                      const char *const units[2])
{
    buffer_printf(log->out, "%s%-15s%*.1f%% (%*.1f%%%*s + %*.1f%%%*s)\n", log->prefix, label,
                  log->widths[0], percent(misses.first + misses.second, all.first + all.second),
                  log->widths[1], percent(misses.first, all.first), (int)strlen(units[0]), "",
                  log->widths[2], percent(misses.second, all.second), (int)strlen(units[1]), "");
}

static void put_caches(const struct log *log, enum valgrind_tool tool, const int64_t *n)
{
    const char *const units[] = { tool == TOOL_CACHEGRIND ? "rd  " : "rd", "wr" };
    put_count(log, "I1  misses:", n[EVENT_I1MR]);
    put_count(log, "LLi misses:", n[EVENT_ILMR]);
    put_rate(log, "I1  miss rate:", n[EVENT_I1MR], n[EVENT_IR]);
    put_rate(log, "LLi miss rate:", n[EVENT_ILMR], n[EVENT_IR]);
    put_blank(log);

    struct pair data = { n[EVENT_DR], n[EVENT_DW] }, first = { n[EVENT_D1MR], n[EVENT_D1MW] };
    struct pair last = { n[EVENT_DLMR], n[EVENT_DLMW] };
    put_counts(log, "D   refs:", data, units);
    put_counts(log, "D1  misses:", first, units);
    put_counts(log, "LLd misses:", last, units);
    put_rates(log, "D1  miss rate:", first, data, units);
    put_rates(log, "LLd miss rate:", last, data, units);
    put_blank(log);

    data.first += n[EVENT_IR];
    first.first += n[EVENT_I1MR];
    last.first += n[EVENT_ILMR];
    put_counts(log, "LL refs:", first, units);
    put_counts(log, "LL misses:", last, units);
    put_rates(log, "LL miss rate:", last, data, units);
}

static void put_branches(const struct log *log, const int64_t *n)
{
    static const char *const units[] = { "cond", "ind" };
    struct pair all = { n[EVENT_BC], n[EVENT_BI] }, missed = { n[EVENT_BCM], n[EVENT_BIM] };
    put_blank(log);
    put_counts(log, "Branches:", all, units);
    put_counts(log, "Mispredicts:", missed, units);
    put_rates(log, "Mispred rate:", missed, all, units);
}

static void put_collected(const struct log *log, uint32_t events, const int64_t *n)
{
#define EVENT_INFO(id, name, help) { name, help },
    static const struct profile_event all[] = { EVENTS(EVENT_INFO) };
#undef EVENT_INFO
    uint8_t order[EVENT_COUNT];
    valgrind_order_columns(all, EVENT_COUNT, order);
    int last = EVENT_COUNT - 1;
    while (last > 0 && !n[order[last]])
        last--;
    buffer_printf(log->out, "%sEvents    :", log->prefix);
    for (int i = 0; i < EVENT_COUNT; i++)
        if (events & EVENT_BIT(order[i]))
            buffer_printf(log->out, " %s", all[order[i]].name);
    buffer_printf(log->out, "\n%sCollected :", log->prefix);
    for (int i = 0; i <= last; i++)
        if (events & EVENT_BIT(order[i]))
            buffer_printf(log->out, " %jd", (intmax_t)n[order[i]]);
    text_put(log->out, "\n");
    put_blank(log);
}

void valgrind_write_summary(enum valgrind_tool tool, uint32_t events,
                            const int64_t totals[EVENT_COUNT], const char *prefix,
                            struct buffer *out)
{
    int64_t n[EVENT_COUNT];
    for (int e = 0; e < EVENT_COUNT; e++)
        n[e] = events & EVENT_BIT(e) ? totals[e] : 0;
    struct log log = { out,
                       prefix,
                       { width_of(n[EVENT_IR], 0), width_of(n[EVENT_DR], n[EVENT_BC]),
                         width_of(n[EVENT_DW], n[EVENT_BI]) } };
    put_blank(&log);
    if (tool != TOOL_CACHEGRIND)
        put_collected(&log, events, n);
    put_count(&log, "I   refs:", n[EVENT_IR]);
    if (events & EVENTS_CACHE)
        put_caches(&log, tool, n);
    if (events & EVENTS_BRANCH)
        put_branches(&log, n);
}

void valgrind_write_banner(enum valgrind_tool tool, const char *command, int32_t parent_pid,
                           const char *prefix, struct buffer *out)
{
    bool cachegrind = tool == TOOL_CACHEGRIND;
    buffer_printf(out, "%s%s\n", prefix,
                  cachegrind ? "Cachegrind, a cache and branch-prediction profiler"
                             : "Callgrind, a call-graph generating cache profiler");
    buffer_printf(out, "%sThis is livegrind %s, which stands in for it.\n", prefix,
                  LIVEGRIND_VERSION);
    buffer_printf(out, "%sUsing Valgrind-%s's options and formats; rerun with -h for help\n",
                  prefix, VALGRIND_VERSION);
    buffer_printf(out, "%sCommand: ", prefix);
    text_put_name(out, command, "");
    if (parent_pid)
        buffer_printf(out, "\n%sParent PID: %d", prefix, parent_pid);
    buffer_printf(out, "\n%s\n", prefix);
    if (!cachegrind)
        buffer_printf(out, "%sFor interactive control, run 'callgrind_control -h'.\n", prefix);
}
