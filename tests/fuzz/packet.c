/* gdb's remote protocol. */
#include "agent/tracer/gdb/packet.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct packet_reader reader = { 0 };
    for (size_t at = 0; at < size; at++) {
        if (packet_read(&reader, (char)data[at]) != PACKET_COMPLETE || !reader.payload.data)
            continue;
        struct buffer bytes = { 0 };
        const char *text = reader.payload.data;
        packet_parse_number(&text, ',', &(uint64_t){ 0 });
        packet_parse_hex(text, &bytes);
        buffer_free(&bytes);
    }
    buffer_free(&reader.payload);
    return 0;
}
