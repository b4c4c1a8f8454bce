/* summary.c - the few lines that end a run. */
#include "ctl/view/summary.h"

#include <string.h>
#include <sys/param.h>

#include "ctl/view/heading.h"
#include "ctl/view/ranking.h"

enum { HOTTEST = 8, LABEL_WIDTH = 14, RATE_WIDTH = 6 };

/* Reads and writes, or conditional and indirect branches. */
struct pair {
    uint64_t first, second;
};

struct sheet {
    FILE *out;
    const char *prefix;
    int widths[3]; /* of a sum, and of its two terms */
    const char *units[2];
};

static uint64_t sum(struct pair p)
{
    return p.first + p.second;
}

static struct short_text count(uint64_t n)
{
    return format_count((int64_t)n);
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void start_line(const struct sheet *s, const char *label)
{
    fprintf(s->out, "%s%-*s", s->prefix, LABEL_WIDTH + 1, label);
}

static void print_gap(const struct sheet *s)
{
    fprintf(s->out, "%s\n", s->prefix);
}

static void print_count(const struct sheet *s, const char *label, uint64_t n)
{
    start_line(s, label);
    fprintf(s->out, "%*s\n", s->widths[0], count(n).text);
}

static void print_rate(const struct sheet *s, const char *label, uint64_t part, uint64_t whole)
{
    start_line(s, label);
    fprintf(s->out, "%*.2f%%\n", s->widths[0], percent(part, whole));
}

static void print_counts(const struct sheet *s, const char *label, struct pair p)
{
    start_line(s, label);
    fprintf(s->out, "%*s  (%*s %s + %*s %s)\n", s->widths[0], count(sum(p)).text, s->widths[1],
            count(p.first).text, s->units[0], s->widths[2], count(p.second).text, s->units[1]);
}

static void print_rates(const struct sheet *s, const char *label, struct pair part,
                        struct pair whole)
{
    start_line(s, label);
    fprintf(s->out, "%*.1f%% (%*.1f%%%*s + %*.1f%%%*s)\n", s->widths[0],
            percent(sum(part), sum(whole)), s->widths[1], percent(part.first, whole.first),
            (int)strlen(s->units[0]), "", s->widths[2], percent(part.second, whole.second),
            (int)strlen(s->units[1]), "");
}

static void print_caches(struct sheet *s, const uint64_t *t)
{
    struct pair data = { t[EVENT_DR], t[EVENT_DW] }, d1 = { t[EVENT_D1MR], t[EVENT_D1MW] };
    struct pair last = { t[EVENT_DLMR], t[EVENT_DLMW] };
    struct pair all_last = { last.first + t[EVENT_ILMR], last.second };
    s->units[0] = "rd";
    s->units[1] = "wr";
    print_count(s, "I1  misses:", t[EVENT_I1MR]);
    print_count(s, "LLi misses:", t[EVENT_ILMR]);
    print_rate(s, "I1  miss rate:", t[EVENT_I1MR], t[EVENT_IR]);
    print_rate(s, "LLi miss rate:", t[EVENT_ILMR], t[EVENT_IR]);
    print_gap(s);
    print_counts(s, "D   refs:", data);
    print_counts(s, "D1  misses:", d1);
    print_counts(s, "LLd misses:", last);
    print_rates(s, "D1  miss rate:", d1, data);
    print_rates(s, "LLd miss rate:", last, data);
    print_gap(s);
    print_counts(s, "LL refs:", (struct pair){ d1.first + t[EVENT_I1MR], d1.second });
    print_counts(s, "LL misses:", all_last);
    print_rates(s, "LL miss rate:", all_last,
                (struct pair){ data.first + t[EVENT_IR], data.second });
}

static void print_branches(struct sheet *s, const uint64_t *t)
{
    struct pair all = { t[EVENT_BC], t[EVENT_BI] }, missed = { t[EVENT_BCM], t[EVENT_BIM] };
    s->units[0] = "cond";
    s->units[1] = "ind";
    print_gap(s);
    print_counts(s, "Branches:", all);
    print_counts(s, "Mispredicts:", missed);
    print_rates(s, "Mispred rate:", missed, all);
}

/* Fills totals by enum event, and returns the set of those that the profile has. */
static uint32_t find_totals(const struct profile *p, uint64_t *totals)
{
#define EVENT_NAME(id, name, help) name,
    static const char *const names[] = { EVENTS(EVENT_NAME) };
    int64_t columns[PROFILE_MAX_EVENTS];
    uint32_t events = 0;
    profile_totals(p, columns);
    for (int event = 0; event < EVENT_COUNT; event++) {
        int column = profile_find_event(p, names[event]);
        totals[event] = column < 0 ? 0 : (uint64_t)columns[column];
        events |= column < 0 ? 0 : EVENT_BIT(event);
    }
    return events;
}

static int width_of(uint64_t first, uint64_t second)
{
    int width = (int)strlen(count(MAX(first, second)).text);
    return MAX(width, RATE_WIDTH);
}

static void print_simulation(FILE *out, const char *prefix, const struct profile *p, bool gap)
{
    uint64_t t[EVENT_COUNT];
    uint32_t events = find_totals(p, t);
    bool caches = (events & EVENTS_CACHE) == EVENTS_CACHE;
    bool branches = (events & EVENTS_BRANCH) == EVENTS_BRANCH;
    struct sheet s = { .out = out, .prefix = prefix };
    s.widths[0] = width_of(t[EVENT_IR], t[EVENT_DR] + t[EVENT_DW]);
    s.widths[1] = width_of(t[EVENT_DR] + t[EVENT_I1MR], t[EVENT_BC]);
    s.widths[2] = width_of(t[EVENT_DW], t[EVENT_BI]);
    if (!caches && !branches)
        return;
    if (gap)
        print_gap(&s);
    print_count(&s, "I   refs:", t[EVENT_IR]);
    if (caches)
        print_caches(&s, t);
    if (branches)
        print_branches(&s, t);
}

void summary_print_simulation(FILE *out, const char *prefix, const struct profile *p)
{
    print_simulation(out, prefix, p, false);
}

void summary_print(FILE *out, const struct profile *p)
{
    struct view v;
    view_init(&v, p);
    v.shown.count = 1;
    heading_print_totals(out, &v);
    heading_print_warnings(out, &v);
    struct ranking r = ranking_of_functions(&v, &(struct ranking_rule){ .limit = HOTTEST });
    if (r.rows.count)
        fputc('\n', out);
    ranking_print(out, &v, &r, "Function");
    print_simulation(out, "", p, true);
    ranking_free(&r);
    view_release(&v);
}
