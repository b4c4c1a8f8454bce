/* store.c - the archive's methods and retention. Each test keeps to a service of its own. */
#include "tests/lib/archive.h"

#include <errno.h>
#include <math.h>
#include <time.h>

#include "daemon/archive/roster.h"

#define ALICE 1001
#define BOB 1002

/* main() calls `function` so often, at that cost. The heavier ones push it out of the main ones. */
struct sketch {
    const char *service, *host, *version, *function, *id, *command, *note, *trigger;
    int64_t end_ns, calls, per_call, owner;
    int heavier;
    bool sampled, with_reads; /* each call reads once */
};

static void add_callee(struct profile *p, const char *name, int64_t calls, int64_t cost)
{
    struct profile_part *part = profile_part(p, 1, 0);
    uint32_t callee = profile_function(p, name, 0, 0);
    struct profile_call call = { .site.function = profile_function(p, "main", 0, 0),
                                 .callee = callee };
    struct profile_inclusive *arc = table_at(&part->calls, &call);
    int64_t *self = table_at(&part->self, &(struct profile_position){ .function = callee });
    arc->calls = calls;
    for (uint32_t e = 0; e < p->event_count; e++)
        self[e] = arc->cost[e] = e == 0 ? cost : calls;
}

static int count(const char *filter)
{
    char *params = xasprintf("{'filter': '%s'}", filter);
    ask("profile.list", params);
    free(params);
    return cJSON_GetArraySize(answer);
}

static int64_t total_of(const char *reference)
{
    char *params = xasprintf("{'profile': '%s'}", reference);
    struct profile *p;
    int64_t totals[2];
    ask("profile.get", params);
    assert_int_equal(profile_decode(received.data, received.size, &p, &err), 0);
    profile_totals(p, totals);
    profile_free(p);
    free(params);
    return totals[0];
}

static void put(struct sketch s)
{
    char id[PROFILE_ID_LENGTH + 1];
    profile_id_new(id);
    struct profile *p = profile_new();
    profile_add_event(p, "Ir", "");
    if (s.with_reads)
        profile_add_event(p, "Dr", "");
    p->meta.id = profile_string(p, s.id ?: id);
    p->meta.service = profile_string(p, s.service);
    p->meta.host = profile_string(p, s.host ?: "one");
    p->meta.command = profile_string(p, s.command);
    p->meta.note = profile_string(p, s.note);
    p->meta.trigger = profile_string(p, s.trigger ?: "--every");
    p->meta.end_ns = s.end_ns ?: MIDNIGHT_NS;
    p->meta.flags = s.sampled ? PROFILE_SAMPLED : 0;
    if (s.version)
        profile_label(p, "version", s.version);
    add_callee(p, s.function ?: "work", s.calls ?: 1, (s.calls ?: 1) * (s.per_call ?: 1));
    for (int i = 0; i < s.heavier; i++) {
        char name[32];
        snprintf(name, sizeof name, "heavy%d", i);
        add_callee(p, name, 1, 1000000);
    }
    put_profile(p, s.owner);
    profile_free(p);
}

static const cJSON *group(int index)
{
    return cJSON_GetArrayItem(json_get(answer, "groups"), index);
}

static void stores_an_id_once_for_good(UNUSED void **state)
{
    struct sketch s = { .service = "once", .id = "0123456789abcdef01234567", .per_call = 7 };
    put(s);
    put(s);
    assert_int_equal(count("service=once"), 1);
    assert_int_equal(total_of("0123456789AB"), 7);
    ask("profile.pin", "{'profile': 'last'}");
    put(s);
    assert_int_equal(try_as(0, "profile.delete", "{'profile': 'last'}"), -EBUSY);
    ask("profile.delete", "{'profile': '012345678', 'force': true}");
    put(s);
    assert_int_equal(count("service=once"), 0);
}

