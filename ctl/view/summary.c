/* summary.c - the few lines that end a run. */
#include "ctl/view/summary.h"

#include "ctl/view/heading.h"
#include "ctl/view/ranking.h"
#include "schema/formats/valgrind.h"

enum { HOTTEST = 8 };

/* Fills totals by enum event, and returns the set of those that the profile has. */
static uint32_t find_totals(const struct profile *p, int64_t *totals)
{
#define EVENT_NAME(id, name, help) name,
    static const char *const names[] = { EVENTS(EVENT_NAME) };
    int64_t columns[PROFILE_MAX_EVENTS];
    uint32_t events = 0;
    profile_totals(p, columns);
    for (int event = 0; event < EVENT_COUNT; event++) {
        int column = profile_find_event(p, names[event]);
        totals[event] = column < 0 ? 0 : columns[column];
        events |= column < 0 ? 0 : EVENT_BIT(event);
    }
    return events;
}

static void print_simulation(FILE *out, const struct profile *p)
{
    int64_t totals[EVENT_COUNT];
    uint32_t events = find_totals(p, totals);
    if (!(events & (EVENTS_CACHE | EVENTS_BRANCH)) || p->meta.flags & PROFILE_SAMPLED)
        return;
    struct buffer table = { 0 };
    valgrind_write_summary(TOOL_CACHEGRIND, events, totals, "", &table);
    fputs(table.data, out);
    buffer_free(&table);
}

void summary_print(FILE *out, const struct profile *p)
{
    struct view v;
    view_init(&v, p);
    view_fold(&v);
    v.shown.count = 1;
    heading_print(out, &v);
    struct ranking r = ranking_of_functions(&v, &(struct ranking_rule){ .limit = HOTTEST });
    if (r.rows.count)
        fputc('\n', out);
    ranking_print(out, &v, &r, "Function");
    print_simulation(out, p);
    ranking_free(&r);
    view_release(&v);
}
