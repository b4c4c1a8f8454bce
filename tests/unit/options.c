/* The options, the geometry of caches, and the patterns for file names. */
#include "tests/lib/unit.h"

#include <stdio.h>

#include "common/units.h"
#include "schema/options/caches.h"
#include "schema/options/file_names.h"
#include "schema/options/options.h"

static struct options parse(const char *text)
{
    struct options o;
    struct error err;
    options_init(&o);
    if (options_parse_text(&o, text, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return o;
}

static void assert_refused(const char *text, const char *cause)
{
    struct options o;
    struct error err = { 0 };
    options_init(&o);
    assert_int_equal(options_parse_text(&o, text, &err), -ERROR_USAGE);
    if (!strstr(err.message, cause))
        fail_msg("%s: %s", text, err.message);
    options_free(&o);
}

static void test_spellings(UNUSED void **state)
{
    struct options o = parse(" --for 1m30s\t--every=2H\r\n--branch-sim YES -q --max-memory '64 MB' "
                             "--label a=1 --label \"a=x y\" --L2=262144,8,64 --collect-systime");
    assert_int_equal(o.for_ns, 90 * NS_PER_SECOND);
    assert_int_equal(o.every_ns, 7200 * NS_PER_SECOND);
    assert_int_equal(o.max_memory, 64 << 20);
    assert_true(o.branch_sim && o.quiet && o.cache_sim);
    assert_int_equal(o.collect_systime, SYSTIME_MSEC);
    assert_int_equal(o.caches[CACHE_LL].size, 262144);
    assert_true(o.caches[CACHE_D1].size > 0);
    assert_int_equal(o.labels.count, 1);
    assert_string_equal(o.labels.items[0].value, "x y");
    options_free(&o);
}

static void test_order_matters_as_in_callgrind(UNUSED void **state)
{
    struct options o =
        parse("--D1=32768,8,64 --cache-sim=no --collect-atstart=yes --toggle-collect=f*");
    assert_false(o.cache_sim || o.collect_atstart);
    options_free(&o);
    o = parse("--toggle-collect=f* --collect-atstart=yes");
    assert_true(o.collect_atstart);
    options_free(&o);
}

static void test_mistakes_name_their_cause(UNUSED void **state)
{
    assert_refused("--sample=2", "budget");
    assert_refused("--sample --cache-sim=yes", "--engine=step");
    assert_refused("--every 1m", "--for");
    assert_refused("--for 1m --every 30s", "longer");
    assert_refused("--for 5 parsecs", "not an option");
    assert_refused("--for=-1s", "not a duration");
    assert_refused("--for=1e30s", "not a duration");
    assert_refused("--service 'web", "quote");
    assert_refused("--service 80", "pid");
    assert_refused("--label tier", "version=7.2");
    assert_refused("--simulate-sectors=yes", "does not implement");
    assert_refused("--cacheuse=yes --engine=step --sample", "leave out --sample");
    assert_refused("--I1=32768,8,48", "line size");
}

/* Whatever is accepted gives, through its words, the same options again. */
static void test_words_round_trip(UNUSED void **state)
{
    static const char *const pieces[] = {
        "--sample", "--engine",    "step",    "--for",        "2s",    "=",  "yes",
        "no",       "--cache-sim", "--label", "a=b",          "'x y'", "\"", "\\",
        "--D1",     "64,1,32",     "-q",      "--dump-after", "5%",    "--", "--service",
    };
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[256] = "";
        for (uint64_t n = random_below(&seed, 5), at = 0; n > 0; n--)
            at += sprintf(text + at, "%s%s", pieces[random_below(&seed, COUNT_OF(pieces))],
                          random_below(&seed, 6) ? " " : "");
        struct options first, second;
        struct error err;
        options_init(&first);
        options_init(&second);
        if (options_set(&first, "repeatable", NULL, &err) == 0 &&
            options_parse_text(&first, text, &err) == 0) {
            accepted += first.words.count > 1;
            vector_push(&first.words, NULL);
            assert_int_equal(options_parse_words(&second, first.words.items, &err), 0);
            assert_int_equal(second.words.count, --first.words.count);
            assert_int_equal(options_events(&first), options_events(&second));
            assert_true(first.for_ns == second.for_ns &&
                        first.sample_budget == second.sample_budget);
            assert_string_equal(first.service ?: "", second.service ?: "");
            assert_memory_equal(first.caches, second.caches, sizeof first.caches);
        }
        options_free(&first);
        options_free(&second);
    }
    assert_true(accepted > 500);
}

static bool is_valid(struct cache_geometry g)
{
    uint64_t set_size = (uint64_t)g.ways * g.line_size;
    return g.line_size >= 32 && __builtin_popcount(g.line_size) == 1 && g.size > g.line_size &&
           g.size <= INT32_MAX && set_size && g.size % set_size == 0 &&
           __builtin_popcountll(g.size / set_size) == 1;
}

static unsigned random_magnitude(uint64_t *seed, unsigned bits)
{
    uint64_t top = UINT64_C(1) << random_below(seed, bits + 1);
    return random_below(seed, 2) ? top : random_below(seed, top);
}

static void test_nearest_geometry_is_valid_and_keeps_a_valid_one(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 100000; round++) {
        struct cache_geometry g = { random_magnitude(&seed, 30), random_magnitude(&seed, 12),
                                    random_magnitude(&seed, 12) };
        struct cache_geometry near = caches_nearest(g);
        assert_true(is_valid(near));
        if (is_valid(g))
            assert_memory_equal(&near, &g, sizeof g);
    }
    struct cache_geometry odd = caches_nearest((struct cache_geometry){ 30 << 20, 20, 64 });
    assert_true(odd.size == 30 << 20 && odd.ways == 30);
    for (int level = 0; level < CACHE_LEVELS; level++)
        assert_true(is_valid(caches_of_host(level)));
}

static void test_file_names(UNUSED void **state)
{
    static const char *const bad[] = { "a%", "a%x", "%q", "%q{OPEN", "%q{LIVEGRIND_UNSET}", "" };
    struct error err;
    char *name;
    setenv("LIVEGRIND_SET", "%p", true);
    assert_int_equal(file_name_expand("out.%p.%n.%%.%q{LIVEGRIND_SET}", 42, 7, &name, &err), 0);
    assert_string_equal(name, "out.42.7.%.%p");
    free(name);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(file_name_expand(bad[i], 1, 1, &name, &err), -EINVAL);
    assert_true(file_name_is_per_process("a.%p") && file_name_is_per_process("%%%n"));
    assert_false(file_name_is_per_process("100%%p") || file_name_is_per_process("p%") ||
                 file_name_is_per_process(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spellings),
        cmocka_unit_test(test_order_matters_as_in_callgrind),
        cmocka_unit_test(test_mistakes_name_their_cause),
        cmocka_unit_test(test_words_round_trip),
        cmocka_unit_test(test_nearest_geometry_is_valid_and_keeps_a_valid_one),
        cmocka_unit_test(test_file_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