static void keeps_counts_and_names_exact(UNUSED void **state)
{
    const char *odd = "'; DROP TABLE profiles; -- \\ \" \t \xff";
    put((struct sketch){ "exact", odd, odd, odd, .per_call = INT64_MAX - 1 });
    assert_int_equal(count("service=exact"), 1);
    assert_string_equal(json_get_string(answer->child, "host", ""), odd);
    assert_int_equal(json_get_int(json_get(answer->child, "totals"), "Ir", 0), INT64_MAX - 1);

    cJSON *params = cJSON_CreateObject();
    char *filter = xasprintf("host=%s,version=%s", odd, odd);
    json_add_string(params, "filter", filter);
    json_add_string(params, "function", odd);
    json_add_string(params, "by", "version");
    char *text = cJSON_Print(params);
    assert_int_equal(call_as((struct caller){ 0 }, "profile.trend", NULL, text, &answer), 0);
    assert_string_equal(json_get_string(group(0), "key", ""), odd);
    assert_int_equal(json_get_int(group(0), "inclusive", 0), INT64_MAX - 1);
    cJSON_Delete(params);
    free(text);
    free(filter);
}

static void filters_orders_and_sums(UNUSED void **state)
{
    static const char *const hosts[] = { "a", "b", "c", "d" };
    for (int i = 0; i < 8; i++) /* stored newest first */
        put((struct sketch){ "sum", hosts[i % 4], i < 3 ? "2" : "1", .per_call = 1 << i,
                             .end_ns = MIDNIGHT_NS - i * NS_PER_SECOND });
    assert_int_equal(count("service=sum,version=2"), 3);
    assert_int_equal(json_get_int(answer->child, "end_ns", 0), MIDNIGHT_NS);
    assert_int_equal(count("service=sum,version=3"), 0);
    assert_int_equal(total_of("service=sum"), 255);
    assert_int_equal(total_of("host=b,service=sum"), 2 + 32);
    assert_int_equal(total_of("version=1,host=b"), 32);
    assert_int_equal(total_of("service=sum,since=@1727999998,until=@1728000000"), 2 + 4);
    assert_int_equal(total_of("service=sum,event:Ir=yes"), 255);
    assert_int_equal(count("service=sum,event:r=yes"), 0);
    assert_int_equal(total_of("last"), 128);
    assert_int_equal(total_of("last~2"), 32);
    ask("profile.list", "{'filter': 'service=sum', 'limit': 2, "
                        "'after': {'end_ns': 1727999999000000000, 'stored_ns': 1}}");
    assert_int_equal(json_get_int(json_get(answer->child->next, "totals"), "Ir", 0), 8);

    put((struct sketch){ "sum", .sampled = true });
    assert_int_equal(try_as(0, "profile.get", "{'profile': 'service=sum'}"), -EINVAL);
    assert_int_equal(total_of("service=sum,sampled=no"), 255);
}

static void keeps_users_apart(UNUSED void **state)
{
    put((struct sketch){ "private", .owner = ALICE, .id = "aaaaaaaaaaaaaaaaaaaaaaaa" });
    static const char *const methods[] = { "profile.get", "profile.pin", "profile.delete" };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        assert_int_equal(try_as(BOB, methods[i], "{'profile': 'aaaaaaaaaaaa'}"), -ENOENT);
        assert_int_equal(try_as(BOB, methods[i], "{'profile': 'last'}"), -ENOENT);
    }
    assert_int_equal(try_as(BOB, "profile.trend", "{'function': 'work'}"), -ENOENT);
    assert_int_equal(try_as(BOB, "profile.list", "{}"), 0);
    assert_null(answer->child);
    assert_int_equal(try_as(ALICE, "profile.delete", "{'profile': 'last'}"), 0);
}

