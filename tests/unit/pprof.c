/* pprof's formats: what the export may claim, and what the readers make of any profile. */
#include "schema/formats/export.h"
#include "schema/formats/formats.h"
#include "schema/formats/import.h"
#include "schema/formats/pprof.pb-c.h"
#include "tests/lib/random_profile.h"

enum { SEEDS = 200, CALLERS = 4, LINES = 5 };

static struct profile *parsed(const struct buffer *bytes)
{
    struct profile *p = NULL;
    struct error err;
    if (profile_parse(bytes->data, bytes->size, &p, &err) < 0)
        fail_msg("%s", err.message);
    return p;
}

/* A leaf whose cost on each line under each caller is known here, but not to the profile. */
static struct profile *crossed_profile(uint64_t seed, int64_t truth[CALLERS][LINES + 1])
{
    struct profile *p = profile_new();
    profile_add_event(p, "Ir", "");
    uint32_t leaf = profile_function(p, "leaf", 0, 0);
    uint64_t callers = 1 + seed % CALLERS, lines = 1 + seed % LINES;
    for (uint32_t caller = 0; caller < callers; caller++) {
        uint32_t function = profile_function(p, (char[]){ (char)('a' + caller), 0 }, 0, 0);
        for (uint32_t line = 1; line <= lines; line++) {
            struct profile_position stack[] = { { .function = function, .line = 9 },
                                                { .function = leaf, .line = line } };
            truth[caller][line] = 1 + (int64_t)random_below(&seed, 1u << random_below(&seed, 20));
            import_stack(p, profile_part(p, 0, 0), stack, 2, &truth[caller][line]);
        }
    }
    return p;
}

/* Adds up the samples of an export by caller and line. Column 0 is the unknown line. */
static void read_pairs(const struct buffer *packed, int64_t pairs[CALLERS][LINES + 1])
{
    static uint8_t bytes[1 << 14];
    z_stream z = { (Bytef *)packed->data, packed->size, .next_out = bytes,
                   .avail_out = sizeof bytes };
    inflateInit2(&z, 15 + 16);
    assert_int_equal(inflate(&z, Z_FINISH), Z_STREAM_END);
    Pprof__Profile *in = pprof__profile__unpack(NULL, z.total_out, bytes);
    inflateEnd(&z);
    for (size_t i = 0; i < in->n_samples; i++) {
        const Pprof__Sample *sample = in->samples[i];
        assert_int_equal(sample->n_locations, 2);
        const Pprof__Line *leaf = in->locations[sample->locations[0] - 1]->lines[0];
        const Pprof__Line *site = in->locations[sample->locations[1] - 1]->lines[0];
        assert_int_equal(site->line, 9);
        int caller = in->strings[in->functions[site->function - 1]->name][0] - 'a';
        pairs[caller][leaf->line] += sample->values[0];
    }
    pprof__profile__free_unpacked(in, NULL);
}

static void no_pair_of_stack_and_line_exceeds_the_truth(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        int64_t truth[CALLERS][LINES + 1] = { 0 }, pairs[CALLERS][LINES + 1] = { 0 };
        struct profile *p = crossed_profile(seed, truth);
        struct buffer bytes = { 0 };
        export_pprof(p, &bytes);
        read_pairs(&bytes, pairs);
        for (int caller = 0; caller < CALLERS; caller++) {
            int64_t missing = 0;
            for (int line = 1; line <= LINES; line++) {
                assert_in_range(pairs[caller][line], 0, truth[caller][line]);
                missing += truth[caller][line] - pairs[caller][line];
            }
            assert_int_equal(pairs[caller][0], missing);
            assert_true(missing == 0 || (seed % CALLERS && seed % LINES));
        }
        buffer_free(&bytes);
        profile_free(p);
    }
}

static void the_export_keeps_the_cost_of_each_function(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS / 10; seed++) {
        struct profile *p = random_run(seed).p;
        struct buffer bytes = { 0 };
        export_pprof(p, &bytes);
        struct profile *copy = parsed(&bytes);
        assert_int_equal(self_print(copy, SEE_NAMES), self_print(p, SEE_NAMES));
        buffer_free(&bytes);
        profile_free(copy);
        profile_free(p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_pair_of_stack_and_line_exceeds_the_truth),
        cmocka_unit_test(the_export_keeps_the_cost_of_each_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
