#include "agent/symbols/reader/split.h"

#include <dwarf.h>
#include <unistd.h>

#include "agent/symbols/reader/cursor.h"

/* The sections that a .dwp file shares out among its units, with their numbers in its index. */
enum { SHARE_INFO, SHARE_ABBREV, SHARE_STRING_OFFSETS, SHARE_RANGES, SHARE_COUNT };
static const struct {
    const char *name;
    uint32_t column;
} shared_sections[SHARE_COUNT] = { { ".debug_info.dwo", DW_SECT_INFO },
                                   { ".debug_abbrev.dwo", DW_SECT_ABBREV },
                                   { ".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS },
                                   { ".debug_rnglists.dwo", DW_SECT_RNGLISTS } };

enum { INDEX_HEADER_BYTES = 16, RANGE_LISTS_HEADER_BYTES = 12, MAX_INDEX_COLUMNS = 16 };

/* A row of binary.split_units. */
struct unit_place {
    Elf *elf;
    struct share {
        void *bytes;
        size_t size;
    } shares[SHARE_COUNT];
};

static struct unit_place whole_file(Elf *elf)
{
    struct unit_place place = { .elf = elf };
    for (size_t i = 0; i < SHARE_COUNT; i++) {
        const Elf_Data *data = elf_section_data(elf, shared_sections[i].name);
        if (data)
            place.shares[i] = (struct share){ data->d_buf, data->d_size };
    }
    return place;
}

static bool add_unit(struct binary *b, uint64_t id, const struct unit_place *place)
{
    struct unit_place *row = table_at(&b->split_units, &id);
    if (row->elf)
        return false;
    *row = *place;
    return true;
}

static struct share part_of(struct share whole, uint64_t offset, uint64_t size)
{
    return whole.bytes && offset + size <= whole.size
               ? (struct share){ (char *)whole.bytes + offset, size }
               : (struct share){ whole.bytes, 0 };
}

/* After its header the index has the ids of a hash table, their row numbers, the columns' numbers,
 * and rows of offsets and then of sizes. */
static bool add_package(struct binary *b, Elf *elf, const Elf_Data *index)
{
    uint64_t columns = number_at(index, 4, 4), units = number_at(index, 8, 4),
             slots = number_at(index, 12, 4);
    uint64_t rows = INDEX_HEADER_BYTES + 8 * slots, table = rows + 4 * slots;
    const struct unit_place whole = whole_file(elf);
    bool added = false;
    for (uint64_t slot = 0; slot < slots && table < index->d_size; slot++) {
        uint64_t row = number_at(index, rows + 4 * slot, 4);
        struct unit_place place = whole;
        for (uint64_t column = 0; row && column < columns && column < MAX_INDEX_COLUMNS; column++)
            for (size_t i = 0; i < SHARE_COUNT; i++)
                if (shared_sections[i].column == number_at(index, table + 4 * column, 4))
                    place.shares[i] = part_of(
                        whole.shares[i], number_at(index, table + 4 * (row * columns + column), 4),
                        number_at(index, table + 4 * ((units + row) * columns + column), 4));
        if (row)
            added |= add_unit(b, number_at(index, INDEX_HEADER_BYTES + 8 * slot, 8), &place);
    }
    return added;
}

/* Steps to the next unit that is not one of types. */
static bool next_unit(Dwarf *dwarf, Dwarf_CU **unit, struct split_unit *out, uint64_t *id)
{
    uint8_t type = 0;
    while (dwarf && type != DW_UT_split_compile)
        if (dwarf_get_units(dwarf, *unit, unit, &out->version, &type, &out->entry, NULL) != 0)
            return false;
    return dwarf && dwarf_cu_info(*unit, NULL, NULL, NULL, NULL, id, NULL, NULL) == 0;
}

static bool add_plain(struct binary *b, Elf *elf)
{
    const struct unit_place whole = whole_file(elf);
    struct split_unit seen = { .dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL) };
    Dwarf_CU *unit = NULL;
    bool added = false;
    for (uint64_t id; next_unit(seen.dwarf, &unit, &seen, &id);)
        added |= add_unit(b, id, &whole);
    dwarf_end(seen.dwarf);
    return added;
}

void split_load(struct binary *b, int fd)
{
    if (!b->split_units.key_size)
        table_init(&b->split_units, sizeof(uint64_t), sizeof(struct unit_place));
    Elf *elf = open_for_dwarf(fd, DWARF_FOR_SPLIT_UNITS);
    GElf_Shdr header;
    Elf_Scn *index = elf_section(elf, ".debug_cu_index", &header);
    const Elf_Data *data = elf_getdata(index, NULL);
    if (!(data ? add_package(b, elf, data) : add_plain(b, elf)))
        elf_end(elf);
    else if (index)
        hide_section(index);
    close(fd);
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

static const char *split_file_name(Dwarf_Die *skeleton)
{
    return text_attribute(skeleton, DW_AT_dwo_name) ?: text_attribute(skeleton, DW_AT_GNU_dwo_name);
}

/* Without a table of addresses there is no skeleton, and the units need not be inflated. */
void answer_split_names(struct binary *b, struct wire_item key, struct buffer *value)
{
    (void)key;
    GElf_Shdr header;
    Elf *elf = binary_elf(b, binary_dwarf_file(b));
    if (!elf_section(elf, ".debug_addr", &header) && !elf_section(elf, ".zdebug_addr", &header))
        return;
    Dwarf *dwarf = binary_units(b)->dwarf;
    Dwarf_CU *unit = NULL;
    for (Dwarf_Die entry;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &entry, NULL) == 0;) {
        const char *name = entry.addr ? split_file_name(&entry) : NULL;
        if (name)
            buffer_printf(value, "%s%c%s%c", text_attribute(&entry, DW_AT_comp_dir) ?: "", '\0',
                          name, '\0');
    }
}