static void trend_marks_the_release_that_changed(UNUSED void **state)
{
    /* Version 2 differs from 1 by less than its spread. In version 3 the function is minor. */
    static const struct sketch sketches[] = {
        { "trend", "a", "1", .calls = 10, .per_call = 90 },
        { "trend", "b", "1", .calls = 10, .per_call = 110 },
        { "trend", "a", "2", "ns::work(int)", .calls = 500, .per_call = 1 },
        { "trend", "c", "2", "work.isra.0", .calls = 1000, .per_call = 105 },
        { "trend", "a", "3", .calls = 4, .per_call = 150, .heavier = 100, .with_reads = true },
        { "trend", "d", "3", .calls = 4, .per_call = 150 },
        { "trend", "d", "4", "other", .calls = 1 },
        { "trend", "d", "5", .sampled = true },
    };
    for (size_t i = 0; i < COUNT_OF(sketches); i++) {
        struct sketch s = sketches[i];
        s.end_ns = MIDNIGHT_NS + (int64_t)i * HOUR_NS;
        put(s);
    }
    ask("profile.trend", "{'function': 'work', 'by': 'version', 'filter': 'service=trend'}");
    assert_int_equal(cJSON_GetArraySize(json_get(answer, "groups")), 3);
    assert_int_equal(json_get_int(answer, "left_out", 0), 1);
    static const double costs[] = { 100, 105, 150 };
    for (int i = 0; i < 3; i++) {
        assert_float_equal(json_get_double(group(i), "per_call", 0), costs[i], 1e-4);
        assert_int_equal(json_get_bool(group(i), "changed", false), i == 2);
    }
    assert_float_equal(json_get_double(group(0), "stddev", 0), sqrt(200), 1e-4);
    assert_int_equal(json_get_int(group(2), "calls", 0), 8);

    ask("profile.trend", "{'function': 'ns::work', 'by': 'hour', 'filter': 'service=trend'}");
    assert_string_equal(json_get_string(group(0), "key", ""), "2024-10-04T02:00Z");
    ask("profile.trend", "{'function': 'work', 'by': 'host', 'event': 'Ir', "
                         "'filter': 'service=trend'}");
    assert_float_equal(json_get_double(group(0), "per_call", 0), 1500.0 / 14, 1e-4);
    ask("profile.trend", "{'function': 'work', 'event': 'Dr', 'filter': 'service=trend'}");
    assert_int_equal(json_get_int(group(0), "inclusive", 0), 4);
    assert_null(group(1));
}

static const cJSON *moved(int step, int index)
{
    const cJSON *steps = json_get(answer, "steps");
    return cJSON_GetArrayItem(json_get(cJSON_GetArrayItem(steps, step), "functions"), index);
}

/* Each host has the same cost in all its profiles, so its figure is known. */
static void put_release(const char *version, int hour, const char *function, int64_t per_call,
                        int64_t per_host)
{
    static const char *const hosts[] = { "a", "b", "c" };
    for (int i = 0; i < 15; i++)
        put((struct sketch){
            "changes", hosts[i % 3], version, function, .calls = 1000 + i / 3 * 100,
            .per_call = per_call + (i % 3 - 1) * per_host, .heavier = i % 2 ? 0 : 90,
            .end_ns = MIDNIGHT_NS + hour * HOUR_NS + i });
}

