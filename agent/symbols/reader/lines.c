/* lines.c - files, lines and inlined calls from DWARF. Only the compilation units that hold a
 * wanted stretch are read, and of their entries only the functions that reach into one. */
#include "agent/symbols/reader/binary.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/reader/display.h"
#include "agent/symbols/reader/split.h"

struct stretch {
    uint64_t start, end;
    Dwarf_Off unit; /* or 0 */
};

/* Code of an inlined call. */
struct inlined_span {
    uint64_t start, end;
    uint32_t inlined;
};

/* An address at which the line or the inlined call may change. */
struct point {
    uint64_t address;
    uint32_t inlined;
};

/* One question. */
struct query {
    struct binary *binary;
    VECTOR(struct wire_stretch) stretches;
    VECTOR(struct wire_line) rows;
    VECTOR(struct wire_inline) inlines;
    struct buffer strings;
    struct table string_numbers; /* pointer into DWARF, and directory -> uint64_t number */

    /* Of the unit at hand. */
    Dwarf_Die unit;
    const struct split_unit *split; /* or NULL */
    const char *directory;
    VECTOR(struct stretch) wanted;     /* by address */
    VECTOR(struct inlined_span) spans; /* an inner call's after the outer one's */
    VECTOR(struct point) points;
    struct code_spans code; /* of the entry at hand */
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
        symbol_display(name, q->binary->image.keep_mangled, &q->strings);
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

/* Leaves in q->code the entry's spans that reach into a wanted stretch. */
static bool holds_any(struct query *q, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    q->code.list.count = 0;
    if (q->split)
        split_spans(q->split, entry, &q->code);
    else
        for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &start, &end)) > 0;)
            vector_push(&q->code.list, (struct code_span){ start, end });
    size_t kept = 0;
    for (size_t i = 0; i < q->code.list.count; i++) {
        struct code_span span = q->code.list.items[i];
        const struct stretch *wanted = q->wanted.items;
        size_t below = addresses_below(wanted, q->wanted.count, sizeof *wanted, span.end);
        if (span.start > 1 && span.start < span.end && below && wanted[below - 1].end > span.start)
            q->code.list.items[kept++] = span;
    }
    q->code.list.count = kept;
    return kept != 0;
}

static uint32_t number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &value) ? 0 : value;
}

/* A file's number counts in the unit that holds the attribute, which may be another; for a split
 * unit, in its skeleton. */
static const char *file_attribute(const struct query *q, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &number) != 0 ||
        !dwarf_cu_die(q->split ? q->unit.cu : attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL,
                      NULL) ||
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
                                .file = path_number(q, file_attribute(q, entry, DW_AT_decl_file)),
                                .line = number_attribute(entry, DW_AT_decl_line),
                                .call_line = number_attribute(entry, DW_AT_call_line) };
    call.call_file = path_number(q, file_attribute(q, entry, DW_AT_call_file));
    vector_push(&q->inlines, call);
    for (size_t i = 0; i < q->code.list.count; i++)
        vector_push(&q->spans,
                    (struct inlined_span){ q->code.list.items[i].start, q->code.list.items[i].end,
                                           q->inlines.count });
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

static uint64_t address_of_line(Dwarf_Lines *lines, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return address;
}

