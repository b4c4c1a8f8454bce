/* Measured calls: their distributions, their sums and their section of the file. */
#include <zstd.h>

#include "schema/formats/export.h"
#include "schema/formats/formats.h"
#include "schema/formats/measured_json.h"
#include "schema/formats/native.h"
#include "tests/lib/random_calls.h"

static int compare_values(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void buckets_tile_the_values(UNUSED void **state)
{
    assert_int_equal(bucket_start(0), 0);
    for (uint32_t b = 0; b < BUCKET_COUNT; b++) {
        assert_int_equal(bucket_for(bucket_start(b)), b);
        assert_int_equal(bucket_for(bucket_start(b + 1) - 1), b);
    }
    assert_int_equal(bucket_for(UINT64_MAX), BUCKET_COUNT - 1);
}

static void percentiles_are_within_two_percent(UNUSED void **state)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round, values[1000], in_bars = 0;
        size_t count = 1 + random_below(&seed, COUNT_OF(values));
        struct distribution d = { 0 };
        for (size_t i = 0; i < count; i++)
            distribution_record(&d, values[i] = random_below(&seed, 2ull << round % 48));
        qsort(values, count, sizeof *values, compare_values);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t exact = values[(count * percent + 99) / 100 - 1];
            assert_in_range(distribution_percentile(&d, percent), exact - exact / 50,
                            exact + exact / 50);
        }
        assert_int_equal(distribution_percentile(&d, 100), values[count - 1]);
        histogram bars = distribution_histogram(&d, 12);
        assert_in_range(bars.count, 1, 12);
        for (size_t i = 0; i < bars.count; i++)
            for (uint64_t n = bars.items[i].count; n; n--)
                assert_in_range(values[in_bars++], bars.items[i].start, bars.items[i].end - 1);
        assert_int_equal(in_bars, count);
        vector_free(&bars);
        distribution_free(&d);
    }
}

static void calls_that_cost_the_same_give_that_cost(UNUSED void **state)
{
    struct distribution d = { 0 };
    for (int i = 0; i < 1000; i++)
        distribution_record(&d, i < 995 ? 180017 : 9000001);
    assert_int_equal(distribution_percentile(&d, 99), 180017);
    distribution_free(&d);
}

static struct profile *measured_run(uint64_t seed)
{
    struct run r = random_run(seed);
    for (int n = 0; n < 3; n++)
        random_measure(&r, 1 + random_below(&r.seed, 4), random_below(&r.seed, 40));
    return r.p;
}

/* Frees both. */
static struct profile *folded(struct profile *a, struct profile *b)
{
    struct profile *sum = profile_new();
    profile_function(sum, "so that the numbers differ", 0, 0);
    assert_int_equal(profile_fold(sum, a, NULL), 0);
    assert_int_equal(profile_add(sum, b, NULL), 0);
    profile_free(a);
    profile_free(b);
    return sum;
}

static void check_any_order(struct profile *(*make)(uint64_t seed), uint64_t seed)
{
    struct profile *left = folded(folded(make(seed), make(seed + 1)), make(seed + 2));
    struct profile *right = folded(make(seed + 1), folded(make(seed + 2), make(seed)));
    assert_int_equal(measured_print(left), measured_print(right));
    for (size_t i = 0; i < left->measured.count; i++) {
        const struct measured *m = left->measured.items[i];
        uint64_t calls = m->other_keys.count;
        for (size_t k = 0; k < m->keys.count; k++)
            calls += m->keys.items[k].totals.count;
        assert_int_equal(calls, m->time_ns.count);
        assert_true(m->slowest.count <= MEASURED_SLOWEST && m->keys.count <= MEASURED_MAX_KEYS);
        for (size_t k = 1; k < m->slowest.count; k++)
            assert_true(m->slowest.items[k - 1].time_ns >= m->slowest.items[k].time_ns);
    }
    profile_free(left);
    profile_free(right);
}

static void sums_do_not_depend_on_order_or_grouping(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++)
        check_any_order(measured_run, seed);
}