static void changes_are_those_beyond_the_spread_across_hosts(UNUSED void **state)
{
    begin_batch();
    put_release("9", 0, "work", 100, 10);
    put_release("9", 0, "noisy", 100, 30);
    put_release("9", 0, "steady", 500, 0);
    put_release("10", 1, "work", 130, 10);
    put_release("10", 1, "noisy", 150, 30);
    put_release("10", 1, "steady", 505, 0);
    put_release("11", 2, "work", 150, 0);
    put_release("11", 2, "steady", 250, 0);
    put((struct sketch){ "changes", .version = "12", .sampled = true });
    put((struct sketch){ "changes", .version = NULL });
    end_batch();
    for (int round = 0; round < 2; round++, settle()) {
        ask("profile.changes", "{'by': 'version', 'filter': 'service=changes'}");
        assert_int_equal(json_get_int(answer, "releases", 0), 3);
        assert_int_equal(json_get_int(answer, "unlabelled", 0), 1);
        assert_string_equal(json_get_string(moved(0, 0), "function", ""), "steady");
        assert_string_equal(json_get_string(moved(0, 1), "function", ""), "work");
        assert_null(moved(0, 2));
        assert_string_equal(json_get_string(moved(1, 0), "function", ""), "work");
        assert_null(moved(1, 1));
        const cJSON *before = json_get(moved(1, 0), "before");
        assert_int_equal(json_get_int(before, "calls", 0), 15 * 1200);
        assert_float_equal(json_get_double(before, "per_call", 0), 100, 1e-4);
        assert_float_equal(json_get_double(before, "stddev", 0), 10, 1e-4);
        assert_float_equal(json_get_double(moved(1, 0), "change", 0), 0.3, 1e-4);
        assert_float_equal(json_get_double(moved(1, 0), "impact", 0),
                           30 * 18000.0 / (785 * 18000.0 + 3 * 8 * 90e6), 1e-7);
    }
    /* On one host there is no such spread, so the noisy one moved too. */
    ask("profile.changes", "{'by': 'version', 'filter': 'service=changes,host=a', 'limit': 1}");
    assert_string_equal(json_get_string(moved(1, 0), "function", ""), "noisy");
    assert_null(moved(1, 1));
    assert_int_equal(
        try_as(0, "profile.changes", "{'by': 'version', 'filter': 'service=changes,version=9'}"),
        -ENOENT);
    assert_int_equal(try_as(0, "profile.changes", "{'by': 'host'}"), -EINVAL);
    assert_int_equal(try_as(BOB, "profile.changes", "{'by': 'version'}"), -ENOENT);
}

/* ClickHouse keeps each week apart, and refuses an insert into over 100 of them. */
static void changes_profiles_of_many_weeks_at_once(UNUSED void **state)
{
    begin_batch();
    for (int week = 0; week < 105; week++)
        put((struct sketch){ "weeks", .end_ns = MIDNIGHT_NS - 7 * DAY_NS * week });
    end_batch();
    bool pinned = getenv("SOAK"); /* takes as long again */
    if (pinned)
        ask("profile.pin", "{'profile': 'service=weeks'}");
    assert_int_equal(count("service=weeks"), 105);
    for (const cJSON *row = answer->child; row; row = row->next)
        assert_int_equal(json_get_bool(row, "pinned", !pinned), pinned);
    ask("profile.delete", "{'profile': 'service=weeks', 'force': true}");
    assert_int_equal(count("service=weeks"), 0);
}

/* A fleet of two days, whose trends are checked against sums made here. */
enum { FLEET_SIZE = 400, FLEET_HOSTS = 7 };
#define FLEET_START_NS (MIDNIGHT_NS + 10 * DAY_NS)
#define FLEET_STEP_NS (7 * MINUTE_NS)

struct fleet_question {
    const char *by, *host, *version;
    int since, until; /* numbers of profiles */
    bool reads;
};

static struct sketch fleet_member(int i)
{
    static const char *const hosts[FLEET_HOSTS] = { "a", "b", "c", "d", "e", "f", "g" };
    return (struct sketch){ "fleet",
                            hosts[i % FLEET_HOSTS],
                            i % 97 == 5 ? "rare"
                            : i < 150   ? "1"
                                        : "2",
                            i % 11 ? "work" : "other",
                            .end_ns = FLEET_START_NS + i * FLEET_STEP_NS,
                            .calls = 1 + i % 13,
                            .per_call = 100 + i * i % 89,
                            .heavier = i % 3 ? 0 : 90,
                            .with_reads = true };
}

