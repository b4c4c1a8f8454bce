/* The cache and branch simulators, against slower statements of their rules on random streams. */
#include "tests/lib/unit.h"

#include "agent/model/branch.h"
#include "agent/model/cache.h"
#include "common/memory.h"

enum { SEEDS = 40, ACCESSES = 2000, BRANCHES = 20000 };

static struct cache new_cache(unsigned sets, unsigned ways, unsigned line_size)
{
    struct cache cache;
    struct cache_geometry geometry = { sets * ways * line_size, ways, line_size };
    cache_init(&cache, &geometry, xcalloc(1, cache_bytes(&geometry)));
    return cache;
}

/* LRU by its definition: a line is present if fewer than `ways` other lines of its set have been
 * used since it last was. */
static bool is_absent(const uint64_t *history, size_t now, unsigned sets, unsigned ways)
{
    uint64_t line = history[now], others[16];
    unsigned count = 0;
    for (size_t then = now; then-- > 0 && count < ways;) {
        if (history[then] == line)
            return false;
        bool counted = history[then] % sets != line % sets;
        for (unsigned i = 0; i < count; i++)
            counted |= others[i] == history[then];
        if (!counted)
            others[count++] = history[then];
    }
    return true;
}

static void cache_is_true_lru(void **state UNUSED)
{
    static uint64_t history[3 * ACCESSES];
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed;
        unsigned sets = 1u << random_below(&random, 4), ways = 1 + random_below(&random, 12);
        unsigned line_size = 32u << random_below(&random, 3), misses = 0;
        uint64_t base = seed % 2 ? 0 : 0x7fff00000000;
        struct cache cache = new_cache(sets, ways, line_size);
        size_t used = 0;
        for (int i = 0; i < ACCESSES; i++) {
            uint64_t address = base + random_below(&random, 2 * sets * ways * line_size);
            unsigned size = 1u << random_below(&random, 7);
            bool expected = false;
            for (uint64_t line = address / line_size; line * line_size < address + size; line++) {
                history[used] = line;
                expected |= is_absent(history, used++, sets, ways);
            }
            assert_int_equal(cache_misses(&cache, address, size), expected);
            misses += expected;
        }
        assert_in_range(misses, 1, ACCESSES - 1);
        free(cache.tags);
    }
}

static void more_ways_never_miss_more(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed;
        unsigned ways = 1 + random_below(&random, 15);
        struct cache small = new_cache(8, ways, 64), large = new_cache(8, ways + 1, 64);
        for (int i = 0; i < ACCESSES; i++) {
            uint64_t address = random_below(&random, 1024 * ways);
            assert_true(cache_misses(&small, address, 8) >= cache_misses(&large, address, 8));
        }
        free(small.tags);
        free(large.tags);
    }
}

static void predictor_follows_its_rules(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed, history = 0, targets[512] = { 0 };
        int8_t counters[16384] = { 0 };
        struct branch_predictor predictor = { 0 };
        for (int i = 0; i < BRANCHES; i++) {
            uint64_t pc = 0x400000 + 96 * random_below(&random, 24);
            if (random_below(&random, 8) == 0) {
                uint64_t target = 1 + random_below(&random, 3);
                assert_int_equal(branch_mispredicts_indirect(&predictor, pc, target),
                                 targets[pc & 511] != target);
                targets[pc & 511] = target;
                continue;
            }
            bool taken = random_below(&random, SEEDS) < seed;
            int8_t *counter = &counters[(history & 127) * 128 + (pc & 127)];
            assert_int_equal(branch_mispredicts(&predictor, pc, taken), (*counter >= 2) != taken);
            *counter += taken ? *counter < 3 : -(*counter > 0);
            history = history << 1 | taken;
        }
    }
}

/* Seven misses fill the history, and two more train the one counter that is then used. */
static void a_branch_that_is_always_taken_misses_nine_times(void **state UNUSED)
{
    struct branch_predictor predictor = { 0 };
    int misses = 0;
    for (int i = 0; i < 100; i++)
        misses += branch_mispredicts(&predictor, 0x401000, true);
    assert_int_equal(misses, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cache_is_true_lru),
        cmocka_unit_test(more_ways_never_miss_more),
        cmocka_unit_test(predictor_follows_its_rules),
        cmocka_unit_test(a_branch_that_is_always_taken_misses_nine_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
