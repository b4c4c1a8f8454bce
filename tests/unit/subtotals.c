/* subtotals.c - a selector's sum is what adding its profiles' bodies gives, whatever has come, gone
 * or been subtotalled, and it opens few of them. SEED and ROUNDS vary the fleet and its history. */
#include "tests/lib/archive.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>

#include "tests/lib/random_calls.h"

/* Later than any is stored, so that retention goes by their ends. */
#define START_NS (100000 * DAY_NS)

enum { SHAPES = 3, HOSTS = 3, MINUTES = 3000, BATCH = 150, QUESTIONS = 8 };

static uint64_t seed = 1, rounds = 3;
static struct table bodies; /* struct store_key -> struct profile *, as the test first saw it */

static _Atomic int opened;
static struct store real;

static int count_bodies(struct store *s, const cJSON *rows, store_body_visitor *visit,
                        void *context, struct error *e)
{
    opened += cJSON_GetArraySize(rows);
    return real.bodies(s, rows, visit, context, e);
}

static int count_subtotals(struct store *s, const cJSON *rows, store_body_visitor *visit,
                           void *context, struct error *e)
{
    opened += cJSON_GetArraySize(rows);
    return real.subtotal_bodies(s, rows, visit, context, e);
}

static void vary(struct table *t)
{
    for (uint32_t row = 0; row < t->count; row++)
        *(int64_t *)table_value(t, row) += (int64_t)random_below(&seed, 1000);
}

static const char *numbered(struct profile *p, const char *prefix, uint64_t number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%" PRIu64, prefix, number);
    return profile_string(p, text);
}

/* A run of one of a few programs, with counts of its own. */
static struct profile *fleet_profile(const char *service, uint64_t host, uint64_t version,
                                     int64_t end_ns)
{
    struct run run = random_run(7 + random_below(&seed, SHAPES));
    struct profile *p = run.p;
    run.seed = random_next(&seed);
    if (!random_below(&seed, 20))
        random_measure(&run, 1 + random_below(&seed, 2), 1 + random_below(&seed, 5));
    char id[PROFILE_ID_LENGTH + 1];
    profile_id_new(id);
    p->meta.id = profile_string(p, id);
    p->meta.service = profile_string(p, service);
    p->meta.host = numbered(p, "host", host);
    p->meta.trigger = profile_string(p, "--every");
    profile_label(p, "version", numbered(p, "", version));
    p->meta.wall_ns = 1 + (int64_t)random_below(&seed, NS_PER_SECOND);
    p->meta.start_ns = end_ns - p->meta.wall_ns;
    p->meta.end_ns = end_ns;
    for (size_t i = 0; i < p->parts.count; i++) {
        vary(&p->parts.items[i]->self);
        vary(&p->parts.items[i]->calls);
        vary(&p->parts.items[i]->paths);
        vary(&p->parts.items[i]->jumps);
        vary(&p->parts.items[i]->inclusive);
    }
    return p;
}

/* Each of these changes what a sum that holds it is like. */
static void make_odd(struct profile *p)
{
    switch (random_below(&seed, 150)) {
    case 0:
        table_free(&p->parts.items[0]->paths);
        break;
    case 1:
        table_free(&p->parts.items[0]->inclusive);
        break;
    case 2:
        p->events[2].name = profile_string(p, "Bc");
        break;
    case 3:
        profile_gap(p, "it went native");
        break;
    case 4:
        profile_set_ending(p, (struct profile_ending){ ENDING_EXIT, random_below(&seed, 2) });
        break;
    case 5:
        p->meta.flags |= PROFILE_PATHS_CUT;
        break;
    case 6:
        profile_label(p, "odd", "yes");
        break;
    default:
        break;
    }
}

/* Takes p. */
static void put(struct profile *p, int64_t owner)
{
    put_profile(p, owner);
    struct store_key key = store_key_of(p->meta.id, 1);
    *(struct profile **)table_at(&bodies, &key) = p;
}

