/* go_table.c - functions and the sizes of their frames from .gopclntab, which Go's runtime needs
 * and so no strip removes. This is its layout since Go 1.18. */
#include "agent/symbols/reader/binary.h"

#include "agent/symbols/reader/cursor.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

struct go_header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text_start;
    uint64_t names, units, files, values, functions; /* offsets of the tables */
};

/* Offsets in a function's record. Go 1.20 put another word before the flags. */
enum { RECORD_NAME = 4, RECORD_FRAME_SIZES = 16, RECORD_FLAGS_1_18 = 37, RECORD_FLAGS_1_20 = 41 };
enum { FLAG_OUTERMOST = 1, FLAG_SWITCHES_STACK = 2 };

struct go_table {
    const Elf_Data *data; /* NULL if the object has none */
    struct go_header header;
};

static const struct go_table *open_table(struct binary *b)
{
    if (b->go_table)
        return b->go_table;
    struct go_table *t = b->go_table = xcalloc(1, sizeof *t);
    Elf *elf = binary_elf(b, FILE_MAIN);
    const Elf_Data *data =
        elf_section_data(elf, ".gopclntab") ?: elf_section_data(elf, ".data.rel.ro.gopclntab");
    if (!data || data->d_size < sizeof t->header)
        return t;
    struct go_header header;
    memcpy(&header, data->d_buf, sizeof header);
    if ((header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20) ||
        header.function_count > data->d_size / 8)
        return t;
    /* Where the table does not say, a C linker may have put other code before Go's. */
    for (size_t i = 0; i < b->functions.list.count && !header.text_start; i++) {
        const struct candidate *c = &b->functions.list.items[i];
        if (c->name && strcmp(c->name, "runtime.text") == 0)
            header.text_start = c->start;
    }
    GElf_Shdr section;
    if (!header.text_start && elf_section(elf, ".text", &section))
        header.text_start = section.sh_addr;
    *t = (struct go_table){ data, header };
    return t;
}

/* The index has an entry and a record for each function, and then the end of the last. */
static uint64_t entry_of(const struct go_table *t, uint64_t function)
{
    return t->header.text_start + number_at(t->data, t->header.functions + 8 * function, 4);
}

static uint64_t field_of(const struct go_table *t, uint64_t function, size_t offset, size_t size)
{
    uint64_t record = number_at(t->data, t->header.functions + 8 * function + 4, 4);
    return number_at(t->data, t->header.functions + record + offset, size);
}

void candidates_from_go_table(struct binary *b, struct candidates *out)
{
    const struct go_table *t = open_table(b);
    for (uint64_t i = 0; i < t->header.function_count; i++) {
        struct cursor c = cursor_at(t->data, t->header.names + field_of(t, i, RECORD_NAME, 4));
        const char *name = take_text(&c);
        uint64_t start = entry_of(t, i), end = entry_of(t, i + 1);
        if (name && end > start)
            vector_push(&out->list, (struct candidate){ start, end - start, .name = name,
                                                        .rank = RANK_SYMBOL });
    }
}

/* What lies between rsp and the return address, or -1. The table alternates changes of that size,
 * with the sign in the lowest bit, and the lengths of code that they hold for. */
static int64_t frame_size(const struct go_table *t, uint64_t function, uint64_t address)
{
    uint64_t table = field_of(t, function, RECORD_FRAME_SIZES, 4), end = entry_of(t, function);
    struct cursor c = cursor_at(t->data, t->header.values + table);
    int64_t size = -1;
    for (uint32_t change; table && (change = take_uleb(&c));) {
        size += change & 1 ? ~(int64_t)(change >> 1) : (int64_t)(change >> 1);
        end += take_uleb(&c);
        if (address < end)
            return size;
    }
    return -1;
}

bool rule_from_go_table(struct binary *b, uint64_t address, struct wire_rule *rule)
{
    list_extents(b);
    const struct go_table *t = open_table(b);
    uint64_t function = 0, count = t->header.function_count;
    if (!count || address < entry_of(t, 0) || address >= entry_of(t, count))
        return false;
    for (; count > 1; count -= count / 2)
        function += entry_of(t, function + count / 2) <= address ? count / 2 : 0;
    uint64_t flags = field_of(
        t, function, t->header.magic == MAGIC_GO_1_18 ? RECORD_FLAGS_1_18 : RECORD_FLAGS_1_20, 1);
    int64_t size = frame_size(t, function, address);
    if (flags & FLAG_OUTERMOST)
        *rule = (struct wire_rule){ .kind = RULE_OUTERMOST };
    else if (flags & FLAG_SWITCHES_STACK || size < 0 || size >= INT32_MAX / 2)
        *rule = (struct wire_rule){ .kind = RULE_NONE };
    else /* a function that has a frame keeps its caller's rbp at the top of it */
        *rule = rule_for_frame((int32_t)size);
    return true;
}
