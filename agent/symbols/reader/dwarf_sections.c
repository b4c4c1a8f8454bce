/* dwarf_sections.c - prepares DWARF for libdw. Distributions compress it, and for a short run
 * inflating libc's is the largest cost of a first profile. libdw would inflate every section,
 * with zlib; so it is shown only those that we need, inflated by libdeflate, or by zstd, which it
 * lacks. The file is mapped privately. */
#include "agent/symbols/reader/binary.h"

#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

enum { COMPRESSED_BY_ZSTD = 2 };

/* Takes what follows "debug_". */
static bool is_needed(const char *name, enum dwarf_use use)
{
    static const char *const needed[][12] = {
        [DWARF_FOR_LINES] = { "abbrev", "addr", "aranges", "info", "line", "line_str", "ranges",
                              "rnglists", "str", "str_offsets", "types" },
        [DWARF_FOR_SPLIT_UNITS] = { "abbrev.dwo", "cu_index", "info.dwo", "rnglists.dwo", "str.dwo",
                                    "str_offsets.dwo" },
        [DWARF_FOR_FRAMES] = { "frame" },
    };
    for (const char *const *one = needed[use]; *one; one++)
        if (strcmp(name, *one) == 0)
            return true;
    return false;
}

static bool expand(uint32_t method, const void *from, size_t size, void *to, size_t full_size)
{
    if (method == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(to, full_size, from, size) == full_size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool done =
        inflater && method == ELFCOMPRESS_ZLIB &&
        libdeflate_zlib_decompress(inflater, from, size, to, full_size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return done;
}

static bool decompress(Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr format;
    Elf_Data *data = gelf_getchdr(section, &format) ? elf_getdata(section, NULL) : NULL;
    void *plain = data ? malloc(format.ch_size) : NULL;
    if (!plain || !expand(format.ch_type, (const char *)data->d_buf + sizeof format,
                          data->d_size - sizeof format, plain, format.ch_size)) {
        free(plain);
        return false;
    }
    data->d_buf = plain;
    data->d_type = ELF_T_BYTE;
    data->d_size = header->sh_size = format.ch_size;
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    return true;
}

/* libdw tells a split file from others by the names alone. */
void hide_section(Elf_Scn *section)
{
    gelf_update_shdr(section, &(GElf_Shdr){ .sh_type = SHT_NOBITS });
}

Elf *open_for_dwarf(int fd, enum dwarf_use use)
{
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        const char *kind = name ? strstr(name, "debug_") : NULL; /* after "." or ".z" */
        if (!kind || kind > name + strlen(".z"))
            continue;
        if (!is_needed(kind + strlen("debug_"), use) ||
            ((header.sh_flags & SHF_COMPRESSED) && !decompress(section, &header)))
            hide_section(section);
        else
            gelf_update_shdr(section, &header);
    }
    return elf;
}

Dwarf *open_dwarf(int fd, enum dwarf_use use)
{
    Elf *elf = open_for_dwarf(fd, use);
    return elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
}
