/* levels.c - sums of profiles with the events of --heap and --locks, in any order and grouping. */
#include "tests/lib/unit.h"

#include "schema/formats/formats.h"
#include "schema/profile/contention.h"

enum { PROFILES = 4, ROUNDS = 300, LIVE = 0, PEAK, ALLOCS, WAIT, COLUMNS };
static const char *const functions[] = { "parse", "reply" };
static struct error err;

/* The numbers are small, so that there are many ties. */
static struct profile *random_profile(unsigned *seed)
{
    static const char *const events[COLUMNS] = { "LiveBytes", "PeakBytes", "Allocs", "LockWait" };
    struct profile *p = profile_new();
    for (int e = 0; e < COLUMNS; e++)
        profile_add_event(p, events[e], "");
    p->meta.end_ns = 1 + rand_r(seed) % 2;
    struct profile_part *part = profile_part(p, 1 + rand_r(seed) % 2, 0);
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        struct profile_position at = { .function = profile_function(p, functions[f], 0, 0) };
        int64_t *cost = table_at(&part->self, &at);
        for (int e = 0; e < COLUMNS; e++)
            cost[e] = rand_r(seed) % 3;
        struct contention_side side = { "lock", -8, functions[f], "a.c", 7 };
        *contention_at(p, (struct contention){ CONTENDED_LOCK, "lock", { side, side } }) =
            cost[WAIT];
    }
    return p;
}

/* Takes both, and gives the sum as a file would. */
static struct profile *add(struct profile *a, struct profile *b)
{
    struct profile *sum = profile_new(), *read = NULL;
    struct buffer file = { 0 };
    assert_int_equal(profile_fold(sum, a, &err), 0);
    assert_int_equal(profile_fold(sum, b, &err), 0);
    profile_encode(sum, &file);
    assert_int_equal(profile_decode(file.data, file.size, &read, &err), 0);
    buffer_free(&file);
    profile_free(sum);
    profile_free(a);
    profile_free(b);
    return read;
}

static const int64_t *cost_of(struct profile *p, const char *function)
{
    struct profile_position at = { .function = profile_function(p, function, 0, 0) };
    return table_at(&p->parts.items[0]->self, &at);
}

static void sums_keep_one_level_in_any_order(UNUSED void **state)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct profile *a[PROFILES], *b[PROFILES];
        int64_t expected[COLUMNS] = { 0 }, totals[PROFILE_MAX_EVENTS], last_ns = 0;
        for (unsigned i = 0, seed = round, again = round; i < PROFILES; i++) {
            a[i] = random_profile(&seed);
            b[i] = random_profile(&again);
            profile_totals(a[i], totals);
            if (a[i]->meta.end_ns > last_ns ||
                (a[i]->meta.end_ns == last_ns && totals[LIVE] > expected[LIVE])) {
                last_ns = a[i]->meta.end_ns;
                expected[LIVE] = totals[LIVE];
            }
            expected[PEAK] = totals[PEAK] > expected[PEAK] ? totals[PEAK] : expected[PEAK];
            cost_add(expected + ALLOCS, totals + ALLOCS, COLUMNS - ALLOCS);
        }
        struct profile *one = add(add(add(a[0], a[1]), a[2]), a[3]);
        struct profile *other = add(add(b[3], b[1]), add(b[2], b[0]));
        profile_totals(one, totals);
        assert_memory_equal(totals, expected, sizeof expected);
        for (size_t f = 0; f < COUNT_OF(functions); f++)
            assert_memory_equal(cost_of(one, functions[f]), cost_of(other, functions[f]),
                                sizeof expected);
        assert_int_equal(one->contention.count, COUNT_OF(functions));
        for (uint32_t row = 0; row < one->contention.count; row++) {
            const struct contention *c = table_key(&one->contention, row);
            assert_int_equal(c->sides[1].offset, -8);
            assert_int_equal(*(int64_t *)table_value(&one->contention, row),
                             cost_of(one, c->sides[0].function)[WAIT]);
        }
        profile_free(one);
        profile_free(other);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(sums_keep_one_level_in_any_order) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
