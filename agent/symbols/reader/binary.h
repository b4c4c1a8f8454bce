/* binary.h - one object inside the reader process, and the answers about it. Nothing here is
 * linked into the agent. A file may hold anything: bounds are checked, and if a library still
 * crashes, only this process ends. Objects are kept until then. */
#ifndef AGENT_READER_BINARY_H
#define AGENT_READER_BINARY_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "agent/symbols/wire.h"
#include "common/memory.h"

/* Something that claims to be a function. */
struct candidate {
    uint64_t start, size; /* size 0: it reaches to the next one, or to `limit` */
    uint64_t limit;
    const char *name; /* or NULL */
    uint32_t rank;    /* among those with one start, the lowest wins */
    uint32_t kind;    /* enum extent_kind */
    uint64_t unit;    /* of a local symbol, its source file's place in the table; else 0 */
    uint64_t hash;    /* of the name; for a fragment, of its function's */
};

struct candidates {
    VECTOR(struct candidate) list;
};

enum {
    RANK_PLT = 0,
    RANK_SYMBOL = 1 << 24,
    RANK_FRAME = 1 << 25,
    RANK_UNSIZED = 1 << 26,
    RANK_LABEL = 1 << 27,
};

struct unit_range {
    uint64_t start, end;
    Dwarf_Off unit; /* its first entry */
};

struct units {
    Dwarf *dwarf;                     /* or NULL */
    VECTOR(struct unit_range) ranges; /* by start; they may overlap */
};

struct binary {
    int fds[FILE_COUNT];
    struct wire_image image;
    Elf *elves[FILE_COUNT];

    bool listed;
    VECTOR(struct wire_extent) extents;
    VECTOR(const char *) names;

    Dwarf_CFI *frames;
    struct units *units;
};

/* NULL if there is no such file. What is read through it is copied, so it survives a change. */
Elf *binary_elf(struct binary *b, enum wire_file file);
/* The first section of that name with contents, or NULL. */
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header);
bool elf_segment(Elf *elf, uint32_t type, GElf_Phdr *header);
/* The bytes at a linked address: `size` of them, or as many as its segment still has. */
Elf_Data *elf_bytes(Elf *elf, uint64_t address, uint64_t size, Elf_Type type);
/* What is needed of the DWARF in a file to find lines and inlined calls; or NULL. */
Dwarf *open_dwarf(int fd);
struct units *list_units(const struct binary *b);

void candidates_from_symbols(struct binary *b, struct candidates *out);
void candidates_from_frames(struct binary *b, struct candidates *out);
void candidates_from_go_table(struct binary *b, struct candidates *out);

void answer_identity(int fd, struct buffer *answer);
void answer_checksum(int fd, struct buffer *answer);
void answer_extents(struct binary *b, struct buffer *answer);
void answer_names(struct binary *b, const uint32_t *extents, size_t count, struct buffer *answer);
void answer_rules(struct binary *b, const uint64_t *addresses, size_t count, struct buffer *answer);
void answer_lines(struct binary *b, const uint64_t *addresses, size_t count, struct buffer *answer);

/* Gives up every privilege, and answers questions on the socket until it closes. */
int serve(int socket);

#endif
