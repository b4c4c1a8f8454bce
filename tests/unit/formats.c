/* What each format promises to keep of a profile, and what the readers do with damaged files. */
#include <errno.h>
#include <zstd.h>

#include "schema/formats/callgrind.h"
#include "schema/formats/export.h"
#include "schema/formats/formats.h"
#include "schema/formats/native.h"
#include "tests/lib/random_profile.h"

enum { SEEDS = 24 };

static struct profile *parsed(struct buffer *bytes)
{
    struct profile *p = NULL;
    struct error err;
    if (profile_parse(bytes->data, bytes->size, &p, &err) < 0)
        fail_msg("%s", err.message);
    buffer_free(bytes);
    return p;
}

static struct profile *through(void (*write)(const struct profile *, struct buffer *),
                               const struct profile *p)
{
    struct buffer bytes = { 0 };
    write(p, &bytes);
    return parsed(&bytes);
}

static void assert_same_rows(struct table *a, struct table *b)
{
    assert_int_equal(a->count, b->count);
    for (uint32_t row = 0; row < a->count; row++) {
        uint32_t found = table_find(b, table_key(a, row));
        assert_int_not_equal(found, TABLE_NONE);
        assert_memory_equal(table_key(a, row), table_key(b, found), a->row_size);
    }
}

static void scramble_values(struct table *t, uint64_t *seed)
{
    static const int64_t edges[] = { 0, 1, -1, 2, INT64_MAX, INT64_MIN };
    for (uint32_t row = 0; row < t->count; row++)
        for (uint32_t at = t->key_size; at < t->row_size; at += sizeof(int64_t))
            if (random_below(seed, 3) == 0)
                *(int64_t *)((char *)table_key(t, row) + at) =
                    edges[random_below(seed, COUNT_OF(edges))];
}

static void assert_same_tables(struct profile *p, struct profile *copy)
{
    assert_int_equal(copy->parts.count, p->parts.count);
    for (size_t i = 0; i < p->parts.count; i++) {
        struct profile_part *a = p->parts.items[i], *b = copy->parts.items[i];
        assert_true(a->pid == b->pid && a->tid == b->tid);
        assert_same_rows(&a->self, &b->self);
        assert_same_rows(&a->calls, &b->calls);
        assert_same_rows(&a->paths, &b->paths);
        assert_same_rows(&a->jumps, &b->jumps);
        assert_same_rows(&a->inclusive, &b->inclusive);
    }
    assert_same_rows(&p->inlines, &copy->inlines);
    assert_int_equal(self_print(copy, SEE_ADDRESSES), self_print(p, SEE_ADDRESSES));
}

static void own_format_keeps_every_row(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run run = random_run(seed);
        struct table *last[] = { &run.part->self, &run.part->calls, &run.part->paths,
                                 &run.part->jumps, &run.part->inclusive };
        for (size_t i = 0; seed % 2 && i < COUNT_OF(last); i++)
            scramble_values(last[i], &run.seed);
        struct profile *copy = through(profile_encode, run.p);
        assert_same_tables(run.p, copy);
        profile_free(copy);
        profile_free(run.p);
    }
}

/* Has something in every field of that version of the format, whose fixture was made from it. */
static struct profile *full_profile(int version)
{
    struct profile *p = random_run(1).p;
    struct profile_meta *m = &p->meta;
    m->id = "i", m->host = "h", m->service = "s", m->command = "c\n", m->trigger = "t";
    m->note = "n", m->engine = "e", m->cpu_model = "m", m->locale = "l";
    m->start_ns = 1, m->end_ns = INT64_MAX, m->wall_ns = -3, m->user_ns = 4, m->system_ns = 5;
    m->samples = 6, m->flags = PROFILE_RECOVERED | PROFILE_PATHS_CUT;
    m->caches[CACHE_I1] = m->caches[CACHE_LL] = (struct cache_geometry){ 49152, 12, 64 };
    profile_label(p, "version", "7.2");
    profile_remark(p, "a remark");
    p->objects.items[1].build_id = "abcd";
    p->objects.items[1].has_lines = true;
    p->files.items[2].mtime_ns = 1234567890123;
    if (version >= 2) {
        m->flags |= PROFILE_REPEATABLE | PROFILE_CLEAN_ENV;
        profile_gap(p, "a gap");
        profile_set_ending(p, (struct profile_ending){ ENDING_SIGNAL, 11 });
    }
    return p;
}