static struct profile *fetch_as(int64_t uid, const char *reference)
{
    struct profile *p = NULL;
    char *params = xasprintf("{'profile': '%s'}", reference);
    int rc = try_as(uid, "profile.get", params);
    if (rc < 0 && rc != -ENOENT)
        fail_msg("%s: %s", reference, err.message);
    assert_true(rc < 0 || profile_decode(received.data, received.size, &p, &err) == 0);
    free(params);
    return p;
}

static struct profile *add_bodies(int64_t uid, const char *selector, int *count)
{
    struct profile *sum = profile_new();
    char *params = xasprintf("{'filter': '%s', 'limit': 10000}", selector);
    assert_int_equal(try_as(uid, "profile.list", params), 0);
    cJSON *rows = cJSON_Duplicate(answer, true);
    for (const cJSON *row = rows->child; row; row = row->next) {
        const char *id = json_get_string(row, "id", "");
        struct store_key key = store_key_of(id, json_get_int(row, "summed", 0));
        struct profile **p = table_at(&bodies, &key);
        *p = *p ?: fetch_as(0, id);
        assert_int_equal(profile_fold(sum, *p, &err), 0);
    }
    *count = cJSON_GetArraySize(rows);
    cJSON_Delete(rows);
    free(params);
    return sum;
}

/* Added to `model`, p takes on its numbering and order, so equal contents give equal bytes. */
static struct buffer encode_after(const struct profile *model, const struct profile *p)
{
    struct buffer bytes = { 0 };
    struct profile *sum = profile_new();
    assert_int_equal(profile_fold(sum, model, &err) ?: profile_fold(sum, p, &err), 0);
    profile_encode(sum, &bytes);
    profile_free(sum);
    return bytes;
}

/* Each is the model in turn, so that neither can hide what the other lacks. */
static void assert_same(const struct profile *a, const struct profile *b)
{
    for (int turn = 0; turn < 2; turn++) {
        struct buffer left = encode_after(turn ? a : b, a), right = encode_after(turn ? a : b, b);
        assert_int_equal(left.size, right.size);
        assert_memory_equal(left.data, right.data, left.size);
        buffer_free(&left);
        buffer_free(&right);
    }
}

/* Returns how many bodies the sum opened. */
static int check(int64_t uid, const char *selector)
{
    int count;
    struct profile *expected = add_bodies(uid, selector, &count);
    opened = 0;
    struct profile *got = fetch_as(uid, selector);
    assert_int_equal(got ? json_get_int(answer, "count", -1) : 0, count);
    if (count > 1) {
        char *remark = xasprintf("This is the sum of %d stored profiles.", count);
        profile_remark(expected, remark);
        assert_same(got, expected);
        free(remark);
    }
    profile_free(got);
    profile_free(expected);
    return opened;
}

static int64_t random_time_ns(void)
{
    return START_NS + (int64_t)random_below(&seed, MINUTES) * MINUTE_NS;
}

/* The caller frees it. */
static char *random_selector(int64_t longest_ns)
{
    struct buffer text = { 0 };
    int64_t since_ns = random_below(&seed, 3) ? random_time_ns() : START_NS;
    int64_t until_ns = since_ns + 1 + (int64_t)random_below(&seed, longest_ns);
    buffer_printf(&text, "since=@%" PRId64 ",until=@%" PRId64, since_ns / NS_PER_SECOND,
                  until_ns / NS_PER_SECOND + 1);
    if (random_below(&seed, 2))
        buffer_printf(&text, ",service=%s", random_below(&seed, 4) ? "cache" : "web");
    if (!random_below(&seed, 3))
        buffer_printf(&text, ",version=%" PRIu64, random_below(&seed, 2));
    if (!random_below(&seed, 4))
        buffer_printf(&text, ",host=host%" PRIu64, random_below(&seed, HOSTS));
    return text.data;
}

static void check_some(void)
{
    for (int i = 0; i < QUESTIONS; i++) {
        char *selector = random_selector(MINUTES * MINUTE_NS * 2);
        check(random_below(&seed, 5) ? 0 : 1000, selector);
        free(selector);
    }
}