static bool is_in_group(int i, const struct fleet_question *q, const char *key)
{
    struct sketch s = fleet_member(i);
    char date[32];
    strftime(date, sizeof date, strcmp(q->by, "hour") ? "%F" : "%FT%H:00Z",
             gmtime(&(time_t){ s.end_ns / NS_PER_SECOND }));
    const char *own = !strcmp(q->by, "host")      ? s.host
                      : !strcmp(q->by, "version") ? s.version
                                                  : date;
    return i >= q->since && i < q->until && !strcmp(s.function, "work") &&
           (!q->host || !strcmp(q->host, s.host)) &&
           (!q->version || !strcmp(q->version, s.version)) && (!key || !strcmp(key, own));
}

/* Returns the number of profiles in the group. */
static int check_fleet_group(const cJSON *row, const struct fleet_question *q, const bool *stored)
{
    int64_t profiles = 0, calls = 0, cost = 0, first_ns = 0, last_ns = 0;
    double sum = 0, squares = 0, least = INFINITY, most = 0;
    for (int i = 0; i < FLEET_SIZE; i++) {
        if (!stored[i] || !is_in_group(i, q, json_get_string(row, "key", "?")))
            continue;
        struct sketch s = fleet_member(i);
        double each = q->reads ? 1 : (double)s.per_call;
        profiles++;
        calls += s.calls;
        cost += s.calls * (int64_t)each;
        first_ns = first_ns ?: s.end_ns;
        last_ns = s.end_ns;
        sum += each;
        squares += each * each;
        least = fmin(least, each);
        most = fmax(most, each);
    }
    assert_int_equal(json_get_int(row, "profiles", 0), profiles);
    assert_int_equal(json_get_int(row, "calls", 0), calls);
    assert_int_equal(json_get_int(row, "self", 0), cost);
    assert_int_equal(json_get_int(row, "inclusive", 0), cost);
    assert_int_equal(json_get_int(row, "first_ns", 0), first_ns);
    assert_int_equal(json_get_int(row, "last_ns", 0), last_ns);
    assert_float_equal(json_get_double(row, "min", 0), least, 1e-4);
    assert_float_equal(json_get_double(row, "max", 0), most, 1e-4);
    double n = (double)profiles;
    assert_float_equal(json_get_double(row, "stddev", -1),
                       n > 1 ? sqrt((squares - sum * sum / n) / (n - 1)) : 0, 1e-3);
    return (int)profiles;
}

static void check_fleet(const bool *stored)
{
    static const struct fleet_question questions[] = {
        { "version", .until = FLEET_SIZE },
        { "day", .until = FLEET_SIZE },
        { "host", .until = FLEET_SIZE },
        { "hour", .since = 30, .until = 250 },
        { "version", .since = 1, .until = 149 },
        { "version", .host = "c", .until = FLEET_SIZE },
        { "host", .version = "2", .since = 100, .until = 300 },
        { "version", .since = 120, .until = 180, .reads = true },
    };
    for (const struct fleet_question *q = questions; q < questions + COUNT_OF(questions); q++) {
        char *params = xasprintf("{'function': 'work', 'by': '%s', 'event': '%s', "
                                 "'filter': 'service=fleet,since=@%lld,until=@%lld%s%s%s%s'}",
                                 q->by, q->reads ? "Dr" : "Ir",
                                 (long long)(fleet_member(q->since).end_ns / NS_PER_SECOND),
                                 (long long)(fleet_member(q->until).end_ns / NS_PER_SECOND),
                                 q->host ? ",host=" : "", q->host ?: "",
                                 q->version ? ",version=" : "", q->version ?: "");
        ask("profile.trend", params);
        free(params);
        int unexplained = 0;
        for (int i = 0; i < FLEET_SIZE; i++)
            unexplained += stored[i] && is_in_group(i, q, NULL);
        for (int i = 0; group(i); i++)
            unexplained -= check_fleet_group(group(i), q, stored);
        assert_int_equal(unexplained, 0);
    }
}

