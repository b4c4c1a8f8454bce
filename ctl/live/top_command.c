/* top_command.c - `livegrind top`, and its plain form for pipes. */
#include <time.h>
#include <unistd.h>

#include "common/units.h"
#include "ctl/command.h"
#include "ctl/live/top.h"
#include "ctl/view/heading.h"
#include "ctl/view/report.h"

enum { DEFAULT_ROWS = 20, SHORTEST_INTERVAL_NS = 10000000 };

struct settings {
    struct top top;
    int64_t iterations;
};

static const struct flag flags[] = {
    FLAG("interval", "TIME", "between readings (default 1s)", flag_duration, struct settings,
         top.interval_ns, .letter = 'd'),
    FLAG("iterations", "N", "print N plain tables and exit; 1 when the output is no terminal",
         flag_count, struct settings, iterations, .letter = 'n'),
    { 0 },
};

static void print_table(const struct top *t)
{
    char *target = top_describe_target(t), *total = top_describe_total(t);
    struct ranking r =
        ranking_of_functions(&t->view, &(struct ranking_rule){ .limit = DEFAULT_ROWS });
    heading_say(stdout, STYLE_BOLD, "%s", target);
    char *incomplete = caveats_incomplete(t->view.profile);
    if (incomplete)
        heading_say(stdout, STYLE_YELLOW, "%s", incomplete);
    free(incomplete);
    heading_say(stdout, STYLE_PLAIN, "%s", total);
    ranking_print(stdout, &t->view, &r, "Function");
    ranking_free(&r);
    free(total);
    free(target);
}

static int print_tables(struct top *t, int64_t count, bool json, struct error *err)
{
    struct timespec pause = { t->interval_ns / NS_PER_SECOND, t->interval_ns % NS_PER_SECOND };
    for (int64_t i = 0; i < count; i++) {
        nanosleep(&pause, NULL);
        int rc = top_read(t, err);
        if (rc < 0)
            return rc;
        if (i)
            putchar('\n');
        if (json)
            report_print_json(stdout, &t->view, &(struct report_layout){ 0 });
        else
            print_table(t);
        fflush(stdout);
    }
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { .top.interval_ns = NS_PER_SECOND };
    int rc = command_parse(call, &s, err);
    if (rc < 0)
        return rc;
    if (s.top.interval_ns < SHORTEST_INTERVAL_NS)
        return error_set(err, ERROR_USAGE, "--interval must be 10ms or more");
    s.top.target = call->operands.items[0];
    bool plain = s.iterations || call->json || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO);
    rc = top_read(&s.top, err);
    if (rc == 0)
        rc = plain ? print_tables(&s.top, s.iterations ? s.iterations : 1, call->json, err)
                   : top_interact(&s.top, err);
    view_release(&s.top.view);
    rates_release(&s.top.rates);
    cJSON_Delete(s.top.record);
    return rc;
}

const struct command command_top = {
    .name = "top",
    .operands = "TARGET",
    .summary = "watch the costs of an attached target, per second",
    .description =
        "Keys: s, i and c sort by self cost, inclusive cost and calls; e picks the next "
        "event; t shows totals instead of rates; Enter shows a function's callers and "
        "callees, and Esc goes back; z zeroes; d dumps; o switches counting on or off; q "
        "quits, and leaves the target as it is.",
    .groups = (const struct flag_group[]){ { NULL, flags, 0 }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