/* Takes copy. */
static void assert_is_full_profile(struct profile *copy, int version)
{
    struct profile *p = full_profile(version);
    struct buffer before = { 0 }, after = { 0 };
    assert_same_tables(p, copy);
    export_json(p, &before);
    export_json(copy, &after);
    assert_memory_equal(before.data, after.data, strstr(before.data, "\"parts\"") - before.data);
    assert_true(copy->objects.items[1].has_lines && !copy->objects.items[1].has_symbols);
    assert_int_equal(copy->files.items[2].mtime_ns, 1234567890123);
    buffer_free(&before);
    buffer_free(&after);
    profile_free(copy);
    profile_free(p);
}

static void own_format_keeps_the_metadata(void **state UNUSED)
{
    struct profile *p = full_profile(NATIVE_VERSION);
    assert_is_full_profile(through(profile_encode, p), NATIVE_VERSION);
    profile_free(p);
}

static void every_version_of_own_format_opens_whole(void **state UNUSED)
{
    for (int version = 1; version <= NATIVE_VERSION; version++) {
        struct profile *stored;
        struct error err;
        char *path = xasprintf("tests/fixtures/v%d.livegrind", version);
        if (profile_load(path, &stored, &err) < 0)
            fail_msg("%s", err.message);
        assert_is_full_profile(stored, version);
        free(path);
    }
}

static void own_format_refuses_cuts_flips_newer_versions_and_bombs(void **state UNUSED)
{
    struct profile *p = random_run(2).p, *copy;
    struct buffer bytes = { 0 };
    struct error err;
    profile_encode(p, &bytes);
    for (size_t at = 0; at < bytes.size; at += 1 + at / 16) {
        assert_true(profile_decode(bytes.data, at, &copy, &err) < 0);
        bytes.data[at] ^= 0x40;
        if (profile_decode(bytes.data, bytes.size, &copy, &err) == 0) { /* zstd has spare bits */
            assert_int_equal(self_print(copy, SEE_ADDRESSES), self_print(p, SEE_ADDRESSES));
            profile_free(copy);
        }
        bytes.data[at] ^= 0x40;
    }
    assert_int_equal(profile_decode_within(bytes.data, bytes.size, 4096, &copy, &err), -EFBIG);
    bytes.data[NATIVE_MAGIC_SIZE]++;
    assert_int_equal(profile_decode(bytes.data, bytes.size, &copy, &err), -ENOTSUP);
    assert_non_null(strstr(err.message, "upgrade"));
    buffer_free(&bytes);
    profile_free(p);
}

/* Changes the columns under a valid checksum. The sanitizers judge what is then made of them. */
static void forged_columns_stay_in_range(void **state UNUSED)
{
    enum { HEAD = NATIVE_MAGIC_SIZE + 1, ROOM = 1 << 16 };
    static char columns[ROOM], forged[ROOM], file[ROOM];
    struct run run = random_run(3);
    struct buffer bytes = { 0 };
    unsigned accepted = 0, refused = 0;
    profile_encode(run.p, &bytes);
    size_t size = ZSTD_decompress(columns, ROOM, bytes.data + HEAD, bytes.size - HEAD);
    memcpy(file, bytes.data, HEAD);
    for (int round = 0; round < 400; round++) {
        struct profile *copy;
        memcpy(forged, columns, size);
        forged[random_below(&run.seed, size)] = (char)random_next(&run.seed);
        size_t packed = ZSTD_compress(file + HEAD, ROOM - HEAD, forged, size, 1);
        if (profile_decode(file, HEAD + packed, &copy, &(struct error){ 0 }) < 0 && ++refused)
            continue;
        bytes.size = 0;
        export_callgrind(copy, &bytes);
        accepted++;
        profile_free(copy);
    }
    assert_true(accepted > 0 && refused > 0);
    buffer_free(&bytes);
    profile_free(run.p);
}

