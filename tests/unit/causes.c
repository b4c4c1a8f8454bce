/* What is said about kept calls, on calls like those of a server with three kinds of slow request.
 */
#include "schema/analysis/causes.h"

#include <errno.h>

#include "schema/analysis/analysis.h"
#include "schema/analysis/timeline.h"
#include "schema/formats/export.h"
#include "schema/formats/measured_json.h"
#include "tests/lib/random_calls.h"

enum { US = 1000, MS = 1000 * US };
enum { HANDLE, PARSE, TAKE, LOCK }; /* the paths of every request */

static struct profile *p;
static struct measured *m;

static int set_up(UNUSED void **state)
{
    p = profile_new();
    profile_add_event(p, "Ir", "");
    m = measured_at(&p->measured, "handle");
    return 0;
}

static int tear_down(UNUSED void **state)
{
    profile_free(p);
    return 0;
}

static uint32_t add_path(struct kept_call *call, uint32_t parent, const char *name, uint64_t ir)
{
    bool in_libc = strchr("mpu_", *name);
    uint32_t function = profile_function(p, name, profile_object(p, in_libc ? "libc" : "a", ""), 0);
    struct call_path path = { parent, function, .calls = 1, .ir = ir };
    if (parent != PROFILE_NO_PARENT)
        path.site = (struct profile_position){ .function = call->paths.items[parent].function,
                                               .line = call->paths.count };
    vector_push(&call->paths, path);
    call->ir += ir;
    return call->paths.count - 1;
}

static struct kept_call request(uint64_t extra_ns)
{
    struct kept_call call = { .time_ns = 100 * US + extra_ns };
    add_path(&call, PROFILE_NO_PARENT, "handle", 10);
    add_path(&call, HANDLE, "decode", 150000);
    add_path(&call, HANDLE, "take_lock", 10);
    add_path(&call, TAKE, "pthread_mutex_lock", 30);
    return call;
}

static void add_sleep(struct kept_call *call, uint32_t path, uint64_t time_ns)
{
    vector_push(&call->waits, (struct call_wait){ path, WAIT_SLEEP, "futex", 1, 90 * US, time_ns });
}

static void record(struct kept_call typical, struct kept_call slow)
{
    for (int i = 0; i < 499; i++)
        distribution_record(&m->time_ns, typical.time_ns);
    distribution_record(&m->time_ns, slow.time_ns);
    measured_keep_drawn(m, typical);
    measured_keep_slow(m, slow);
}

static void assert_only_cause(const char *expected)
{
    cause_list causes = causes_find(p, m, NULL);
    assert_int_equal(causes.count, 1);
    char *text = cause_text(&causes.items[0]);
    assert_string_equal(text, expected);
    free(text);
    causes_free(&causes);
}

static struct kept_call locked_request(void)
{
    struct kept_call slow = request(20 * MS);
    add_sleep(&slow, add_path(&slow, LOCK, "__lll_lock_wait", 20), 20 * MS);
    return slow;
}

static void a_wait_is_put_under_the_programs_own_function(UNUSED void **state)
{
    record(request(0), locked_request());
    measured_keep_slow(m, locked_request());
    measured_keep_slow(m, request(10 * US));
    assert_only_cause("20.0 ms waiting in futex, under take_lock");
}

static void a_wait_that_every_call_has_is_no_cause(UNUSED void **state)
{
    struct kept_call typical = request(5 * MS), slow = request(12 * MS);
    add_sleep(&typical, LOCK, 5 * MS);
    add_sleep(&slow, LOCK, 5 * MS);
    slow.runnable_ns = 7 * MS;
    record(typical, slow);
    assert_only_cause("7.00 ms runnable, but without a processor");
}

static void work_is_named_by_the_deepest_function_that_has_most(UNUSED void **state)
{
    struct kept_call slow = request(30 * MS);
    add_path(&slow, add_path(&slow, HANDLE, "clear_table", 8), "memset", 200000000);
    record(request(0), slow);
    assert_only_cause("30.0 ms running memset, under clear_table (200 million more instructions)");
}