/* libdw would check an offset against a section that is in the other file. */
static bool raw_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Attribute *found, uint64_t *value)
{
    *value = 0;
    if (!dwarf_attr(entry, name, found))
        return false;
    if (found->form != DW_FORM_sec_offset && found->form != DW_FORM_addr)
        return dwarf_formudata(found, value) == 0;
    memcpy(value, found->valp, found->form == DW_FORM_addr ? 8 : 4);
    return true;
}

static void show_only(const struct unit_place *place)
{
    for (size_t i = 0; i < SHARE_COUNT; i++) {
        Elf_Data *data = elf_section_data(place->elf, shared_sections[i].name);
        if (data) {
            data->d_buf = place->shares[i].bytes;
            data->d_size = place->shares[i].size;
        }
    }
}

static void link_to_skeleton(struct split_unit *unit, Dwarf_Die *skeleton, Elf *split)
{
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu));
    Dwarf_Attribute attribute;
    unit->addresses = elf_section_data(elf, ".debug_addr");
    if (!raw_attribute(skeleton, DW_AT_addr_base, &attribute, &unit->first_address))
        raw_attribute(skeleton, DW_AT_GNU_addr_base, &attribute, &unit->first_address);
    unit->ranges = unit->version < 5 ? elf_section_data(elf, ".debug_ranges")
                                     : elf_section_data(split, ".debug_rnglists.dwo");
    raw_attribute(skeleton, DW_AT_GNU_ranges_base, &attribute, &unit->first_range);
    dwarf_formaddr(dwarf_attr(skeleton, DW_AT_low_pc, &attribute), &unit->base);
}

bool split_open(struct binary *b, Dwarf_Die *skeleton, struct split_unit *out)
{
    uint64_t wanted, id;
    if (!b->split_units.count || !split_file_name(skeleton) ||
        dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &wanted, NULL, NULL) != 0)
        return false;
    uint32_t row = table_find(&b->split_units, &wanted);
    if (row == TABLE_NONE)
        return false;
    const struct unit_place *place = table_value(&b->split_units, row);
    show_only(place);
    *out = (struct split_unit){ .dwarf = dwarf_begin_elf(place->elf, DWARF_C_READ, NULL) };
    for (Dwarf_CU *unit = NULL; next_unit(out->dwarf, &unit, out, &id);)
        if (id == wanted) {
            link_to_skeleton(out, skeleton, place->elf);
            return true;
        }
    split_close(out);
    return false;
}

void split_close(struct split_unit *unit)
{
    dwarf_end(unit->dwarf);
}

static uint64_t address_numbered(const struct split_unit *unit, uint64_t index)
{
    return number_at(unit->addresses, unit->first_address + 8 * index, 8);
}

/* DWARF 4: pairs of addresses, of which one that starts with all ones sets the base. */
static void read_ranges(const struct split_unit *unit, uint64_t offset, struct code_spans *out)
{
    struct cursor c = cursor_at(unit->ranges, unit->first_range + offset);
    for (uint64_t base = unit->base;;) {
        uint64_t start = take_bytes(&c, 8), end = take_bytes(&c, 8);
        if (!start && !end)
            return;
        if (start == UINT64_MAX)
            base = end;
        else
            vector_push(&out->list, (struct code_span){ base + start, base + end });
    }
}

/* DWARF 5. A .dwo file is not relocated, so it has none of the entries with plain addresses. */
static void read_range_list(const struct split_unit *unit, uint64_t offset, struct code_spans *out)
{
    struct cursor c = cursor_at(unit->ranges, offset);
    for (uint64_t base = unit->base;;) {
        uint64_t kind = take_bytes(&c, 1), first = take_uleb(&c);
        if (kind == DW_RLE_base_addressx) {
            base = address_numbered(unit, first);
            continue;
        }
        uint64_t second = take_uleb(&c);
        struct code_span span = { .start = address_numbered(unit, first) };
        if (kind == DW_RLE_startx_endx)
            span.end = address_numbered(unit, second);
        else if (kind == DW_RLE_startx_length)
            span.end = span.start + second;
        else if (kind == DW_RLE_offset_pair)
            span = (struct code_span){ base + first, base + second };
        else
            return;
        vector_push(&out->list, span);
    }
}

static bool is_index(unsigned form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

void split_spans(const struct split_unit *unit, Dwarf_Die *entry, struct code_spans *out)
{
    Dwarf_Attribute low, high, ranges;
    uint64_t start, end, list;
    if (raw_attribute(entry, DW_AT_low_pc, &low, &start) &&
        raw_attribute(entry, DW_AT_high_pc, &high, &end)) {
        start = is_index(low.form) ? address_numbered(unit, start) : start;
        end = is_index(high.form) ? address_numbered(unit, end) : start + end;
        vector_push(&out->list, (struct code_span){ start, end });
    } else if (!raw_attribute(entry, DW_AT_ranges, &ranges, &list)) {
        return;
    } else if (unit->version < 5) {
        read_ranges(unit, list, out);
    } else {
        if (ranges.form == DW_FORM_rnglistx)
            list = RANGE_LISTS_HEADER_BYTES +
                   number_at(unit->ranges, RANGE_LISTS_HEADER_BYTES + 4 * list, 4);
        read_range_list(unit, list, out);
    }
}