static void other_formats_keep_what_they_can_hold(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct profile *p = random_run(seed).p;
        struct profile *callgrind = through(export_callgrind, p);
        assert_int_equal(self_print(callgrind, SEE_ADDRESSES), self_print(p, SEE_ADDRESSES));
        assert_int_equal(calls_print(callgrind), calls_print(p));
        assert_int_equal(jumps_print(callgrind), jumps_print(p));

        /* From the Callgrind file, the stacks are estimated; the self costs must still be exact. */
        const struct profile *source = seed % 2 ? callgrind : p;
        struct buffer text = { 0 };
        assert_int_equal(export_folded(source, 0, &text),
                         source == callgrind && callgrind->parts.items[0]->calls.count);
        struct profile *copies[] = { through(export_cachegrind, source),
                                     through(export_pprof_lines, source), parsed(&text) };
        assert_int_equal(self_print(copies[0], SEE_LINES), self_print(p, SEE_LINES));
        assert_int_equal(self_print(copies[1], SEE_LINES), self_print(p, SEE_LINES));
        size_t self = offsetof(struct profile_part, self);
        assert_int_equal(fingerprint(copies[2], self, SEE_NAMES, 1),
                         fingerprint(p, self, SEE_NAMES, 1));
        for (size_t i = 0; i < COUNT_OF(copies); i++)
            profile_free(copies[i]);
        profile_free(callgrind);
        profile_free(p);
    }
}

static void a_call_under_way_keeps_its_count_of_zero(void **state UNUSED)
{
    struct run run = random_run(5);
    struct profile_call call = { run_place(&run, 1), 2 };
    ((struct profile_inclusive *)table_at(&run.part->calls, &call))->calls = 0;
    struct buffer text = { 0 };
    export_callgrind(run.p, &text);
    assert_null(strstr(text.data, "calls=0"));
    struct profile *copy = parsed(&text);
    assert_int_equal(calls_print(copy), calls_print(run.p));
    profile_free(copy);
    profile_free(run.p);
}

static void a_cut_file_is_refused_unless_nothing_is_lost(void **state UNUSED)
{
    void (*const writers[])(const struct profile *, struct buffer *) = { export_callgrind,
                                                                         export_cachegrind,
                                                                         export_pprof };
    struct profile *p = random_run(4).p, *copy;
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        struct buffer bytes = { 0 };
        writers[i](p, &bytes);
        for (size_t size = 0; size < bytes.size; size += size < 300 ? 1 : 1 + size / 100) {
            if (profile_parse(bytes.data, size, &copy, &(struct error){ 0 }) < 0)
                continue;
            assert_int_equal(self_print(copy, SEE_LINES), self_print(p, SEE_LINES));
            profile_free(copy);
        }
        buffer_free(&bytes);
    }
    profile_free(p);
}

static int64_t self_of(const struct profile *p, const char *name)
{
    int64_t sum = 0;
    const struct table *self = &p->parts.items[0]->self;
    for (uint32_t row = 0; row < self->count; row++) {
        const struct profile_position *at = table_key(self, row);
        if (strcmp(p->functions.items[at->function].name, name) == 0)
            sum += *(const int64_t *)table_value(self, row);
    }
    return sum;
}

static void recursion_is_separated_exactly(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run run = random_run(seed);
        struct profile *split = profile_select(run.p, 0, 0);
        callgrind_separate(split, 2, 0);
        for (uint32_t f = 1; f <= RUN_FUNCTIONS; f++) {
            char *nested = xasprintf("%s'2", run.p->functions.items[f].name);
            assert_int_equal(self_of(split, run.p->functions.items[f].name), run.self[f][0]);
            assert_int_equal(self_of(split, nested), run.self[f][1]);
            free(nested);
        }
        const struct table *calls = &split->parts.items[0]->calls;
        for (uint32_t row = 0; row < calls->count; row++)
            assert_true(((const struct profile_inclusive *)table_value(calls, row))->calls > 0);
        profile_free(split);
        profile_free(run.p);
    }
}

static void sums_add_up_under_any_numbering(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct profile *a = random_run(seed).p, *b = random_run(seed + SEEDS).p;
        struct profile *renumbered = through(export_callgrind, b), *sum = profile_new();
        assert_int_equal((seed % 2 ? profile_fold : profile_add)(sum, a, NULL), 0);
        assert_int_equal((seed % 2 ? profile_fold : profile_add)(sum, renumbered, NULL), 0);
        assert_int_equal(self_print(sum, SEE_ADDRESSES),
                         self_print(a, SEE_ADDRESSES) + self_print(b, SEE_ADDRESSES));
        assert_int_equal(calls_print(sum), calls_print(a) + calls_print(b));
        assert_true(seed % 2 == 0 || (sum->parts.count == 1 && !sum->parts.items[0]->paths.count));
        profile_free(a);
        profile_free(b);
        profile_free(renumbered);
        profile_free(sum);
    }
}

