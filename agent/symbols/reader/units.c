/* units.c - which compilation unit holds which code. .debug_aranges tells that without a look at
 * the units, of which libc has thousands, but not every compiler writes it. libdw's reader of that
 * section does not say which units it covers, and so which are left to ask. */
#include "agent/symbols/reader/binary.h"

#include "agent/symbols/addresses.h"

/* The head of one unit's list, in the 32-bit format. */
struct __attribute__((packed)) list_header {
    uint32_t length; /* of what follows this member */
    uint16_t version;
    uint32_t unit;
    uint8_t address_size, segment_size, padding[4];
};

struct __attribute__((packed)) list_entry {
    uint64_t start, size;
};

static void add_range(struct units *units, uint64_t start, uint64_t end, Dwarf_Off unit)
{
    if (start > 1 && start < end) /* the linker moves what it dropped to 0 or 1 */
        vector_push(&units->ranges, (struct unit_range){ start, end, unit });
}

static void find_lists(Dwarf *dwarf, struct table *lists)
{
    const Elf_Data *data = elf_section_data(dwarf_getelf(dwarf), ".debug_aranges");
    for (size_t at = 0; data && at + sizeof(struct list_header) <= data->d_size;) {
        const struct list_header *list = (const void *)((const char *)data->d_buf + at);
        size_t size = sizeof list->length + list->length;
        at += size;
        if (size < sizeof *list || at > data->d_size || list->version != 2 ||
            list->address_size != sizeof(uint64_t) || list->segment_size)
            break;
        *(const void **)table_at(lists, &(uint64_t){ list->unit }) = list;
    }
}

static void add_listed(struct units *units, const struct list_header *list, Dwarf_Off unit)
{
    const struct list_entry *entries = (const void *)(list + 1);
    size_t count = (sizeof list->length + list->length - sizeof *list) / sizeof *entries;
    for (size_t i = 0; i < count; i++)
        add_range(units, entries[i].start, entries[i].start + entries[i].size, unit);
}

static void add_unlisted(struct units *units, Dwarf_Off unit)
{
    Dwarf_Die entry;
    Dwarf_Addr base, start, end;
    if (dwarf_offdie(units->dwarf, unit, &entry))
        for (ptrdiff_t i = 0; (i = dwarf_ranges(&entry, i, &base, &start, &end)) > 0;)
            add_range(units, start, end, unit);
}

/* Many units may claim one copy of a template. The first keeps it. */
static void remove_overlaps(struct units *units)
{
    size_t kept = 0;
    uint64_t done = 0;
    for (size_t i = 0; i < units->ranges.count; i++) {
        struct unit_range range = units->ranges.items[i];
        if (range.end <= done)
            continue;
        range.start = range.start > done ? range.start : done;
        done = range.end;
        units->ranges.items[kept++] = range;
    }
    units->ranges.count = kept;
}

struct units *binary_units(struct binary *b)
{
    if (b->units)
        return b->units;
    struct units *units = b->units = xcalloc(1, sizeof *units);
    units->dwarf = open_dwarf(b->fds[binary_dwarf_file(b)], DWARF_FOR_LINES);
    if (!units->dwarf)
        return units;
    Dwarf *shared = open_dwarf(b->fds[FILE_SHARED_DEBUG], DWARF_FOR_LINES);
    if (shared)
        dwarf_setalt(units->dwarf, shared);

    struct table lists; /* offset of a unit -> its list_header * */
    table_init(&lists, sizeof(uint64_t), sizeof(void *));
    find_lists(units->dwarf, &lists);
    Dwarf_Off at = 0, next;
    for (size_t header; !dwarf_nextcu(units->dwarf, at, &next, &header, NULL, NULL, NULL);
         at = next) {
        uint32_t row = table_find(&lists, &at);
        if (row == TABLE_NONE)
            add_unlisted(units, at + header);
        else
            add_listed(units, *(const void **)table_value(&lists, row), at + header);
    }
    table_free(&lists);
    addresses_sort(units->ranges.items, units->ranges.count, sizeof *units->ranges.items);
    remove_overlaps(units);
    return units;
}