static void work_that_is_spread_is_named_by_its_caller(UNUSED void **state)
{
    struct kept_call slow = request(3 * MS);
    uint32_t rehash = add_path(&slow, HANDLE, "rehash", 1000000);
    add_path(&slow, rehash, "malloc", 1000000);
    add_path(&slow, rehash, "hash", 1000000);
    record(request(0), slow);
    assert_only_cause("3.00 ms running rehash, under handle (3.00 million more instructions)");
}

static void time_without_instructions_is_found_by_the_timeline(UNUSED void **state)
{
    struct kept_call typical = request(0), slow = request(4 * MS);
    typical.flags = slow.flags = KEPT_TIMELINE;
    slow.faults = 1000;
    vector_push(&typical.spans, (struct call_span){ PARSE, 0, 90 * US });
    vector_push(&slow.spans, (struct call_span){ PARSE, 0, 90 * US + 4 * MS });
    record(typical, slow);
    assert_only_cause("4.00 ms running about the same instructions, with more page faults, in "
                      "decode, under handle");
}

static void one_call_is_a_profile(UNUSED void **state)
{
    record(request(0), locked_request());
    assert_int_equal(kept_narrow(&p, "2", NULL), -ENOENT);
    assert_int_equal(kept_narrow(&p, "other:1", NULL), -ENOENT);
    assert_true(kept_narrow(&p, "0", NULL) < 0);
    assert_int_equal(kept_narrow(&p, "handle:1", NULL), 0);
    struct analysis *a = analysis_new(p, 0, 0);
    assert_int_equal(a->totals[0], 150070);
    assert_int_equal(a->totals[1], 20 * MS);
    const struct function_cost *take =
        &a->functions[profile_function(p, "take_lock", profile_object(p, "a", ""), 0)];
    assert_int_equal(take->self[0], 10);
    assert_int_equal(take->inclusive[0], 60);
    assert_int_equal(take->inclusive[1], 20 * MS);
    analysis_free(a);
}

static void assert_nested(const struct kept_call *call)
{
    timeline slices = timeline_of(call);
    for (size_t i = 0; i < slices.count; i++) {
        const struct slice *inner = &slices.items[i];
        assert_true(inner->start_ns <= inner->end_ns && inner->end_ns <= call->time_ns);
        for (const struct slice *outer = slices.items; outer < inner; outer++)
            assert_true(outer->end_ns <= inner->start_ns || outer->end_ns >= inner->end_ns);
    }
    vector_free(&slices);
}

static void any_calls_give_json_and_a_trace_that_nests(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct run r = random_run(seed);
        random_measure(&r, 2, 1 + seed);
        const struct measured *of_run = r.p->measured.items[0];
        cJSON *json = measured_json(r.p, of_run, KEYS_BY_IR), *trace;
        for (size_t i = 0; i < of_run->slowest.count; i++) {
            const cJSON *call = cJSON_GetArrayItem(json_get(json, "slowest"), (int)i);
            int64_t ir = 0;
            for (const cJSON *f = json_get(call, "functions")->child; f; f = f->next)
                ir += json_get_int(f, "Ir", 0);
            assert_int_equal(ir, of_run->slowest.items[i].ir);
            assert_nested(&of_run->slowest.items[i]);
        }
        struct buffer text = { 0 };
        assert_int_equal(export_trace(r.p, NULL, &text, NULL), 0);
        assert_int_equal(json_parse(text.data, text.size, &trace, NULL), 0);
        assert_null(strpbrk(text.data, "\x1b\xff"));
        cJSON_Delete(trace);
        cJSON_Delete(json);
        buffer_free(&text);
        profile_free(r.p);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wait_is_put_under_the_programs_own_function),
        TEST(a_wait_that_every_call_has_is_no_cause),
        TEST(work_is_named_by_the_deepest_function_that_has_most),
        TEST(work_that_is_spread_is_named_by_its_caller),
        TEST(time_without_instructions_is_found_by_the_timeline),
        TEST(one_call_is_a_profile),
        TEST(any_calls_give_json_and_a_trace_that_nests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