static struct profile *run_with_many_keys(uint64_t seed)
{
    enum { KEYS = MEASURED_MAX_KEYS * 3 / 4 };
    struct run r = random_run(seed);
    struct measured *m = measured_at(&r.p->measured, "f");
    struct call_key *keys = xcalloc(KEYS, sizeof *keys);
    for (size_t i = 0; i < KEYS; i++) {
        keys[i] = (struct call_key){ xasprintf("%d", (int)random_below(&seed, 4 * KEYS)),
                                     { 1, i, i, i } };
        distribution_record(&m->time_ns, i);
    }
    measured_add_keys(m, keys, KEYS);
    free(keys);
    return r.p;
}

static void nor_do_they_past_the_limit_of_keys(UNUSED void **state)
{
    check_any_order(run_with_many_keys, 1);
}

static void the_file_keeps_everything(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct profile *p = measured_run(seed), *read;
        struct buffer bytes = { 0 };
        profile_encode(p, &bytes);
        assert_int_equal(profile_decode(bytes.data, bytes.size, &read, NULL), 0);
        assert_int_equal(measured_print(read), measured_print(p));
        profile_free(read);
        profile_free(p);
        buffer_free(&bytes);
    }
}

enum { HEAD = NATIVE_MAGIC_SIZE + 1, ROOM = 1 << 20 };

static size_t unpack(const struct profile *p, char *file, char *plain)
{
    struct buffer bytes = { 0 };
    profile_encode(p, &bytes);
    memcpy(file, bytes.data, HEAD);
    size_t size = ZSTD_decompress(plain, ROOM, bytes.data + HEAD, bytes.size - HEAD);
    assert_false(ZSTD_isError(size));
    buffer_free(&bytes);
    return size;
}

static void dropped_keys_leave_no_trace(UNUSED void **state)
{
    static char file[HEAD], plain[ROOM];
    struct profile *p = measured_run(3);
    assert_non_null(memmem(plain, unpack(p, file, plain), "<b>", 3));
    assert_true(profile_drop_keys(p));
    assert_null(memmem(plain, unpack(p, file, plain), "<b>", 3));
    assert_int_equal(p->measured.items[0]->other_keys.count, p->measured.items[0]->ir.count);
    assert_false(profile_drop_keys(p));
    profile_free(p);
}

static void use_everything(struct profile *p)
{
    struct profile *sum = profile_select(p, 0, 0);
    struct buffer trace = { 0 };
    export_trace(sum, NULL, &trace, NULL);
    buffer_free(&trace);
    for (size_t i = 0; i < sum->measured.count; i++)
        cJSON_Delete(measured_json(sum, sum->measured.items[i], KEYS_BY_IR));
    kept_narrow(&sum, "1", &(struct error){ 0 });
    profile_free(sum);
}

/* The damage is done under the checksum. */
static void a_damaged_section_is_refused_or_harmless(UNUSED void **state)
{
    static char file[ROOM], plain[ROOM];
    struct profile *p = measured_run(5), *read;
    size_t size = unpack(p, file, plain), refused = 0;
    size_t start = (char *)memmem(plain, size, "<b>", 3) - plain - 200;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        char *at = plain + start + random_below(&seed, 3000), old = *at;
        *at = (char)random_next(&seed);
        size_t packed = ZSTD_compress(file + HEAD, ROOM - HEAD, plain, size, -9);
        *at = old;
        if (profile_decode_within(file, HEAD + packed, 64 << 20, &read, NULL) < 0) {
            refused++;
            continue;
        }
        use_everything(read);
        profile_free(read);
    }
    assert_in_range(refused, 1, 199);
    profile_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_tile_the_values),
        cmocka_unit_test(percentiles_are_within_two_percent),
        cmocka_unit_test(calls_that_cost_the_same_give_that_cost),
        cmocka_unit_test(sums_do_not_depend_on_order_or_grouping),
        cmocka_unit_test(nor_do_they_past_the_limit_of_keys),
        cmocka_unit_test(the_file_keeps_everything),
        cmocka_unit_test(dropped_keys_leave_no_trace),
        cmocka_unit_test(a_damaged_section_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
