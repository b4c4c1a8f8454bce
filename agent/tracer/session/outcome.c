/* outcome.c - what a profile must admit: how the program ended, that counting had stopped by
 * itself, and that a rule on a function did nothing. */
#include <string.h>

#include "agent/symbols/nearest.h"
#include "agent/tracer/session/session.h"
#include "common/linux/ending.h"
#include "schema/options/rules.h"

/* An engine that traces a process hears of its end before the kernel tells anybody else. */
enum { ENDING_PATIENCE_MS = 200 };

void outcome_note_lapse(struct session *s, const char *why)
{
    snprintf(s->lapse, sizeof s->lapse, "%s", why);
}

static void learn_ending(struct session *s, int patience_ms)
{
    int status;
    if (s->ending.kind == ENDING_UNKNOWN && ending_await(s->pid, s->pidfd, patience_ms, &status))
        s->ending = ending_of_status(status);
}

void outcome_pass_to_heir(struct session *s)
{
    learn_ending(s, 0);
    if (ending_is_crash(s->ending))
        tally_gap(&s->tally, "process %d %s", s->pid, ending_words(s->ending).text);
    s->ending = (struct profile_ending){ 0 };
}

/* Returns whether the rule names any function. */
static bool check_rule(struct session *s, const struct function_rule *rule, struct profile *p)
{
    char *nearest = NULL, *remark = NULL;
    bool known = rule_matches_profile(rule, p) || symbols_find_nearest(s->symbols, rule, &nearest);
    if (!known && nearest)
        remark = xasprintf("--%s=%s matched no function; the nearest is %s", rule_option(rule),
                           rule->pattern, nearest);
    else if (!known)
        remark = xasprintf("--%s=%s matched no function", rule_option(rule), rule->pattern);
    else if (rule->action == FUNCTION_TOGGLE_COLLECT && tally_is_empty(&s->tally))
        remark = xasprintf("--%s=%s matched a function that was not called while counting was on; "
                           "it may have been inlined",
                           rule_option(rule), rule->pattern);
    if (remark)
        profile_remark(p, remark);
    free(remark);
    free(nearest);
    return known;
}

/* A search of every symbol is dear, and in Valgrind's place each process has its dump. */
static void check_rules(struct session *s, struct profile *p)
{
    bool settled = s->rules_match || s->options->files.tool != TOOL_NONE;
    if (settled && !tally_is_empty(&s->tally))
        return;
    s->rules_match = true;
    for (size_t i = 0; i < s->options->rules.count; i++)
        s->rules_match &= check_rule(s, &s->options->rules.items[i], p);
}

/* A name that matches nothing has had its remark. */
static void check_measured(const struct session *s, struct profile *p)
{
    if (!p->measured.count && s->rules_match && options_have_rule(s->options, FUNCTION_EACH_CALL))
        profile_remark(p, "--each-call saw no call both start and end while counting was on; the "
                          "function may have been inlined.");
    bool keyed = false;
    for (size_t i = 0; i < p->measured.count; i++)
        keyed |= p->measured.items[i]->keys.count > 0;
    if (p->measured.count && s->options->calls.key_count && !keyed)
        profile_remark(p, "--key gave no call a key: its function or probe did not run in one, or "
                          "has no such argument. 'readelf -n PROGRAM' lists the probes.");
}

void outcome_describe(struct session *s, const struct dump_order *order, struct profile *p)
{
    check_rules(s, p);
    check_measured(s, p);
    learn_ending(s, order->last && s->all_ended ? ENDING_PATIENCE_MS : 0);
    if (!order->only || order->only == s->pid)
        profile_set_ending(p, s->ending);
}