static void trends_stay_exact_as_profiles_are_subtotalled_and_removed(UNUSED void **state)
{
    bool stored[FLEET_SIZE] = { 0 };
    for (int turn = 0; turn < FLEET_SIZE;) {
        settle();
        begin_batch();
        for (int end = turn + FLEET_SIZE / 4; turn < end; turn++) {
            int i = turn * 37 % FLEET_SIZE; /* out of order, so that subtotals are made again */
            put(fleet_member(i));
            stored[i] = true;
        }
        end_batch();
    }
    check_fleet(stored);

    ask("profile.delete", "{'profile': 'service=fleet,version=1,host=b'}");
    assert_int_equal(count("service=fleet,version=1,host=b"), 0);
    for (int i = 0; i < FLEET_SIZE; i++)
        stored[i] =
            strcmp(fleet_member(i).host, "b") != 0 || strcmp(fleet_member(i).version, "1") != 0;
    check_fleet(stored);
    settle();
    check_fleet(stored);
}

/* Later than any profile is stored, so that the ages of those that end then count from their end.
 */
static int64_t coming_midnight_ns(void)
{
    return (clock_ns(CLOCK_REALTIME) / DAY_NS + 2) * DAY_NS;
}

static void retention_sums_only_periodic_dumps_of_one_command(UNUSED void **state)
{
    char *first = xasprintf("java -cp %5000s First", ""),
         *second = xasprintf("java -cp %5000s Second", "");
    const struct sketch apart[] = {
        { .command = "./p 1000", .trigger = "Program termination" },
        { .command = "./p 1000", .trigger = "Program termination" },
        { .command = "./p 1000", .trigger = "dump" },
        { .command = "./p 1000", .trigger = "--for" },
        { .command = "./p 1000", .trigger = "" },
        { .command = "./p 1000", .note = "before" },
        { .command = "./p 9000000" },
        { .command = first },
        { .command = second },
    };
    static const char *const periodic[] = { "--every", "--dump-every", "--dump-every-bb=9" };
    int64_t start_ns = coming_midnight_ns();
    for (size_t i = 0; i < COUNT_OF(apart); i++) {
        struct sketch s = apart[i];
        s.service = "runs";
        s.end_ns = start_ns;
        put(s);
    }
    for (size_t i = 0; i < COUNT_OF(periodic); i++)
        put((struct sketch){ "runs", .command = "./p 1000", .trigger = periodic[i],
                             .end_ns = start_ns + 1 });
    retain((struct config){ .hourly_after_ns = HOUR_NS, .daily_after_ns = DAY_NS },
           start_ns + 3 * DAY_NS);
    assert_int_equal(count("service=runs"), COUNT_OF(apart) + 1);
    assert_int_equal(json_get_int(answer->child, "summed", 0), COUNT_OF(periodic));
    assert_string_equal(json_get_string(answer->child, "command", ""), "./p 1000");
    free(first);
    free(second);
}

static void an_old_file_ages_from_its_import(UNUSED void **state)
{
    struct config ages = { .hourly_after_ns = 3 * DAY_NS,
                           .daily_after_ns = 10 * DAY_NS,
                           .keep_ns = 30 * DAY_NS };
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    for (int i = 0; i < 2; i++)
        put((struct sketch){ "imported", .end_ns = now_ns - 40 * DAY_NS });
    retain(ages, now_ns + 2 * DAY_NS);
    assert_int_equal(count("service=imported"), 2);
    retain(ages, now_ns + 29 * DAY_NS);
    assert_int_equal(total_of("service=imported"), 2);
    retain(ages, now_ns + 31 * DAY_NS);
    assert_int_equal(count("service=imported"), 0);
}

