/* The caches together, against what must hold of any stream of accesses. Callgrind judges the rest,
 * in tests/system/cache_refinements.bats. */
#include "tests/lib/unit.h"

#include "agent/model/hierarchy.h"
#include "common/memory.h"

enum { SEEDS = 60, ACCESSES = 3000, LINE = 64 };

static struct hierarchy *new_hierarchy(struct hierarchy_options options, uint64_t seed)
{
    for (int level = 0; level < CACHE_LEVELS; level++) {
        unsigned ways = 1 + random_below(&seed, 5), sets = (level == CACHE_LL ? 8u : 1u)
                                                           << random_below(&seed, 3);
        options.caches[level] = (struct cache_geometry){ sets * ways * LINE, ways, LINE };
    }
    return hierarchy_init(&options, xcalloc(1, hierarchy_bytes(&options)));
}

/* An aligned access, which never straddles. */
static enum reach random_access(struct hierarchy *h, uint64_t seed, bool may_write, int64_t *row)
{
    unsigned size = 1u << random_below(&seed, 6);
    uint64_t address = random_below(&seed, 256 * LINE / size) * size, kind = random_below(&seed, 3);
    return kind == 0                ? hierarchy_fetch(h, address, size, 1, row)
           : kind == 1 && may_write ? hierarchy_write(h, address, size, row)
                                    : hierarchy_read(h, address, size, row);
}

static void watching_use_and_flushing_change_no_miss(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct hierarchy *plain = new_hierarchy((struct hierarchy_options){ 0 }, seed);
        struct hierarchy *used = new_hierarchy((struct hierarchy_options){ .use = true }, seed);
        int64_t a[EVENT_COUNT] = { 0 }, b[EVENT_COUNT] = { 0 };
        for (uint64_t i = seed * ACCESSES; i < (seed + 1) * ACCESSES; i++) {
            assert_int_equal(random_access(plain, i, true, a), random_access(used, i, true, b));
            if (i % 700 == 0)
                hierarchy_flush(used);
        }
        hierarchy_flush(used);
        assert_memory_equal(a, b, EVENT_AC_COST1 * sizeof *a);
        int64_t loads = b[EVENT_I1MR] + b[EVENT_D1MR] + b[EVENT_D1MW], before = b[EVENT_AC_COST1];
        assert_in_range(b[EVENT_AC_COST1], 1, 1000 * loads);
        assert_in_range(b[EVENT_SP_LOSS1], 1, (LINE - 2) * loads);
        for (uint64_t i = 0; i < ACCESSES; i++) /* b was let go */
            random_access(used, i, true, a);
        hierarchy_flush(used);
        assert_int_equal(b[EVENT_AC_COST1], before);
        free(plain);
        free(used);
    }
}

static void without_writes_nothing_is_written_back(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct hierarchy *plain = new_hierarchy((struct hierarchy_options){ 0 }, seed);
        struct hierarchy *marked =
            new_hierarchy((struct hierarchy_options){ .write_back = true }, seed);
        int64_t row[EVENT_COUNT] = { 0 };
        for (uint64_t i = seed * ACCESSES; i < (seed + 1) * ACCESSES; i++)
            assert_int_equal(random_access(plain, i, false, row),
                             random_access(marked, i, false, row));
        for (uint64_t i = 0; i < ACCESSES; i++)
            random_access(marked, i, true, row);
        assert_in_range(row[EVENT_DLDMR], 1, row[EVENT_DLMR]);
        free(plain);
        free(marked);
    }
}

static void a_run_of_fetches_equals_each_by_itself(void **state UNUSED)
{
    for (uint64_t seed = 0, random = 0; seed < SEEDS; seed++) {
        struct hierarchy *singly = new_hierarchy((struct hierarchy_options){ .use = true }, seed);
        struct hierarchy *in_runs = new_hierarchy((struct hierarchy_options){ .use = true }, seed);
        int64_t a[8][EVENT_COUNT] = { 0 }, b[8][EVENT_COUNT] = { 0 };
        for (int i = 0; i < ACCESSES; i++) {
            uint64_t address = random_below(&random, 64) * LINE + random_below(&random, 24);
            unsigned count = 1 + random_below(&random, 8), size = 1 + random_below(&random, 5);
            for (uint64_t k = 0; k < count; k++)
                hierarchy_fetch(singly, address + k * size, size, 1, a[k]);
            hierarchy_fetch(in_runs, address, count * size, count, b[0]);
        }
        hierarchy_flush(singly);
        hierarchy_flush(in_runs);
        assert_memory_equal(a, b, sizeof a);
        free(singly);
        free(in_runs);
    }
}

/* Lines 0 to 2 set it going, and it then stays five ahead: 7 is the first that it has brought. */
static void a_sweep_through_a_page_misses_seven_times(void **state UNUSED)
{
    for (int64_t step = -LINE; step <= LINE; step += 2L * LINE) {
        struct hierarchy_options options = {
            { { 512, 2, LINE }, { 512, 2, LINE }, { 8192, 4, LINE } }, .prefetch = true
        };
        struct hierarchy *h = hierarchy_init(&options, xcalloc(1, hierarchy_bytes(&options)));
        int64_t row[EVENT_COUNT] = { 0 };
        for (int64_t i = 0; i < 64; i++)
            hierarchy_read(h, (step > 0 ? 0x10000 : 0x10fc0) + i * step, 8, row);
        assert_true(row[EVENT_D1MR] == 64 && row[EVENT_DLMR] == 7);
        free(h);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(watching_use_and_flushing_change_no_miss),
        cmocka_unit_test(without_writes_nothing_is_written_back),
        cmocka_unit_test(a_run_of_fetches_equals_each_by_itself),
        cmocka_unit_test(a_sweep_through_a_page_misses_seven_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
