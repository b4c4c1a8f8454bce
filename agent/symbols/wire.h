/* wire.h - what the agent and its reader say to each other. The reader, livegrind-symbols, is an
 * unprivileged child that parses ELF and DWARF from descriptors. It may have been taken over by
 * what it read, so the agent checks every answer. Both ends come from one build.
 *
 * Each question gets one answer. Both are a header and then `size` bytes. From ASK_EXTENTS on, a
 * question is a run of items, its keys, and the answer has each key again with its value after it.
 * An item is a uint64_t size, and then its bytes, padded to a multiple of 8. */
#ifndef AGENT_SYMBOLS_WIRE_H
#define AGENT_SYMBOLS_WIRE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

enum wire_question {
    ASK_IDENTITY,    /* with a descriptor: wire_identity, or nothing if it is no x86-64 ELF file */
    ASK_CHECKSUM,    /* with a descriptor: its uint32_t CRC, as .gnu_debuglink has it */
    ASK_LOAD,        /* with an object's descriptors, and its wire_image: nothing */
    ASK_LOAD_SPLIT,  /* with the descriptor of a .dwo or .dwp file of the object: nothing */
    ASK_EXTENTS,     /* no key: wire_extents */
    ASK_NAME,        /* uint32_t number of an extent: a string, empty without a symbol */
    ASK_MATCH,       /* a glob and the object's name: the uint32_t numbers of extents */
    ASK_SYMBOL,      /* a name: struct symbol, or nothing */
    ASK_VARIABLE,    /* uint64_t address: the variable's, and its name; or nothing */
    ASK_PROBES,      /* no key: an item each, of two addresses and three strings (usdt_probe) */
    ASK_RULE,        /* uint64_t address: wire_rule */
    ASK_SPLIT_NAMES, /* no key: for each split unit, its directory and its .dwo file's name */
    ASK_LINES,       /* rising uint64_t addresses, of which the first is given back: wire_lines */
    ASK_COUNT,
};

/* The descriptors of an object. Only the first is always there. */
enum wire_file { FILE_MAIN, FILE_DEBUG, FILE_SHARED_DEBUG, FILE_COUNT };

enum {
    WIRE_MAX_SIZE = 256 << 20,
    WIRE_MAX_SEGMENTS = 32,
    WIRE_MAX_INLINE_DEPTH = 256,
    WIRE_BUILD_ID_SIZE = 129,
    WIRE_WINDOW_BYTES = 16 << 10,
};

/* Stands for a function without a symbol: the object's name, and an address as linked. */
#define WIRE_OFFSET_NAME "%s+0x%lx"

struct wire_header {
    uint32_t question, object, size;
    uint32_t doubtful; /* memory ran out or a read failed, so answers may lack something */
};

struct wire_item {
    const void *bytes;
    size_t size;
};
#define WIRE_ITEM(variable) ((struct wire_item){ &(variable), sizeof(variable) })
#define WIRE_NO_KEY ((struct wire_item){ "", 0 })

struct wire_segment {
    uint64_t address, offset, size; /* size: what comes from the file */
    uint64_t memory_size, executable;
};

struct wire_identity {
    char build_id[WIRE_BUILD_ID_SIZE];  /* in hexadecimal */
    char shared_id[WIRE_BUILD_ID_SIZE]; /* of the file that dwz moved common DWARF to */
    char shared_path[1024];
    char debug_link[256];
    uint32_t debug_link_checksum;
    uint32_t has_symbol_table, has_lines;
    uint32_t segment_count;
    struct wire_segment segments[WIRE_MAX_SEGMENTS];
};

struct wire_image {
    uint64_t copied_from; /* the address of its first byte, if it was read out of a process */
    uint64_t keep_mangled;
};

/* Followed by the struct extents, and for each the uint32_t number of the one whose function it is
 * part of. Most own themselves. */
struct wire_extents {
    uint32_t count, named_count;
};

/* Registers have their DWARF numbers. */
enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, DWARF_REGISTERS = 17, DWARF_CFA = 17 };
/* Those that outlive a call: rip, rbp, rbx and r12 to r15. */
#define WIRE_SAVED_REGISTERS                    \
    {                                           \
        DWARF_RIP, DWARF_RBP, 3, 12, 13, 14, 15 \
    }
enum { WIRE_SAVED_COUNT = 7 };

enum wire_value_kind {
    VALUE_UNKNOWN,
    VALUE_SUM,  /* base + offset */
    VALUE_LOAD, /* *(base + offset) + addend */
};

struct wire_value {
    uint8_t kind, base; /* base is a register, or DWARF_CFA */
    int16_t addend;
    int32_t offset;
};

enum wire_rule_kind {
    RULE_NONE, /* nothing describes this address */
    RULE_CALL,
    RULE_SIGNAL,    /* a handler returns here, with the interrupted state on the stack */
    RULE_OUTERMOST, /* nothing called it */
};

/* How to get from a frame to its caller's: call-frame information, boiled down to what the agent
 * can apply without interpreting anything. */
struct wire_rule {
    uint64_t kind;
    struct wire_value cfa, saved[WIRE_SAVED_COUNT];
};

/* Code of one compilation unit, or of none, inside one aligned window of WIRE_WINDOW_BYTES. */
struct wire_stretch {
    uint64_t start;
    uint32_t size, row_count;
};

/* It holds from an offset in its stretch up to the next row. Strings and inlined calls are numbered
 * from 1 within an answer; 0 is none. */
struct wire_line {
    uint32_t offset, file, line, inlined;
};

struct wire_inline {
    uint32_t parent; /* an earlier one */
    uint32_t name, file, line, call_file, call_line;
};

/* Followed by the wire_stretches that hold the addresses, their rows, the wire_inlines, and the
 * strings. */
struct wire_lines {
    uint32_t stretch_count, row_count, inline_count, padding;
};

void wire_put(struct buffer *run, struct wire_item item);
/* These take from the front of `rest`, and fail where that is too short. */
bool wire_take(struct wire_item *rest, struct wire_item *item);
const void *wire_take_bytes(struct wire_item *rest, size_t count, size_t size);
const char *wire_take_text(struct wire_item *rest);

/* Both give up when the other end has kept them waiting for timeout_ms in all; -1 is for ever. */
bool wire_send(int socket, struct wire_header header, const void *body, const int *fds,
               int fd_count, int timeout_ms);
/* fds has room for FILE_COUNT, and gets -1 for those not sent. If it is NULL none is accepted. */
bool wire_receive(int socket, struct wire_header *header, struct buffer *body, int *fds,
                  int timeout_ms);

#endif