/* libdw has sorted them. */
static size_t lines_up_to(Dwarf_Lines *lines, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (address_of_line(lines, middle) <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static size_t points_below(const struct query *q, uint64_t address)
{
    return addresses_below(q->points.items, q->points.count, sizeof *q->points.items, address);
}

static void find_points(struct query *q, Dwarf_Lines *lines, size_t line_count)
{
    q->points.count = 0;
    for (const struct stretch *s = q->wanted.items; s < q->wanted.items + q->wanted.count; s++) {
        vector_push(&q->points, (struct point){ .address = s->start });
        for (size_t i = lines_up_to(lines, line_count, s->start); i < line_count; i++) {
            uint64_t address = address_of_line(lines, i);
            if (address >= s->end)
                break;
            if (address != q->points.items[q->points.count - 1].address)
                vector_push(&q->points, (struct point){ .address = address });
        }
    }
    for (size_t i = 0; i < q->spans.count; i++) {
        vector_push(&q->points, (struct point){ .address = q->spans.items[i].start });
        vector_push(&q->points, (struct point){ .address = q->spans.items[i].end });
    }
    addresses_sort(q->points.items, q->points.count, sizeof *q->points.items);
    for (size_t i = 0; i < q->spans.count; i++) {
        const struct inlined_span *span = &q->spans.items[i];
        for (size_t at = points_below(q, span->start); q->points.items[at].address < span->end;
             at++)
            q->points.items[at].inlined = span->inlined;
    }
}

static void read_line(struct query *q, Dwarf_Line *line, struct wire_line *row)
{
    bool is_end;
    int number;
    if (dwarf_lineendsequence(line, &is_end) == 0 && !is_end && dwarf_lineno(line, &number) == 0) {
        row->file = path_number(q, dwarf_linesrc(line, NULL, NULL));
        row->line = number;
    }
}

static void add_rows(struct query *q, const struct stretch *s, Dwarf_Lines *lines,
                     size_t line_count)
{
    size_t first = q->rows.count, passed = lines_up_to(lines, line_count, s->start);
    for (size_t at = points_below(q, s->start), end = points_below(q, s->end); at < end; at++) {
        const struct point *point = &q->points.items[at];
        struct wire_line row = { point->address - s->start, .inlined = point->inlined };
        while (passed < line_count && address_of_line(lines, passed) <= point->address)
            passed++;
        if (passed)
            read_line(q, dwarf_onesrcline(lines, passed - 1), &row);
        const struct wire_line *last =
            q->rows.count > first ? &q->rows.items[q->rows.count - 1] : NULL;
        if (!last || last->file != row.file || last->line != row.line ||
            last->inlined != row.inlined)
            vector_push(&q->rows, row);
    }
    vector_push(&q->stretches,
                (struct wire_stretch){ s->start, s->end - s->start, q->rows.count - first });
}

/* Answers for q->wanted. A skeleton may list the inlined calls too, for when its file is missing.
 */
static void read_unit(struct query *q, Dwarf_Off offset)
{
    Dwarf_Lines *lines = NULL;
    size_t line_count = 0;
    q->spans.count = 0;
    if (offset && dwarf_offdie(q->binary->units->dwarf, offset, &q->unit)) {
        Dwarf_Attribute attribute;
        q->directory = dwarf_formstring(dwarf_attr(&q->unit, DW_AT_comp_dir, &attribute)) ?: "";
        if (dwarf_getsrclines(&q->unit, &lines, &line_count) != 0)
            line_count = 0;
        struct split_unit split;
        q->split = split_open(q->binary, &q->unit, &split) ? &split : NULL;
        find_inlines(q, q->split ? &split.entry : &q->unit);
        if (q->split)
            split_close(&split);
        q->split = NULL;
    }
    find_points(q, lines, line_count);
    for (size_t i = 0; i < q->wanted.count; i++)
        add_rows(q, &q->wanted.items[i], lines, line_count);
    q->wanted.count = 0;
}

static struct stretch stretch_around(const struct units *units, uint64_t address)
{
    const struct unit_range *ranges = units->ranges.items;
    size_t below = addresses_below(ranges, units->ranges.count, sizeof *ranges, address + 1);
    struct stretch s = { below ? ranges[below - 1].end : 0,
                         below < units->ranges.count ? ranges[below].start : UINT64_MAX, 0 };
    if (address < s.start)
        s = (struct stretch){ ranges[below - 1].start, s.start, ranges[below - 1].unit };
    uint64_t window = address - address % WIRE_WINDOW_BYTES;
    s.start = MAX(s.start, window);
    s.end = window + MIN(s.end - window, WIRE_WINDOW_BYTES);
    return s;
}

static void run_query(struct query *q, const uint64_t *addresses, size_t count)
{
    struct listed {
        uint64_t unit; /* first, to sort by */
        struct stretch stretch;
    };
    VECTOR(struct listed) all = { 0 };
    const struct units *units = binary_units(q->binary);
    for (size_t i = 0; i < count; i++)
        if (!all.count || addresses[i] >= all.items[all.count - 1].stretch.end) {
            struct stretch stretch = stretch_around(units, addresses[i]);
            vector_push(&all, (struct listed){ stretch.unit, stretch });
        }
    addresses_sort(all.items, all.count, sizeof *all.items);
    for (size_t i = 0; i < all.count; i++) {
        vector_push(&q->wanted, all.items[i].stretch);
        if (i + 1 == all.count || all.items[i + 1].unit != all.items[i].unit)
            read_unit(q, all.items[i].unit);
    }
    vector_free(&all);
}

void answer_lines(struct binary *b, struct wire_item key, struct buffer *value)
{
    struct query q = { .binary = b };
    table_init(&q.string_numbers, 2 * sizeof(char *), sizeof(uint64_t));
    run_query(&q, key.bytes, key.size / sizeof(uint64_t));

    struct wire_lines head = { q.stretches.count, q.rows.count, q.inlines.count, 0 };
    buffer_append(value, &head, sizeof head);
    buffer_append(value, q.stretches.items, q.stretches.count * sizeof *q.stretches.items);
    buffer_append(value, q.rows.items, q.rows.count * sizeof *q.rows.items);
    buffer_append(value, q.inlines.items, q.inlines.count * sizeof *q.inlines.items);
    buffer_append(value, q.strings.data, q.strings.size);
    vector_free(&q.stretches);
    vector_free(&q.rows);
    vector_free(&q.inlines);
    buffer_free(&q.strings);
    table_free(&q.string_numbers);
    vector_free(&q.wanted);
    vector_free(&q.spans);
    vector_free(&q.points);
    vector_free(&q.code.list);
}
