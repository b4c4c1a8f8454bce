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

enum form {
    FOLDED,
    CPU_64,
    CPU_64_BIG,
    CPU_32,
    CPU_32_BIG,
    HEAP,
    JEMALLOC,
    WAITS,
    COUNT,
    THREADS,
    FORMS
};
enum { MAP_START = 0x400000, MAP_OFFSET = 0x1000, MAX_DEPTH = 6 };

struct stack {
    uint64_t count, depth, offsets[MAX_DEPTH]; /* in the program's file, innermost first */
};

static void put_words(struct buffer *out, enum form form, const uint64_t *words, size_t count)
{
    unsigned size = form >= CPU_32 ? 4 : 8;
    bool big = form == CPU_64_BIG || form == CPU_32_BIG;
    for (size_t i = 0; i < count * size; i++)
        buffer_append(
            out, &(char){ (char)(words[i / size] >> 8 * (big ? size - 1 - i % size : i % size)) },
            1);
}

static void put_stack(struct buffer *out, enum form form, const struct stack *s)
{
    uint64_t words[2 + MAX_DEPTH] = { s->count, s->depth };
    for (size_t i = 0; i < s->depth; i++) /* return addresses are one past the call */
        words[2 + i] =
            MAP_START + s->offsets[i] - MAP_OFFSET + (i > 0 || (form >= HEAP && form != THREADS));
    if (form == FOLDED) {
        for (size_t i = s->depth; i-- > 0;)
            buffer_printf(out, "p+0x%jx%s", (uintmax_t)s->offsets[i], i ? ";" : "");
        buffer_printf(out, " %d\n", (int)s->count);
        return;
    }
    if (form < HEAP) {
        put_words(out, form, words, 2 + s->depth);
        return;
    }
    int n = (int)s->count;
    if (form == HEAP)
        buffer_printf(out, "%4d: %d [ 0: 0] ", n, 8 * n);
    else if (form == WAITS || form == COUNT)
        buffer_printf(out, "%s%d ", form == WAITS ? "77 " : "", n);
    buffer_printf(out, form == THREADS ? "--- Thread 7f (name: t/1) stack: ---\n PC:" : "@");
    for (size_t i = 0; i < s->depth; i++)
        buffer_printf(out, " 0x%jx", (uintmax_t)words[2 + i]);
    buffer_printf(out, "\n");
    if (form == JEMALLOC)
        buffer_printf(out, "  t*: %d: %d [0: 0]\n  t0: 1: 8 [0: 0]\n", n, 8 * n);
    for (int i = 1; form == THREADS && i < n; i++)
        buffer_printf(out, "--- Thread 7f (name: t/2) stack: ---\n  [same as previous thread]\n");
}

/* The same stacks for one seed, in any form. The last event counts them. */
static struct buffer random_stacks(uint64_t seed, enum form form)
{
    static const char *const headers[FORMS] = {
        [HEAP] = "heap profile: 1: 8 [ 0: 0] @ heapprofile\n",
        [JEMALLOC] = "heap_v2/1\n  t*: 1: 8 [0: 0]\n",
        [WAITS] = "--- contentionz 1 ---\ncycles/second = 1000000000\nsampling period = 1\n",
        [COUNT] = "goroutine profile: total 1\n",
        [THREADS] = "--- threadz 1 ---\n",
    };
    struct buffer out = { 0 };
    bool binary = form != FOLDED && form < HEAP;
    buffer_printf(&out, "%s", headers[form] ?: "");
    if (binary)
        put_words(&out, form, (uint64_t[]){ 0, 3, 0, 10000, 0 }, 5);
    for (uint64_t n = 1 + random_below(&seed, 20); n; n--) {
        struct stack s = { .count = 1 + random_below(&seed, 9),
                           .depth = 1 + random_below(&seed, MAX_DEPTH) };
        for (size_t i = 0; i < s.depth; i++)
            s.offsets[i] = MAP_OFFSET + 16 * random_below(&seed, 4);
        put_stack(&out, form, &s);
    }
    if (binary)
        put_words(&out, form, (uint64_t[]){ 0, 1, 0 }, 3);
    if (form != FOLDED)
        buffer_printf(&out, "%s00300000-00400000 rw-p 00000000 08:01 7 /data\n%x-500000%s\n",
                      binary ? "" : "\nMAPPED_LIBRARIES:\n", MAP_START,
                      seed % 2 ? " r-xp 00001000 08:01 7   /bin/p" : ": /bin/p (@1000)");
    return out;
}

static struct buffer folded_again(uint64_t seed, enum form form)
{
    struct buffer bytes = random_stacks(seed, form), text = { 0 };
    struct profile *p = parsed(&bytes);
    export_folded(p, p->event_count - 1, &text);
    buffer_free(&bytes);
    profile_free(p);
    return text;
}

static void every_older_format_gives_the_same_stacks(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
        struct buffer expected = folded_again(seed, FOLDED);
        for (enum form form = FOLDED + 1; form < FORMS; form++) {
            struct buffer text = folded_again(seed, form);
            assert_string_equal(text.data, expected.data);
            buffer_free(&text);
        }
        buffer_free(&expected);
    }
}

/* The sanitizers judge what is made of the damage. */
static void damaged_files_are_read_or_refused_with_a_reason(void **state UNUSED)
{
    static const char marks[] = "\0\n -:@#0x9\xff[=(";
    unsigned refused = 0, accepted = 0;
    for (uint64_t round = 0, seed = 1; round < 10ull * SEEDS; round++) {
        struct buffer bytes = random_stacks(round, round % FORMS);
        for (uint64_t n = random_below(&seed, 4); n; n--)
            bytes.data[random_below(&seed, bytes.size)] = marks[random_below(&seed, sizeof marks)];
        size_t size = round % 3 ? bytes.size : random_below(&seed, bytes.size);
        struct profile *p = NULL;
        struct error err = { 0 };
        if (profile_parse(bytes.data, size, &p, &err) < 0) {
            assert_true(err.message[0]);
            refused++;
        } else {
            export_pprof(p, &bytes);
            accepted++;
        }
        profile_free(p);
        buffer_free(&bytes);
    }
    assert_true(refused > SEEDS && accepted > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_pair_of_stack_and_line_exceeds_the_truth),
        cmocka_unit_test(the_export_keeps_the_cost_of_each_function),
        cmocka_unit_test(every_older_format_gives_the_same_stacks),
        cmocka_unit_test(damaged_files_are_read_or_refused_with_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
