/* packet.h - the framing of gdb's remote protocol: "$payload#checksum", and the byte 3 by which gdb
 * interrupts. See the appendix "Remote Serial Protocol" of gdb's manual. */
#ifndef AGENT_GDB_PACKET_H
#define AGENT_GDB_PACKET_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

enum { PACKET_MAX_SIZE = 0x8000 }; /* of a payload; gdb is told */

enum packet_event {
    PACKET_NONE,
    PACKET_COMPLETE, /* the payload is in the reader, until the next byte */
    PACKET_CORRUPT,  /* a wrong checksum, or too long */
    PACKET_INTERRUPT,
};

/* All zeroes to begin with. The caller frees the payload. */
struct packet_reader {
    struct buffer payload;
    enum { PACKET_BETWEEN, PACKET_IN_PAYLOAD, PACKET_AT_CHECKSUM, PACKET_IN_CHECKSUM } state;
    bool too_long;
    char checksum[3];
};

enum packet_event packet_read(struct packet_reader *reader, char byte);
/* Appends a whole packet. The payload may hold any bytes. */
void packet_write(struct buffer *out, const void *payload, size_t size);

void packet_add_hex(struct buffer *out, const void *bytes, size_t size);
/* Appends the bytes that all of `digits` spells. False if it is not pairs of hexadecimal digits. */
bool packet_parse_hex(const char *digits, struct buffer *out);
/* Reads a hexadecimal number and the character that must follow it, and moves *text past both;
 * never past the end. */
bool packet_parse_number(const char **text, char follower, uint64_t *number);

#endif