static void remove_some(uint64_t round)
{
    char *selector = random_selector(2 * HOUR_NS),
         *params = xasprintf("{'profile': '%s'}", selector);
    int rc = try_as(0, "profile.delete", params);
    assert_true(rc == 0 || rc == -ENOENT);
    if (round % 2 == 0)
        retain((struct config){ .hourly_after_ns = 1 }, START_NS + 2 * HOUR_NS);
    free(params);
    free(selector);
}

static void sums_equal_those_of_the_bodies(UNUSED void **state)
{
    for (uint64_t round = 0; round < rounds; round++) {
        int64_t crowded_ns = random_time_ns();
        begin_batch();
        for (int i = 0; i < BATCH; i++) {
            int64_t end_ns = random_below(&seed, 4) ? random_time_ns() : crowded_ns;
            struct profile *p =
                fleet_profile(random_below(&seed, 5) ? "cache" : "web", random_below(&seed, HOSTS),
                              end_ns > START_NS + DAY_NS || !random_below(&seed, 9), end_ns);
            make_odd(p);
            put(p, random_below(&seed, 8) ? 1000 : 1001);
        }
        end_batch();
        check_some();
        settle();
        check_some();
        remove_some(round);
        check_some();
    }
}

static void a_sum_opens_few_bodies(UNUSED void **state)
{
    enum { COUNT = 600, FEW = COUNT / 10 };
    const int64_t start_ns = START_NS - 100 * DAY_NS;
    begin_batch();
    for (int i = 0; i < COUNT; i++)
        put(fleet_profile("busy", i % HOSTS, i >= COUNT / 3, start_ns + i * NS_PER_SECOND), 0);
    end_batch();
    settle();
    char *cut = xasprintf("service=busy,since=@%" PRId64 ",until=@%" PRId64,
                          start_ns / NS_PER_SECOND + 37, start_ns / NS_PER_SECOND + COUNT - 21);
    assert_in_range(check(0, "service=busy"), 1, 5);
    assert_in_range(check(0, "service=busy,version=1"), 1, 5);
    assert_in_range(check(0, "service=busy,host=host1"), 1, FEW / 2);
    assert_in_range(check(0, cut), 1, FEW * shards.count);
    free(cut);
}

static int note_subtotal(void *count, UNUSED const struct store_subtotal *subtotal,
                         UNUSED struct error *e)
{
    ++*(int *)count;
    return 0;
}

static int subtotal_count(const char *service)
{
    int count = 0;
    struct store_query query = { .filter.service = (char *)service };
    assert_int_equal(real.subtotals(shards.items[0]->store, &query, note_subtotal, &count, &err),
                     0);
    return count;
}

static void subtotals_go_with_their_profiles(UNUSED void **state)
{
    int count = subtotal_count("busy");
    assert_in_range(count, 1, 600 / 4);
    opened = 0;
    settle();
    assert_int_equal(opened, 0);
    assert_int_equal(subtotal_count("busy"), count);
    ask("profile.delete", "{'profile': 'service=busy'}");
    settle();
    assert_int_equal(subtotal_count("busy"), 0);
}

static int open_watched_store(void **state)
{
    open_store(state);
    struct store *store = shards.items[0]->store;
    real = *store;
    store->bodies = count_bodies;
    store->subtotal_bodies = count_subtotals;
    table_init(&bodies, sizeof(struct store_key), sizeof(struct profile *));
    return 0;
}

int main(void)
{
    seed = getenv("SEED") ? strtoull(getenv("SEED"), NULL, 10) : seed;
    rounds = getenv("ROUNDS") ? strtoull(getenv("ROUNDS"), NULL, 10) : rounds;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_opens_few_bodies),
        cmocka_unit_test(subtotals_go_with_their_profiles),
        cmocka_unit_test(sums_equal_those_of_the_bodies),
    };
    return cmocka_run_group_tests(tests, open_watched_store, close_store);
}
