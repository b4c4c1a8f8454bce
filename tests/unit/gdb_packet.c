/* The framing of gdb's remote protocol, on random payloads and random noise. */
#include "tests/lib/unit.h"

#include "agent/tracer/gdb/packet.h"

enum { ROUNDS = 2000, LONGEST = 200 };

/* Returns the event of the last byte, and requires that no other byte completes a packet. */
static enum packet_event feed(struct packet_reader *reader, const char *bytes, size_t size)
{
    for (size_t i = 0; i + 1 < size; i++)
        assert_int_equal(packet_read(reader, bytes[i]), PACKET_NONE);
    return packet_read(reader, bytes[size - 1]);
}

static void a_packet_is_read_after_any_noise(void **state UNUSED)
{
    struct packet_reader reader = { 0 };
    uint64_t random = 1;
    for (int round = 0; round < ROUNDS; round++) {
        struct buffer digits = { 0 }, packet = { 0 }, back = { 0 };
        char bytes[LONGEST];
        size_t size = 1 + random_below(&random, LONGEST);
        for (size_t i = 0; i < size; i++)
            packet_read(&reader, bytes[i] = (char)random_next(&random));
        packet_add_hex(&digits, bytes, size);
        packet_write(&packet, digits.data, digits.size);

        assert_int_equal(feed(&reader, packet.data, packet.size), PACKET_COMPLETE);
        assert_true(packet_parse_hex(reader.payload.data, &back));
        assert_int_equal(back.size, size);
        assert_memory_equal(back.data, bytes, size);

        packet.data[1 + random_below(&random, digits.size)] = 'x';
        assert_int_equal(feed(&reader, packet.data, packet.size), PACKET_CORRUPT);
        buffer_free(&digits);
        buffer_free(&packet);
        buffer_free(&back);
    }
    buffer_free(&reader.payload);
}

static void framing_bytes_in_a_reply_are_escaped(void **state UNUSED)
{
    struct buffer packet = { 0 };
    packet_write(&packet, "a$#}*", 5);
    assert_string_equal(packet.data, "$a}\x04}\x03}]}\n#c3");
    buffer_free(&packet);
}

static void an_endless_packet_is_bounded_and_refused(void **state UNUSED)
{
    struct packet_reader reader = { 0 };
    packet_read(&reader, '$');
    for (int i = 0; i < 4 * PACKET_MAX_SIZE; i++)
        packet_read(&reader, '@');
    assert_int_equal(reader.payload.size, PACKET_MAX_SIZE);
    assert_int_equal(feed(&reader, "#00", 3), PACKET_CORRUPT);
    assert_int_equal(packet_read(&reader, 3), PACKET_INTERRUPT);
    buffer_free(&reader.payload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packet_is_read_after_any_noise),
        cmocka_unit_test(framing_bytes_in_a_reply_are_escaped),
        cmocka_unit_test(an_endless_packet_is_bounded_and_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
