/* protocol.c - exact JSON integers, frames, selectors and dates. */
#include "tests/lib/unit.h"

#include <errno.h>
#include <time.h>

#include "common/date.h"
#include "common/units.h"
#include "schema/protocol/filter.h"
#include "schema/protocol/frame.h"

static void integers_survive_among_look_alikes(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        int64_t value = round < 2 ? (round ? INT64_MAX : INT64_MIN)
                                  : (int64_t)random_next(&seed) >> random_below(&seed, 64);
        cJSON *sent = cJSON_Parse("{\"1\\\\\":\"-2\\\"3\",\"list\":[1.5e300,true,{\"a\":-0.25}]}");
        cJSON *received;
        json_add_int(sent, "value", value);
        char *text = cJSON_Print(sent);
        assert_int_equal(json_parse(text, strlen(text), &received, NULL), 0);
        assert_int_equal(json_get_int(received, "value", 0), value);
        char *again = cJSON_Print(received);
        assert_string_equal(again, text);
        cJSON_Delete(sent);
        cJSON_Delete(received);
        free(text);
        free(again);
    }
    cJSON *none;
    assert_int_equal(json_parse("{} x", 4, &none, NULL), -EBADMSG);
}

/* Feeds the stream in pieces of random size. Returns the number of messages, or -errno. */
static int decode_all(const struct buffer *stream, const struct buffer *bodies, uint64_t *seed)
{
    struct frame_decoder decoder = { .max_message = FRAME_MAX_REQUEST };
    int count = 0;
    ssize_t used = 0;
    for (size_t at = 0; at < stream->size && used >= 0; at += used) {
        cJSON *message;
        struct buffer body;
        size_t size = 1 + random_below(seed, stream->size - at);
        used = frame_decode(&decoder, stream->data + at, size, &message, &body, NULL);
        if (!message)
            continue;
        if (bodies) {
            assert_int_equal(json_get_int(message, "id", 0), count + 1);
            assert_int_equal(body.size, bodies[count].size);
            assert_true(!body.size || memcmp(body.data, bodies[count].data, body.size) == 0);
        }
        count++;
        cJSON_Delete(message);
        buffer_free(&body);
    }
    frame_decoder_free(&decoder);
    return used < 0 ? (int)used : count;
}

static void frames_survive_any_splitting(UNUSED void **state)
{
    static const size_t sizes[] = { 0, 1, FRAME_MAX_CHUNK, 0, FRAME_MAX_CHUNK + 1, 300 };
    struct buffer bodies[COUNT_OF(sizes)] = { 0 }, stream = { 0 };
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        while (bodies[i].size < sizes[i])
            buffer_append(&bodies[i], &(uint8_t){ random_next(&seed) }, 1);
        frame_encode(&stream, message_request((int64_t)i + 1, "m", NULL), &bodies[i]);
    }
    for (int round = 0; round < 20; round++)
        assert_int_equal(decode_all(&stream, bodies, &seed), COUNT_OF(sizes));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        buffer_free(&bodies[i]);
    buffer_free(&stream);
}

static void damaged_frames_never_add_a_message(UNUSED void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 3000; round++) {
        struct buffer stream = { 0 };
        frame_encode(&stream, message_request(1, "m", NULL), &(struct buffer){ "body", 4, 0 });
        frame_encode(&stream, message_result(1, NULL), NULL);
        stream.data[random_below(&seed, stream.size)] = (char)random_next(&seed);
        assert_true(decode_all(&stream, NULL, &seed) <= 2);
        buffer_free(&stream);
    }
}

static void selectors_keep_any_text(UNUSED void **state)
{
    uint64_t seed = 4;
    for (int round = 0; round < 2000; round++) {
        char value[8] = "";
        for (size_t i = random_below(&seed, sizeof value); i--;)
            value[i] = ",\\= a"[random_below(&seed, 5)];
        struct filter sent = { .since_ns = 1 + (int64_t)(random_next(&seed) >> 2) }, read = { 0 };
        assert_int_equal(filter_set(&sent, "service", value, NULL), 0);
        assert_int_equal(filter_set(&sent, "label:host", value, NULL), 0);
        char *key = xasprintf("label:%s", value);
        assert_int_equal(filter_set(&sent, key, "v", NULL), 0);
        free(key);
        char *text = filter_text(&sent);
        assert_int_equal(filter_parse(&read, text, NULL), 0);
        assert_string_equal(read.service, value);
        assert_null(read.host);
        assert_string_equal(read.labels.items[0].value, value);
        assert_string_equal(read.labels.items[1].key, value);
        assert_int_equal(read.since_ns, sent.since_ns);
        filter_free(&sent);
        filter_free(&read);
        free(text);
    }
}

static void dates_in_every_spelling(UNUSED void **state)
{
    /* Two hours east of UTC, at noon on 1 March 2024. `date -d 2024-03-01T00:00+02 +%s`: */
    const int64_t midnight = 1709244000, hour = 3600, noon = midnight + 12 * hour;
    const struct {
        const char *text;
        int64_t seconds;
    } cases[] = {
        { "now", noon },
        { "2h", noon - 2 * hour },
        { "2 Hours ago", noon - 2 * hour },
        { "today", midnight },
        { "Yesterday", midnight - 24 * hour },
        { "yesterday 23:00", midnight - hour },
        { "09:00", midnight + 9 * hour },
        { "2024-03-01", midnight },
        { "2024/3/1", midnight },
        { "20240301", midnight },
        { "1 Mar 2024", midnight },
        { "March 1, 2024", midnight },
        { " 2024-02-29 23:00\r\n", midnight - hour },
        { "2024-03-01T01:00:05", midnight + hour + 5 },
        { "2024-03-01t00:00:00.000z", midnight + 2 * hour },
        { "2024-03-01T00:00-03:30", midnight + 5 * hour + 1800 },
        { "@1709244000", midnight },
    };
    static const char *const refused[] = { "",           "2024",       "03/01/2024", "01-03-24",
                                           "2023-02-29", "2024-13-01", "2h later",   "25:00" };
    setenv("TZ", "EAST-2", true);
    tzset();
    int64_t ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (date_parse(cases[i].text, noon * NS_PER_SECOND, &ns, NULL) < 0 ||
            ns != cases[i].seconds * NS_PER_SECOND)
            fail_msg("'%s' was misread", cases[i].text);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (date_parse(refused[i], noon * NS_PER_SECOND, &ns, NULL) == 0)
            fail_msg("'%s' was accepted", refused[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_survive_among_look_alikes),
        cmocka_unit_test(frames_survive_any_splitting),
        cmocka_unit_test(damaged_frames_never_add_a_message),
        cmocka_unit_test(selectors_keep_any_text),
        cmocka_unit_test(dates_in_every_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
