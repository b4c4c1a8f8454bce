/* binary.h - one object inside the reader process, and the answers about it. Nothing here is
 * linked into the agent. A file may hold anything: bounds are checked, and if a library still
 * crashes, only this process ends. Objects are kept until then. */
#ifndef AGENT_READER_BINARY_H
#define AGENT_READER_BINARY_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "agent/symbols/symbols.h"
#include "agent/symbols/wire.h"
#include "common/memory.h"
#include "common/table.h"

/* Something that claims to be a function, or a variable. */
struct candidate {
    uint64_t start, size; /* size 0: it reaches to the next one, or to `limit` */
    union {
        uint64_t limit;
        uint64_t follows; /* of a frame description: the start of the function described before */
    };
    const char *name; /* or NULL */
    uint32_t rank;    /* among those with one start, the lowest wins */
    uint32_t kind;    /* enum extent_kind; of a variable, enum symbol_kind */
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
    VECTOR(struct unit_range) ranges; /* by start, and not overlapping */
};

enum { FRAME_TABLE_COUNT = 5 };

struct binary {
    int fds[FILE_COUNT];
    struct wire_image image;
    Elf *elves[FILE_COUNT];
    bool mini_tried;
    Elf *mini;

    bool listed;
    struct candidates functions, variables; /* by start, with all their aliases */
    VECTOR(struct extent) extents;
    VECTOR(uint32_t) owners;
    VECTOR(const char *) names;
    struct table by_name;

    Dwarf_CFI *frames[FRAME_TABLE_COUNT];
    size_t frames_opened;
    struct go_table *go_table;

    struct units *units;
    struct table split_units; /* by id */
};

/* NULL if there is no such file. What is read through it is copied, so it survives a change. */
Elf *binary_elf(struct binary *b, enum wire_file file);
/* The file inside .gnu_debugdata, or NULL. */
Elf *binary_mini_elf(struct binary *b);
enum wire_file binary_dwarf_file(const struct binary *b);
/* Copies from a linked address, and returns how many bytes the segment had. */
size_t binary_read(struct binary *b, uint64_t address, void *out, size_t size);
/* The first section of that name with contents, or NULL. */
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header);
Elf_Data *elf_section_data(Elf *elf, const char *name);
bool elf_segment(Elf *elf, uint32_t type, GElf_Phdr *header);
/* The bytes at a linked address: `size` of them, or as many as its segment still has. */
Elf_Data *elf_bytes(Elf *elf, uint64_t address, uint64_t size, Elf_Type type);

enum dwarf_use { DWARF_FOR_LINES, DWARF_FOR_SPLIT_UNITS, DWARF_FOR_FRAMES };
/* A file with only the DWARF sections that are needed, inflated; or NULL. */
Elf *open_for_dwarf(int fd, enum dwarf_use use);
void hide_section(Elf_Scn *section);
Dwarf *open_dwarf(int fd, enum dwarf_use use);
struct units *binary_units(struct binary *b);

void candidates_from_symbols(struct binary *b, struct candidates *out);
void candidates_from_frames(struct binary *b, struct candidates *out);
void candidates_from_go_table(struct binary *b, struct candidates *out);
void variables_from_symbols(struct binary *b, struct candidates *out);
bool candidate_is_better(const struct candidate *a, const struct candidate *b);

/* Fills functions, extents, owners and names, unless that has been done. */
void list_extents(struct binary *b);
/* How much of a name is its function's: all, unless it is that of a fragment. */
size_t fragment_stem(const char *name, size_t length);
/* Sets the owners. `chosen` has a candidate for each extent. */
void adopt_fragments(struct binary *b, const struct candidates *chosen);

/* For a frame with `size` bytes below its return address. The first of them, if any, hold rbp. */
struct wire_rule rule_for_frame(int32_t size);
/* False outside Go's code. */
bool rule_from_go_table(struct binary *b, uint64_t address, struct wire_rule *rule);

void answer_identity(int fd, struct buffer *answer);
void answer_checksum(int fd, struct buffer *answer);

/* Each appends the value of one key. */
typedef void answerer(struct binary *b, struct wire_item key, struct buffer *value);
answerer answer_extents, answer_name, answer_match, answer_symbol, answer_variable, answer_probes,
    answer_rule, answer_split_names, answer_lines;

/* Gives up every privilege, and answers questions on the socket until it closes. */
int serve(int socket);

#endif
