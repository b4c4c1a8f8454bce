/* frame_list.c - functions from .eh_frame, which describes each one even in a stripped file.
 * libdw splits it into entries, but leaves their addresses encoded. */
#include "agent/symbols/reader/binary.h"

#include <dwarf.h>
#include <string.h>

#include "agent/symbols/reader/cursor.h"

/* 0 for the encodings that no x86-64 toolchain uses here. */
static uint64_t take_pointer(struct cursor *c, uint8_t encoding)
{
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? c->address : 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_sdata4:
        return base + (int64_t)(int32_t)take_bytes(c, 4);
    case DW_EH_PE_udata4:
        return base + take_bytes(c, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + take_bytes(c, 8);
    default:
        return 0;
    }
}

struct entry_format {
    uint32_t encoding;
    uint16_t has_augmentation, is_signal;
};

static struct entry_format read_format(const Dwarf_CIE *cie)
{
    struct entry_format format = { DW_EH_PE_absptr, cie->augmentation[0] == 'z',
                                   strchr(cie->augmentation, 'S') != NULL };
    if (!format.has_augmentation || !cie->augmentation_data)
        return format;
    struct cursor c = { cie->augmentation_data,
                        cie->augmentation_data + cie->augmentation_data_size, 0 };
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            format.encoding = take_bytes(&c, 1);
        else if (*letter == 'L')
            take_bytes(&c, 1);
        else if (*letter == 'P')
            take_pointer(&c, take_bytes(&c, 1));
    }
    return format;
}

/* A function starts with nothing on the stack but its return address. What starts with more is a
 * piece of another, or the linker's stubs. */
static enum extent_kind kind_from_instructions(const struct cursor *c)
{
    static const uint8_t stubs[] = { DW_CFA_def_cfa_offset, 16, DW_CFA_advance_loc | 6,
                                     DW_CFA_def_cfa_offset, 24, DW_CFA_advance_loc | 10 };
    size_t size = c->end - c->at;
    if (size >= sizeof stubs && memcmp(c->at, stubs, sizeof stubs) == 0)
        return EXTENT_PLT;
    if (size < 3)
        return EXTENT_FUNCTION;
    /* ld.so's resolver is entered with the two words that a stub has pushed. */
    static const uint8_t resolver[] = { DW_CFA_def_cfa_offset, 24 };
    if (size > 6 && memcmp(c->at, resolver, sizeof resolver) == 0 &&
        (c->at[2] & 0xc0) == DW_CFA_advance_loc && c->at[3] == DW_CFA_def_cfa_offset &&
        c->at[4] == 32 && c->at[5] == (DW_CFA_offset | 3) && c->at[6] == 4)
        return EXTENT_RESOLVER;
    bool framed = (c->at[0] == DW_CFA_def_cfa_offset && c->at[1] != 8) ||
                  (c->at[0] == DW_CFA_def_cfa && c->at[1] == DWARF_RBP);
    return framed ? EXTENT_FRAGMENT : EXTENT_FUNCTION;
}

static void add_entry(struct cursor c, const struct entry_format *format, struct candidates *out)
{
    struct candidate function = { .start = take_pointer(&c, format->encoding), .rank = RANK_FRAME };
    function.size = take_pointer(&c, format->encoding & 0x0f);
    if (format->has_augmentation)
        for (uint64_t left = take_bytes(&c, 1); left; left--)
            take_bytes(&c, 1);
    function.kind = kind_from_instructions(&c);
    if (format->is_signal && function.size > 1) { /* described from one byte early */
        function.start++;
        function.size--;
    }
    const struct candidate *before = out->list.count ? &out->list.items[out->list.count - 1] : NULL;
    if (before && before->rank == RANK_FRAME)
        function.follows = before->kind == EXTENT_FRAGMENT ? before->follows : before->start;
    if (function.start && function.size && function.size <= UINT32_MAX)
        vector_push(&out->list, function);
}

static Elf_Data *find_frames(Elf *elf, uint64_t *address)
{
    GElf_Shdr section;
    Elf_Data *data = elf_rawdata(elf_section(elf, ".eh_frame", &section), NULL);
    if (data) {
        *address = section.sh_addr;
        return data;
    }
    GElf_Phdr index;
    if (!elf_segment(elf, PT_GNU_EH_FRAME, &index) ||
        !(data = elf_bytes(elf, index.p_vaddr, 12, ELF_T_BYTE)))
        return NULL;
    struct cursor c = { data->d_buf, (uint8_t *)data->d_buf + data->d_size, index.p_vaddr };
    uint8_t encoding = take_bytes(&c, 4) >> 8;
    *address = take_pointer(&c, encoding);
    return elf_bytes(elf, *address, UINT64_MAX, ELF_T_BYTE);
}

void candidates_from_frames(struct binary *b, struct candidates *out)
{
    Elf *elf = binary_elf(b, FILE_MAIN);
    uint64_t address;
    Elf_Data *data = find_frames(elf, &address);
    if (!data || !data->d_buf)
        return;
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    struct table formats; /* offset of a CIE -> entry_format */
    table_init(&formats, sizeof(Dwarf_Off), sizeof(struct entry_format));
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            *(struct entry_format *)table_at(&formats, &at) = read_format(&entry.cie);
            continue;
        }
        uint32_t row = table_find(&formats, &entry.fde.CIE_pointer);
        struct cursor c = { entry.fde.start, entry.fde.end,
                            address + (entry.fde.start - (const uint8_t *)data->d_buf) };
        if (row != TABLE_NONE)
            add_entry(c, table_value(&formats, row), out);
    }
    table_free(&formats);
}