static struct profile *from_text(const char *text)
{
    struct buffer bytes = { 0 };
    buffer_printf(&bytes, "%s", text);
    return parsed(&bytes);
}

static void a_sum_keeps_shared_events_and_refuses_samples(void **state UNUSED)
{
    struct profile *sum = from_text("events: A B C\nfn=f\n1 1 20 300\n");
    struct profile *other = from_text("events: C A\nfn=f\n1 4000 50000\n");
    struct profile *sampled = from_text("f 1\n");
    int64_t totals[PROFILE_MAX_EVENTS];
    assert_int_equal(profile_add(sum, sampled, &(struct error){ 0 }), -EINVAL);
    assert_int_equal(profile_add(sum, other, NULL), 0);
    profile_totals(sum, totals);
    assert_true(sum->event_count == 2 && totals[0] == 50001 && totals[1] == 4300);
    assert_non_null(strstr(sum->meta.remarks.items[0], "B is left out"));
    profile_free(sum);
    profile_free(other);
    profile_free(sampled);
}

static void mistakes_are_named_with_their_line(void **state UNUSED)
{
    static const char *const cases[][2] = {
        { "", "is empty" },
        { "hello world\n", "line 1: this is no profile" },
        { "events: A\nfn=f\n1 2 3\n", "line 3: there are more counts" },
        { "events: A\nfn=f\n1 2x\n", "line 3: '2x' is not a count" },
        { "events: A\nfn=f\n1 1.5\n", "line 3: '1.5' is not a count" },
        { "events: A\nfn=f\n1 9223372036854775808\n", "line 3: '9223372036854775808' is not" },
        { "events: A\nfn=f\n1 9223372036854775807\n2 1\n",
          "line 4: the costs of A add up to more" },
        { "events: A\n\n1 2\n", "line 3: costs come before any 'fn='" },
        { "fn=f\n1 2\n", "line 2: costs come before any 'events:'" },
        { "events: A\nfn=(7)\n", "line 2: (7) stands for a name" },
        { "events: A\nfn=f\ncalls=1 1\n", "line 3: 'calls=' comes before any 'cfn='" },
        { "events: A\nfn=f\ncfn=g\ncalls=1 1\nfn=g\n", "line 5: the call or jump before it" },
        { "events: A\nfn=f\ncfn=g\ncalls=1 1\n", "line 4: the file ends in the middle" },
        { "events: A\nfn=f\n1 1\nfn=g", "line 4: the file ends in the middle" },
        { "events: A\nfn=f\n1 1\nevents: B\n", "line 4: this part counts 'B'" },
        { "events: A\nfn=f\n1 1\nwhat is this\n", "line 4: 'what is this' is not a line" },
        { "creator: callgrind-3.19.0\nevents: A\nfn=f\n1 1\n", "line 4: the profile ends without" },
        { "creator: callgrind-3.19.0\nevents: A\nfn=f\n1 1\ntotals: 2\n", "lines are missing" },
        { "cmd: x\nevents: Ir\nfl=a\nfn=f\n1 1\n", "without its 'summary:' line" },
        { "creator: xdebug 3.1.0\nevents: A\nfn=f\n1 1\n", "without its 'summary:' line" },
        { "a;b 1\na;b;c\n", "line 2: the stack does not end in" },
        { "\xff\xfe"
          "e",
          "UTF-16" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct profile *p;
        struct error err = { 0 };
        profile_parse(cases[i][0], strlen(cases[i][0]), &p, &err);
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s\ngave: %s", cases[i][0], err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_format_keeps_every_row),
        cmocka_unit_test(own_format_keeps_the_metadata),
        cmocka_unit_test(every_version_of_own_format_opens_whole),
        cmocka_unit_test(own_format_refuses_cuts_flips_newer_versions_and_bombs),
        cmocka_unit_test(forged_columns_stay_in_range),
        cmocka_unit_test(other_formats_keep_what_they_can_hold),
        cmocka_unit_test(a_call_under_way_keeps_its_count_of_zero),
        cmocka_unit_test(a_cut_file_is_refused_unless_nothing_is_lost),
        cmocka_unit_test(recursion_is_separated_exactly),
        cmocka_unit_test(sums_add_up_under_any_numbering),
        cmocka_unit_test(a_sum_keeps_shared_events_and_refuses_samples),
        cmocka_unit_test(mistakes_are_named_with_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
