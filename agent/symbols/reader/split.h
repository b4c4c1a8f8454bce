/* split.h - split DWARF. The object keeps only a skeleton of each unit, with its lines and a table
 * of addresses; the entries are in a .dwo file, or with those of other units in a .dwp file. libdw
 * joins the two only by opening paths, which a reader cannot do. So it is shown a split unit alone,
 * and the addresses of its entries are resolved here. */
#ifndef AGENT_READER_SPLIT_H
#define AGENT_READER_SPLIT_H

#include "agent/symbols/reader/binary.h"

struct code_span {
    uint64_t start, end;
};

struct code_spans {
    VECTOR(struct code_span) list;
};

struct split_unit {
    Dwarf *dwarf;
    Dwarf_Die entry;
    Dwarf_Half version;
    const Elf_Data *addresses, *ranges;
    uint64_t first_address, first_range; /* the unit's offsets in those */
    uint64_t base;                       /* of ranges */
};

/* Takes note of the units in a file, and closes it. */
void split_load(struct binary *b, int fd);

/* False if the unit is no skeleton, or its file has not been loaded. One is open at a time. */
bool split_open(struct binary *b, Dwarf_Die *skeleton, struct split_unit *out);
void split_close(struct split_unit *unit);

/* Appends the code of one of the unit's entries. */
void split_spans(const struct split_unit *unit, Dwarf_Die *entry, struct code_spans *out);

#endif
