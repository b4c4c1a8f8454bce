/* comparison.c - the arithmetic of a comparison, and its gate. */
#include "ctl/view/comparison.h"

#include <math.h>
#include <string.h>

#include "schema/analysis/kept.h"
#include "schema/analysis/names.h"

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

struct change comparison_overall(const struct comparison *c, uint32_t subject,
                                 struct shared_metric m)
{
    if (subject == ANALYSIS_ANY)
        return comparison_change(c, m, c->views[DIFF_OLD].analysis->totals,
                                 c->views[DIFF_NEW].analysis->totals);
    const struct diff_side *sides = c->diff->functions.items[subject].sides;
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
    gate_limits *limits = field;
    char *copy = xstrdup(text), *rest = copy;
    int rc = 0;
    for (char *item; rc == 0 && (item = strsep(&rest, ","));) {
        item += strspn(item, " ");
        char *equals = strrchr(item, '=');
        struct gate_limit limit = { 0 };
        if (flag_percent(&limit.growth, equals ? equals + 1 : item, NULL) < 0 || equals == item) {
            rc = error_set(err, ERROR_USAGE, "expected 2%% or Ir=2%%,D1mr=10%%, not '%s'", text);
        } else {
            limit.event = equals ? xasprintf("%.*s", (int)(equals - item), item) : NULL;
            vector_push(limits, limit);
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
    const struct profile_meta *meta = &v->profile->meta;
    if (meta->flags & PROFILE_INCOMPLETE)
        return error_set(err, ENODATA,
                         "--fail-above cannot pass: the %s profile (%s) is incomplete, and proves "
                         "nothing: %s",
                         side_names[side], c->arguments[side],
                         meta->gaps.count ? meta->gaps.items[0] : "some work was not counted");
    if (!v->analysis->totals[0])
        return error_set(err, ENODATA, "--fail-above cannot pass: the %s profile (%s) is empty; %s",
                         side_names[side], c->arguments[side],
                         v->filtered           ? "--without, --ignore or --focus left nothing"
                         : meta->remarks.count ? meta->remarks.items[0]
                                               : "check that the work ran while counting was on");
    for (size_t i = 0; i < c->subjects.count && c->subjects.items[i] != ANALYSIS_ANY; i++) {
        const struct diff_function *f = &c->diff->functions.items[c->subjects.items[i]];
        if (f->sides[side].function == ANALYSIS_ANY)
            return error_set(err, ENOENT,
                             "--fail-above cannot pass: %s did not run in the %s profile (%s); it "
                             "may have been renamed or inlined",
                             f->name, side_names[side], c->arguments[side]);
    }
    return 0;
}

static int check_endings(const struct comparison *c, struct error *err)
{
    struct profile_ending older = c->views[DIFF_OLD].profile->meta.ending;
    struct profile_ending newer = c->views[DIFF_NEW].profile->meta.ending;
    if (!endings_differ(older, newer))
        return 0;
    return error_set(err, EDOM,
                     "--fail-above cannot pass: the programs ended differently, so they did not do "
                     "the same work: the old one %s, and the new one %s",
                     ending_words(older).text, ending_words(newer).text);
}

static void add_check(struct comparison *c, struct gate_check check)
{
    check.exceeded = change_growth(check.change) > check.limit + ROUNDING;
    vector_push(&c->checks, check);
}

static int judge_cost(struct comparison *c, struct gate_check check, struct error *err)
{
    check.metric = c->metrics.items[0];
    int rc = check.event ? comparison_share_metric(c, check.event, &check.metric, err) : 0;
    if (rc < 0)
        return rc;
    check.event = check.metric.sides[DIFF_OLD]->name;
    check.change = comparison_overall(c, check.subject, check.metric);
    add_check(c, check);
    return 0;
}

static int percentile_of_side(const struct comparison *c, int side, const struct gate_check *check,
                              double *out, struct error *err)
{
    const struct diff_function *f = &c->diff->functions.items[check->subject];
    struct distribution ir = { 0 }, time_ns = { 0 };
    measured_gather(c->views[side].profile, f->name, &time_ns, &ir);
    *out = (double)distribution_percentile(&ir, percentile_named(check->event));
    bool measured = ir.count > 0;
    distribution_free(&ir);
    distribution_free(&time_ns);
    if (measured)
        return 0;
    return error_set(err, ENODATA,
                     "--fail-above cannot pass: no call of %s was measured in the %s profile (%s); "
                     "record it with --each-call",
                     f->name, side_names[side], c->arguments[side]);
}

static int judge_percentile(struct comparison *c, struct gate_check check, struct error *err)
{
    int rc = comparison_share_metric(c, "Ir", &check.metric, err);
    if (rc < 0 || (rc = percentile_of_side(c, DIFF_OLD, &check, &check.change.older, err)) < 0 ||
        (rc = percentile_of_side(c, DIFF_NEW, &check, &check.change.newer, err)) < 0)
        return rc;
    add_check(c, check);
    return 0;
}

/* Without --function, the subjects are all that the old profile measured. */
static int judge_percentiles(struct comparison *c, struct gate_check check, struct error *err)
{
    const struct view *older = &c->views[DIFF_OLD];
    if (older->filtered || c->views[DIFF_NEW].filtered)
        return error_set(
            err, ERROR_USAGE,
            "%s is of whole calls, so it cannot go with --without, --ignore or --focus",
            check.event);
    if (check.subject != ANALYSIS_ANY)
        return judge_percentile(c, check, err);
    if (measured_require(older->profile, err) < 0)
        return error_prefix(err, "--fail-above cannot pass: %s", c->arguments[DIFF_OLD]);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < older->profile->measured.count; i++) {
        uint32_t function;
        rc = name_find_function(older->analysis, older->profile->measured.items[i]->name, &function,
                                err);
        if (rc < 0 && rc != -EEXIST)
            break;
        check.subject = c->diff->row_of[DIFF_OLD][function];
        rc = judge_percentile(c, check, err);
    }
    return rc;
}

int gate_judge(struct comparison *c, const gate_limits *limits, struct error *err)
{
    if (!limits->count)
        return 0;
    int rc = check_evidence(c, DIFF_OLD, err) ?: check_evidence(c, DIFF_NEW, err) ?: check_endings(c, err);
    for (size_t i = 0; rc == 0 && i < c->subjects.count * limits->count; i++) {
        const struct gate_limit *limit = &limits->items[i % limits->count];
        struct gate_check check = { c->subjects.items[i / limits->count], limit->event,
                                    .limit = limit->growth };
        bool of_calls = limit->event && percentile_named(limit->event);
        rc = (of_calls ? judge_percentiles : judge_cost)(c, check, err);
    }
    for (size_t i = 0; rc == 0 && i < c->checks.count; i++)
        rc = c->checks.items[i].exceeded;
    return rc;
}
