/* lines.c - files, lines and inlined calls from DWARF. Only the compilation units that hold an
 * address are read, and of their entries only the functions that do. */
#include "agent/symbols/reader/binary.h"

#include <dwarf.h>
#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/reader/display.h"
#include "common/table.h"

/* One question. */
struct query {
    const uint64_t *addresses;
    size_t count;
    bool keep_mangled;
    struct wire_line *lines;
    VECTOR(struct wire_inline) inlines;
    struct buffer strings;
    struct table string_numbers; /* pointer into DWARF, and directory -> uint64_t number */

    const char *directory; /* of the unit at hand */
};

static uint64_t *string_slot(struct query *q, const char *text, const char *directory)
{
    return table_at(&q->string_numbers, (const char *[]){ text, directory });
}

static uint32_t name_number(struct query *q, const char *name)
{
    if (!name)
        return 0;
    uint64_t *number = string_slot(q, name, NULL);
    if (!*number) {
        *number = q->string_numbers.count;
        symbol_display(name, q->keep_mangled, &q->strings);
    }
    return *number;
}

static uint32_t path_number(struct query *q, const char *path)
{
    if (!path)
        return 0;
    uint64_t *number = string_slot(q, path, q->directory);
    if (!*number) {
        *number = q->string_numbers.count;
        /* libdw has put a relative directory in front of its own files already. */
        size_t length = strlen(q->directory);
        if (path[0] != '/' && length &&
            (strncmp(path, q->directory, length) != 0 || path[length] != '/'))
            buffer_printf(&q->strings, "%s/", q->directory);
        buffer_append(&q->strings, path, strlen(path) + 1);
    }
    return *number;
}

static size_t first_from(const struct query *q, uint64_t address)
{
    return addresses_below(q->addresses, q->count, sizeof *q->addresses, address);
}

static bool holds_any(const struct query *q, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &start, &end)) > 0;)
        if (start > 1 && first_from(q, start) < first_from(q, end))
            return true;
    return false;
}

static uint32_t number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &value) ? 0 : value;
}

/* A file's number counts in the unit that holds the attribute, which may be another. */
static const char *file_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}

/* A mangled name tells class and parameters. Any other is an alias that the source did not use. */
static const char *function_name(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute)
                             ?: dwarf_attr_integrate(entry, DW_AT_MIPS_linkage_name, &attribute));
    return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? name
                                                                        : dwarf_diename(entry);
}

static uint32_t add_inline(struct query *q, Dwarf_Die *entry, uint32_t parent)
{
    struct wire_inline call = { .parent = parent,
                                .name = name_number(q, function_name(entry)),
                                .file = path_number(q, file_attribute(entry, DW_AT_decl_file)),
                                .line = number_attribute(entry, DW_AT_decl_line),
                                .call_line = number_attribute(entry, DW_AT_call_line) };
    call.call_file = path_number(q, file_attribute(entry, DW_AT_call_file));
    vector_push(&q->inlines, call);
    Dwarf_Addr base, start, end;
    for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &start, &end)) > 0;)
        for (size_t at = first_from(q, start); at < q->count && q->addresses[at] < end; at++)
            q->lines[at].inlined = q->inlines.count;
    return q->inlines.count;
}

/* Whether to look inside an entry. If it is an inlined call, it becomes *inlined. */
static bool enter(struct query *q, Dwarf_Die *entry, uint32_t *inlined)
{
    switch (dwarf_tag(entry)) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_lexical_block:
        return true;
    case DW_TAG_structure_type: /* Rust defines methods in their types, and C++ its lambdas */
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return !dwarf_hasattr(entry, DW_AT_declaration);
    case DW_TAG_subprogram:
        *inlined = 0;
        return holds_any(q, entry);
    case DW_TAG_inlined_subroutine:
        if (!holds_any(q, entry))
            return false;
        *inlined = add_inline(q, entry, *inlined);
        return true;
    default:
        return false;
    }
}

static void find_inlines(struct query *q, Dwarf_Die *unit)
{
    struct level {
        Dwarf_Die entry;
        uint32_t inlined; /* what holds the entries of this level */
    } levels[WIRE_MAX_INLINE_DEPTH], *top = levels;
    top->inlined = 0;
    if (dwarf_child(unit, &top->entry) != 0)
        return;
    for (;;) {
        uint32_t inlined = top->inlined;
        if (enter(q, &top->entry, &inlined) && top + 1 < levels + COUNT_OF(levels) &&
            dwarf_child(&top->entry, &top[1].entry) == 0) {
            (++top)->inlined = inlined;
            continue;
        }
        while (dwarf_siblingof(&top->entry, &top->entry) != 0)
            if (top-- == levels)
                return;
    }
}

static void enter_unit(struct query *q, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    q->directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)) ?: "";
}

static void find_lines(struct query *q, Dwarf_Die *unit, size_t first, size_t end)
{
    for (size_t at = first; at < end; at++) {
        Dwarf_Line *line = dwarf_getsrc_die(unit, q->addresses[at]);
        int number;
        if (line && dwarf_lineno(line, &number) == 0) {
            q->lines[at].file = path_number(q, dwarf_linesrc(line, NULL, NULL));
            q->lines[at].line = number;
        }
    }
}

static void run_query(struct query *q, const struct units *units)
{
    struct table visited;
    table_init(&visited, sizeof(Dwarf_Off), 0);
    size_t done = 0; /* many units may claim one copy of a template */
    for (size_t i = 0; i < units->ranges.count; i++) {
        const struct unit_range *range = &units->ranges.items[i];
        size_t first = first_from(q, range->start), end = first_from(q, range->end);
        Dwarf_Die unit;
        first = first > done ? first : done;
        if (first >= end || !dwarf_offdie(units->dwarf, range->unit, &unit))
            continue;
        done = end;
        enter_unit(q, &unit);
        find_lines(q, &unit, first, end);
        if (table_find(&visited, &range->unit) == TABLE_NONE) {
            table_append(&visited, &range->unit);
            find_inlines(q, &unit);
        }
    }
    table_free(&visited);
}

void answer_lines(struct binary *b, const uint64_t *addresses, size_t count, struct buffer *answer)
{
    if (!b->units)
        b->units = list_units(b);
    struct query q = { addresses, count, b->image.keep_mangled,
                       .lines = xcalloc(count, sizeof *q.lines) };
    table_init(&q.string_numbers, 2 * sizeof(char *), sizeof(uint64_t));
    run_query(&q, b->units);

    struct wire_lines head = { q.inlines.count, q.string_numbers.count };
    buffer_append(answer, &head, sizeof head);
    buffer_append(answer, q.lines, count * sizeof *q.lines);
    if (q.inlines.count)
        buffer_append(answer, q.inlines.items, q.inlines.count * sizeof *q.inlines.items);
    if (q.strings.size)
        buffer_append(answer, q.strings.data, q.strings.size);
    free(q.lines);
    vector_free(&q.inlines);
    buffer_free(&q.strings);
    table_free(&q.string_numbers);
}
