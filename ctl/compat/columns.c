#include "ctl/compat/columns.h"

#include <string.h>

#include "ctl/terminal.h"
#include "schema/analysis/cost.h"

enum { CLASSIC_SHARE_WIDTH = sizeof " (12.34%)" - 1 };

struct cell {
    struct short_text count, share, running_share;
};

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static struct short_text modern_share(const char *before, int64_t count, int64_t total,
                                      const char *after)
{
    struct short_text t;
    if (total)
        snprintf(t.text, sizeof t.text, "%s%.1f%%%s", before, (double)count * 100 / (double)total,
                 after);
    else
        snprintf(t.text, sizeof t.text, "%sn/a%s", before, after);
    return t;
}

static struct short_text classic_share(int64_t count, int64_t total)
{
    struct short_text t;
    double percent = total ? (double)count * 100 / (double)total : 0;
    snprintf(t.text, sizeof t.text, " (%5.*f%%)", percent > -9.995 && percent < 99.995 ? 2 : 1,
             percent);
    return t;
}

static struct cell make_cell(const struct column_style *s, uint32_t event, const int64_t *cost,
                             const int64_t *running)
{
    struct cell cell = { .count = { "." } };
    if (!cost || (s->short_rows && event && cost_is_zero(cost + event, s->p->event_count - event)))
        return cell;
    cell.count = format_count(cost[event]);
    if (!s->percents || (!cost[event] && !running))
        return cell;
    if (!s->modern)
        cell.share = classic_share(cost[event], s->totals[event]);
    else
        cell.share = modern_share(" (", cost[event], s->totals[event], running ? "," : ")");
    if (running)
        cell.running_share = modern_share(" ", running[event], s->totals[event], ")");
    return cell;
}

void columns_measure(struct columns *c, const int64_t *cost, const int64_t *running)
{
    const struct column_style *s = c->style;
    for (uint32_t i = 0; i < s->shown.count; i++) {
        struct cell cell = make_cell(s, s->shown.events[i], cost, running);
        struct cell_widths *w = &c->widths[i];
        if (!s->modern && strcmp(cell.count.text, ".") == 0)
            continue;
        int length = (int)strlen(cell.count.text);
        /* The classic scripts leave room for a comma after a minus sign too. */
        w->count =
            larger(w->count, length + (!s->modern && *cell.count.text == '-' && length % 4 == 0));
        w->share = s->percents && !s->modern ? CLASSIC_SHARE_WIDTH
                                             : larger(w->share, (int)strlen(cell.share.text));
        w->running_share = larger(w->running_share, (int)strlen(cell.running_share.text));
    }
}

static const char *name_of(const struct columns *c, uint32_t column)
{
    return c->style->p->events[c->style->shown.events[column]].name;
}

static int width_of(const struct columns *c, uint32_t column)
{
    const struct cell_widths *w = &c->widths[column];
    return larger(terminal_columns(name_of(c, column)), w->count + w->share + w->running_share);
}

void columns_print_names(const struct columns *c)
{
    for (uint32_t i = 0; i < c->style->shown.count; i++) {
        for (int at = terminal_print(stdout, name_of(c, i), TERMINAL_UNLIMITED);
             at < width_of(c, i); at++)
            putchar(c->style->modern ? '_' : ' ');
        putchar(' ');
    }
}

void columns_print(const struct columns *c, const int64_t *cost, const int64_t *running)
{
    const struct column_style *s = c->style;
    for (uint32_t i = 0; i < s->shown.count; i++) {
        struct cell cell = make_cell(s, s->shown.events[i], cost, running);
        struct cell_widths w = c->widths[i];
        if (!s->modern && s->percents)
            w.share = larger(CLASSIC_SHARE_WIDTH, (int)strlen(cell.share.text));
        printf("%*s%*s%*s ", larger(0, width_of(c, i) - w.share - w.running_share), cell.count.text,
               w.share, cell.share.text, w.running_share, cell.running_share.text);
    }
}

void print_rule(void)
{
    puts("--------------------------------------------------------------------------------");
}

void print_text(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    terminal_print(stdout, text, TERMINAL_UNLIMITED);
    fputs(after, stdout);
}

void print_event_names(const char *label, const struct profile *p, const struct event_list *list)
{
    printf("%-17s", label);
    for (uint32_t i = 0; i < list->count; i++)
        print_text(" ", p->events[list->events[i]].name, "");
    putchar('\n');
}