static void retention_sums_then_deletes(UNUSED void **state)
{
    /* Two hours of one series, and some that must stay out. */
    const int64_t start_ns = coming_midnight_ns();
    for (int i = 0; i < 4; i++)
        put((struct sketch){ "old", .per_call = 1 << i, .end_ns = start_ns + 30 * MINUTE_NS * i });
    put((struct sketch){ "old", .version = "2", .per_call = 16, .end_ns = start_ns });
    put((struct sketch){ "old", "two", .per_call = 32, .end_ns = start_ns });
    put((struct sketch){ "old", .per_call = 64, .end_ns = start_ns });
    ask("profile.pin", "{'profile': 'last'}");
    struct config ages = { .hourly_after_ns = HOUR_NS,
                           .daily_after_ns = DAY_NS,
                           .keep_ns = 10 * DAY_NS };
    struct config unforwarded = ages;
    unforwarded.forward.url = "http://hub.invalid";

    retain(unforwarded, start_ns + 20 * DAY_NS);
    assert_int_equal(count("service=old"), 7);
    retain(ages, start_ns + 150 * MINUTE_NS);
    assert_int_equal(count("service=old"), 6);
    retain(ages, start_ns + 2 * DAY_NS);
    assert_int_equal(count("service=old"), 4);
    assert_int_equal(json_get_int(answer->child, "summed", 0), 4);
    assert_int_equal(total_of("service=old"), 127);
    put((struct sketch){ "old", .per_call = 128, .end_ns = start_ns }); /* a late one */
    retain(ages, start_ns + 2 * DAY_NS);
    assert_int_equal(count("service=old"), 4);
    assert_int_equal(total_of("service=old"), 255);
    retain(ages, start_ns + 20 * DAY_NS);
    assert_int_equal(total_of("service=old"), 64);
}

static void the_size_limit_spares_the_pinned_and_the_last(UNUSED void **state)
{
    put((struct sketch){ "big", .per_call = 1 });
    ask("profile.pin", "{'profile': 'last'}");
    put((struct sketch){ "big", .per_call = 2 });
    put((struct sketch){ "big", .per_call = 4 });
    retain((struct config){ .max_size = 1 << 30 }, MIDNIGHT_NS);
    assert_int_equal(count("service=big"), 3);
    retain((struct config){ .max_size = 1 }, MIDNIGHT_NS);
    assert_int_equal(total_of("service=big"), 1 + 4);
}

static void lists_hosts_once_each(UNUSED void **state)
{
    for (int i = 0; i < 4; i++) {
        roster_note(shards.items[i % shards.count], i < 2 ? "b" : "a");
        assert_int_equal(roster_flush(shards.items[i % shards.count], &err), 0);
    }
    assert_int_equal(cJSON_GetArraySize(ask("hosts.list", "{}")), 2);
    assert_string_equal(json_get_string(answer->child, "host", ""), "a");
    assert_null(ask("hosts.list", "{'silent': true}")->child);
    config.hub.silent_after_ns = 1;
    assert_int_equal(cJSON_GetArraySize(ask("hosts.list", "{'silent': true}")), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, because it would work through every other test's profiles. */
        cmocka_unit_test(the_size_limit_spares_the_pinned_and_the_last),
        cmocka_unit_test(stores_an_id_once_for_good),
        cmocka_unit_test(keeps_counts_and_names_exact),
        cmocka_unit_test(filters_orders_and_sums),
        cmocka_unit_test(keeps_users_apart),
        cmocka_unit_test(trend_marks_the_release_that_changed),
        cmocka_unit_test(retention_sums_only_periodic_dumps_of_one_command),
        cmocka_unit_test(retention_sums_then_deletes),
        cmocka_unit_test(an_old_file_ages_from_its_import),
        cmocka_unit_test(lists_hosts_once_each),
        cmocka_unit_test(changes_are_those_beyond_the_spread_across_hosts),
        cmocka_unit_test(trends_stay_exact_as_profiles_are_subtotalled_and_removed),
        /* Last, because its many partitions slow ClickHouse down. */
        cmocka_unit_test(changes_profiles_of_many_weeks_at_once),
    };
    return cmocka_run_group_tests(tests, open_store, close_store);
}
