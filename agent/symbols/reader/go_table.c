/* go_table.c - functions from .gopclntab, which Go's runtime needs and so no strip removes.
 * This is its layout since Go 1.18. */
#include "agent/symbols/reader/binary.h"

#include <string.h>

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

struct go_header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text_start;
    uint64_t names, units, files, values, functions; /* offsets of the tables */
};

/* One more than there are functions, for the end of the last. */
struct go_index {
    uint32_t entry, record;
};

struct go_record {
    uint32_t entry, name;
};

static bool copy_out(const Elf_Data *data, uint64_t offset, void *out, size_t size)
{
    if (offset > data->d_size || size > data->d_size - offset)
        return false;
    memcpy(out, (const char *)data->d_buf + offset, size);
    return true;
}

void candidates_from_go_table(struct binary *b, struct candidates *out)
{
    Elf *elf = binary_elf(b, FILE_MAIN);
    GElf_Shdr section;
    Elf_Data *data = elf_getdata(elf_section(elf, ".gopclntab", &section)
                                     ?: elf_section(elf, ".data.rel.ro.gopclntab", &section),
                                 NULL);
    struct go_header header;
    if (!data || !copy_out(data, 0, &header, sizeof header) ||
        (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20))
        return;
    if (!header.text_start && elf_section(elf, ".text", &section))
        header.text_start = section.sh_addr;
    for (uint64_t i = 0; i < header.function_count; i++) {
        struct go_index index[2];
        struct go_record record;
        if (!copy_out(data, header.functions + i * sizeof *index, index, sizeof index) ||
            !copy_out(data, header.functions + index[0].record, &record, sizeof record))
            return;
        uint64_t at = header.names + record.name;
        const char *name = at < data->d_size ? (const char *)data->d_buf + at : NULL;
        if (name && memchr(name, '\0', data->d_size - at) && index[1].entry > index[0].entry)
            vector_push(&out->list, (struct candidate){ header.text_start + index[0].entry,
                                                        index[1].entry - index[0].entry,
                                                        .name = name, .rank = RANK_SYMBOL });
    }
}
