/* comparison.c - the arithmetic of a comparison, and its gate. */
#include "ctl/view/comparison.h"

#include <math.h>
#include <string.h>

/* Growth of exactly the limit passes, though neither has an exact binary form. */
#define ROUNDING 1e-14

static const char *const side_names[DIFF_SIDES] = { "old", "new" };

int comparison_share_metric(const struct comparison *c, const char *name, struct shared_metric *out,
                            struct error *err)
{
    for (int side = 0; side < DIFF_SIDES; side++)
        if (metrics_find(&c->views[side].metrics, name, &out->sides[side], err) < 0)
            return error_prefix(err, "%s", c->arguments[side]);
    return 0;
}

struct change comparison_change(const struct comparison *c, struct shared_metric m,
                                const int64_t *older, const int64_t *newer)
{
    return (struct change){ view_value(&c->views[DIFF_OLD], m.sides[DIFF_OLD], older),
                            view_value(&c->views[DIFF_NEW], m.sides[DIFF_NEW], newer) };
}

struct change comparison_overall(const struct comparison *c, struct shared_metric m)
{
    if (c->subject == ANALYSIS_ANY)
        return comparison_change(c, m, c->views[DIFF_OLD].analysis->totals,
                                 c->views[DIFF_NEW].analysis->totals);
    const struct diff_side *sides = c->diff->functions.items[c->subject].sides;
    return c->inclusive
               ? comparison_change(c, m, sides[DIFF_OLD].inclusive, sides[DIFF_NEW].inclusive)
               : comparison_change(c, m, sides[DIFF_OLD].self, sides[DIFF_NEW].self);
}

double change_growth(struct change change)
{
    if (change.older == change.newer)
        return 0;
    return change.older ? (change.newer - change.older) / fabs(change.older)
                        : copysign(INFINITY, change.newer);
}

sentences comparison_warnings(const struct comparison *c)
{
    sentences all = { 0 };
    for (size_t i = 0; i < c->diff->warnings.count; i++)
        vector_push(&all, xasprintf("Warning: %s", c->diff->warnings.items[i]));
    for (int side = 0; side < DIFF_SIDES; side++) {
        sentences own = heading_caveats(&c->views[side]);
        for (size_t i = 0; i < own.count; i++) {
            vector_push(&all, xasprintf("The %s profile: %s", side_names[side], own.items[i]));
            free(own.items[i]);
        }
        vector_free(&own);
    }
    return all;
}

int gate_parse(void *field, const char *text, struct error *err)
{
    gate_checks *checks = field;
    char *copy = xstrdup(text), *rest = copy;
    int rc = 0;
    for (char *item; rc == 0 && (item = strsep(&rest, ","));) {
        item += strspn(item, " ");
        char *equals = strrchr(item, '=');
        struct gate_check check = { 0 };
        if (flag_percent(&check.limit, equals ? equals + 1 : item, NULL) < 0 || equals == item) {
            rc = error_set(err, ERROR_USAGE, "expected 2%% or Ir=2%%,D1mr=10%%, not '%s'", text);
        } else {
            check.event = equals ? xasprintf("%.*s", (int)(equals - item), item) : NULL;
            vector_push(checks, check);
        }
    }
    free(copy);
    return rc;
}

static int check_evidence(const struct comparison *c, int side, struct error *err)
{
    const struct view *v = &c->views[side];
    if (view_is_sampled(v))
        return error_set(err, EDOM,
                         "--fail-above needs exact counts, and the %s profile (%s) is sampled; "
                         "record it without --sample",
                         side_names[side], c->arguments[side]);
    if (!v->analysis->totals[0])
        return error_set(err, ENODATA,
                         "--fail-above cannot pass: the %s profile (%s) is empty; check that the "
                         "work ran while counting was on",
                         side_names[side], c->arguments[side]);
    if (c->subject != ANALYSIS_ANY &&
        c->diff->functions.items[c->subject].sides[side].function == ANALYSIS_ANY)
        return error_set(err, ENOENT,
                         "--fail-above cannot pass: %s did not run in the %s profile (%s); it may "
                         "have been renamed or inlined",
                         c->diff->functions.items[c->subject].name, side_names[side],
                         c->arguments[side]);
    return 0;
}

int gate_judge(struct comparison *c, struct error *err)
{
    int rc = 0;
    bool exceeded = false;
    for (int side = 0; c->checks.count && side < DIFF_SIDES; side++)
        if ((rc = check_evidence(c, side, err)) < 0)
            return rc;
    for (size_t i = 0; i < c->checks.count; i++) {
        struct gate_check *check = &c->checks.items[i];
        check->metric = c->metrics.items[0];
        if (check->event &&
            (rc = comparison_share_metric(c, check->event, &check->metric, err)) < 0)
            return rc;
        check->change = comparison_overall(c, check->metric);
        exceeded |= check->exceeded = change_growth(check->change) > check->limit + ROUNDING;
    }
    return exceeded;
}
