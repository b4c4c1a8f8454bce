/* trend_describe.c - puts a trend's groups in order, and marks where the cost changed. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "common/units.h"
#include "daemon/archive/trend.h"
#include "daemon/store/tally.h"
#include "schema/profile/levels.h"

/* A change counts only if it is this many standard errors of the difference. */
#define LEAST_ERRORS 2.5

/* What a group is judged by. */
struct figure {
    bool known;
    double value, deviation, error;
};

static struct figure figure_of(const struct store_tally *group, bool per_call)
{
    const struct moments *m = per_call ? &group->per_call : &group->share;
    int64_t divisor = per_call ? group->calls : group->total;
    if (divisor <= 0 || m->count == 0)
        return (struct figure){ 0 };
    double deviation = moments_deviation(m);
    return (struct figure){ true, group->percentile ?: (double)group->inclusive / (double)divisor,
                            deviation, deviation / sqrt(m->count) };
}

static int by_name(const void *left, const void *right)
{
    const struct store_tally *a = left, *b = right;
    return strverscmp(a->group, b->group);
}

static int by_appearance(const void *left, const void *right)
{
    const struct store_tally *a = left, *b = right;
    return (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns) ?: by_name(a, b);
}

static int by_value(const void *left, const void *right)
{
    const struct figure *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* Figures of different kinds cannot be compared. Moves those of the newest exact profile's kind (or
 * else the newest sampled one's) to the front, and returns how many they are. */
static size_t choose_kind(struct trend *t)
{
    struct store_tally *groups = t->groups.items, best = groups[0];
    for (size_t i = 1; i < t->groups.count; i++)
        if (groups[i].sampled != best.sampled ? best.sampled : groups[i].last_ns > best.last_ns)
            best = groups[i];
    size_t count = 0;
    for (size_t i = 0; i < t->groups.count; i++) {
        struct store_tally group = groups[i];
        if (group.sampled == best.sampled && strcmp(group.event, best.event) == 0) {
            groups[i] = groups[count];
            groups[count++] = group;
        }
    }
    return count;
}

static struct figure median_of(const struct store_tally *groups, size_t count, bool per_call)
{
    VECTOR(struct figure) figures = { 0 };
    for (size_t i = 0; i < count; i++)
        if (figure_of(&groups[i], per_call).known)
            vector_push(&figures, figure_of(&groups[i], per_call));
    struct figure median = { 0 };
    if (figures.count) {
        qsort(figures.items, figures.count, sizeof median, by_value);
        median = figures.items[(figures.count - 1) / 2];
    }
    vector_free(&figures);
    return median;
}

static void add_key(cJSON *row, const struct trend *t, const struct store_tally *group)
{
    char text[32];
    struct tm date;
    bool dated = t->grouping == BY_HOUR || t->grouping == BY_DAY;
    if (dated)
        strftime(text, sizeof text, t->grouping == BY_HOUR ? "%FT%H:00Z" : "%F",
                 gmtime_r(&(time_t){ group->first_ns / NS_PER_SECOND }, &date));
    json_add_string(row, "key", dated ? text : group->group);
}

static void add_number(cJSON *row, const char *key, bool known, double value)
{
    cJSON_AddItemToObject(row, key, known ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

static void add_figures(cJSON *row, const struct store_tally *group, bool per_call,
                        struct figure base)
{
    struct figure own = figure_of(group, per_call), cost = figure_of(group, true),
                  share = figure_of(group, false);
    const struct moments *m = per_call ? &group->per_call : &group->share;
    json_add_int(row, "profiles", group->profiles);
    json_add_int(row, "first_ns", group->first_ns);
    json_add_int(row, "last_ns", group->last_ns);
    json_add_int(row, "calls", group->calls);
    int64_t addends = event_is_level(group->event) && group->calls > 0 ? group->calls : 1;
    json_add_int(row, "self", group->self / addends);
    json_add_int(row, "inclusive", group->inclusive / addends);
    add_number(row, "per_call", cost.known, cost.value);
    add_number(row, "share", share.known, share.value);
    add_number(row, "stddev", own.known, own.deviation);
    add_number(row, "min", own.known, m->least);
    add_number(row, "max", own.known, m->most);

    bool comparable = own.known && base.known && base.value > 0;
    double difference = own.value - base.value;
    add_number(row, "change", comparable, comparable ? difference / base.value : 0);
    cJSON_AddBoolToObject(row, "changed",
                          comparable && fabs(difference) >= TREND_LEAST_CHANGE * base.value &&
                              fabs(difference) > LEAST_ERRORS * hypot(own.error, base.error));
}

cJSON *trend_describe(struct trend *t)
{
    size_t count = choose_kind(t);
    struct store_tally *groups = t->groups.items;
    bool in_sequence = t->grouping != BY_HOST && t->grouping != BY_SERVICE, per_call = false;
    int64_t left_out = 0;
    qsort(groups, count, sizeof *groups, in_sequence ? by_appearance : by_name);
    for (size_t i = 0; i < count; i++)
        per_call |= groups[i].calls > 0;
    for (size_t i = count; i < t->groups.count; i++)
        left_out += groups[i].profiles;

    cJSON *result = cJSON_CreateObject();
    json_add_string(result, "function", t->function);
    json_add_string(result, "event", groups[0].event);
    json_add_string(result, "by", t->by);
    cJSON_AddBoolToObject(result, "sampled", groups[0].sampled);
    json_add_string(result, "measure", per_call ? "per_call" : "share");
    json_add_string(result, "compared_with", in_sequence ? "previous" : "median");
    json_add_int(result, "left_out", left_out);
    cJSON *rows = cJSON_AddArrayToObject(result, "groups");
    struct figure base = in_sequence ? (struct figure){ 0 } : median_of(groups, count, per_call);
    for (size_t i = 0; i < count; i++) {
        /* Profiles without the label belong to no step of the sequence. */
        bool unplaced = in_sequence && !*groups[i].group;
        cJSON *row = json_append_object(rows);
        add_key(row, t, &groups[i]);
        add_figures(row, &groups[i], per_call, unplaced ? (struct figure){ 0 } : base);
        if (in_sequence && !unplaced && figure_of(&groups[i], per_call).known)
            base = figure_of(&groups[i], per_call);
    }
    return result;
}
