/* packet.c - packets are read a byte at a time, so it does not matter how they are split. */
#include "agent/tracer/gdb/packet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { INTERRUPT_BYTE = 3, ESCAPE_MASK = 0x20 };

static unsigned checksum(const char *bytes, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += (uint8_t)bytes[i];
    return sum;
}

static bool is_intact(const struct packet_reader *reader)
{
    const char *digits = reader->checksum;
    uint64_t claimed;
    return !reader->too_long && packet_parse_number(&digits, '\0', &claimed) &&
           claimed == checksum(reader->payload.data, reader->payload.size);
}

enum packet_event packet_read(struct packet_reader *reader, char byte)
{
    if (byte == '$') { /* never part of a payload, so it also ends one that was cut short */
        reader->payload.size = 0;
        buffer_append(&reader->payload, "", 0);
        reader->too_long = false;
        reader->state = PACKET_IN_PAYLOAD;
        return PACKET_NONE;
    }
    switch (reader->state) {
    case PACKET_BETWEEN:
        return byte == INTERRUPT_BYTE ? PACKET_INTERRUPT : PACKET_NONE;
    case PACKET_IN_PAYLOAD:
        if (byte == '#')
            reader->state = PACKET_AT_CHECKSUM;
        else if (reader->payload.size < PACKET_MAX_SIZE)
            buffer_append(&reader->payload, &byte, 1);
        else
            reader->too_long = true;
        return PACKET_NONE;
    case PACKET_AT_CHECKSUM:
        reader->checksum[0] = byte;
        reader->state = PACKET_IN_CHECKSUM;
        return PACKET_NONE;
    default:
        reader->checksum[1] = byte;
        reader->state = PACKET_BETWEEN;
        return is_intact(reader) ? PACKET_COMPLETE : PACKET_CORRUPT;
    }
}

void packet_write(struct buffer *out, const void *payload, size_t size)
{
    buffer_append(out, "$", 1);
    size_t start = out->size;
    for (size_t i = 0; i < size; i++) {
        char byte = ((const char *)payload)[i];
        if (byte && strchr("$#}*", byte))
            buffer_printf(out, "}%c", byte ^ ESCAPE_MASK);
        else
            buffer_append(out, &byte, 1);
    }
    buffer_printf(out, "#%02x", checksum(out->data + start, out->size - start));
}

void packet_add_hex(struct buffer *out, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%02x", ((const uint8_t *)bytes)[i]);
}

bool packet_parse_hex(const char *digits, struct buffer *out)
{
    buffer_append(out, "", 0);
    for (; isxdigit((uint8_t)digits[0]) && isxdigit((uint8_t)digits[1]); digits += 2) {
        uint8_t byte = (uint8_t)strtoul((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
        buffer_append(out, &byte, 1);
    }
    return *digits == '\0';
}

bool packet_parse_number(const char **text, char follower, uint64_t *number)
{
    char *end;
    *number = strtoull(*text, &end, 16);
    if (!isxdigit((uint8_t) * *text) || *end != follower)
        return false;
    *text = end + (follower != '\0');
    return true;
}
