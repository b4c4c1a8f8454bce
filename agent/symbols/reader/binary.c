/* binary.c - finding things in an ELF file, and saying which file it is. */
#include "agent/symbols/reader/binary.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

Elf *binary_elf(struct binary *b, enum wire_file file)
{
    if (!b->elves[file] && b->fds[file] >= 0)
        b->elves[file] = elf_begin(b->fds[file], ELF_C_READ, NULL);
    return b->elves[file];
}

enum wire_file binary_dwarf_file(const struct binary *b)
{
    return b->fds[FILE_DEBUG] >= 0 ? FILE_DEBUG : FILE_MAIN;
}

Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *its = gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS
                              ? elf_strptr(elf, names, header->sh_name)
                              : NULL;
        if (its && strcmp(its, name) == 0)
            return section;
    }
    return NULL;
}

Elf_Data *elf_section_data(Elf *elf, const char *name)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_section(elf, name, &header), NULL);
    return data && data->d_buf ? data : NULL;
}

bool elf_segment(Elf *elf, uint32_t type, GElf_Phdr *header)
{
    for (int i = 0; gelf_getphdr(elf, i, header); i++)
        if (header->p_type == type)
            return true;
    return false;
}

/* Cuts *size to what the segment still has. */
static bool find_offset(Elf *elf, uint64_t address, uint64_t *size, int64_t *offset)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t inside = address - segment.p_vaddr, left = segment.p_filesz - inside;
        if (segment.p_type == PT_LOAD && inside < segment.p_filesz) {
            *offset = (int64_t)(segment.p_offset + inside);
            *size = *size < left ? *size : left;
            return true;
        }
    }
    return false;
}

Elf_Data *elf_bytes(Elf *elf, uint64_t address, uint64_t size, Elf_Type type)
{
    int64_t offset;
    return find_offset(elf, address, &size, &offset) ? elf_getdata_rawchunk(elf, offset, size, type)
                                                     : NULL;
}

size_t binary_read(struct binary *b, uint64_t address, void *out, size_t size)
{
    int64_t offset;
    ssize_t got = find_offset(binary_elf(b, FILE_MAIN), address, &size, &offset)
                      ? pread(b->fds[FILE_MAIN], out, size, offset)
                      : 0;
    return got < 0 ? 0 : got;
}

static void format_id(char text[WIRE_BUILD_ID_SIZE], const unsigned char *id, ssize_t size)
{
    for (ssize_t i = 0; i < size && 2 * i + 2 < WIRE_BUILD_ID_SIZE; i++)
        snprintf(text + 2 * i, 3, "%02x", id[i]);
}

/* The section holds a path, a NUL and a build id. libdw would decompress all DWARF to read it. */
static void read_shared_link(Elf *elf, struct wire_identity *identity)
{
    const Elf_Data *data = elf_section_data(elf, ".gnu_debugaltlink");
    if (!data)
        return;
    const char *path = data->d_buf;
    size_t length = strnlen(path, data->d_size);
    if (length == data->d_size)
        return;
    snprintf(identity->shared_path, sizeof identity->shared_path, "%s", path);
    format_id(identity->shared_id, (const unsigned char *)path + length + 1,
              (ssize_t)(data->d_size - length - 1));
}

static void identify(Elf *elf, struct wire_identity *identity)
{
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    if (id_size > 0)
        format_id(identity->build_id, id, id_size);
    const char *link = dwelf_elf_gnu_debuglink(elf, &identity->debug_link_checksum);
    snprintf(identity->debug_link, sizeof identity->debug_link, "%s", link ? link : "");
    read_shared_link(elf, identity);

    GElf_Shdr section;
    identity->has_symbol_table = elf_section(elf, ".symtab", &section) != NULL;
    identity->has_lines =
        elf_section(elf, ".debug_line", &section) || elf_section(elf, ".zdebug_line", &section);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && identity->segment_count < WIRE_MAX_SEGMENTS)
            identity->segments[identity->segment_count++] =
                (struct wire_segment){ segment.p_vaddr, segment.p_offset, segment.p_filesz,
                                       segment.p_memsz, (segment.p_flags & PF_X) != 0 };
}

void answer_identity(int fd, struct buffer *answer)
{
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
        header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_machine == EM_X86_64) {
        struct wire_identity identity = { 0 };
        identify(elf, &identity);
        buffer_append(answer, &identity, sizeof identity);
    }
    elf_end(elf);
}

void answer_checksum(int fd, struct buffer *answer)
{
    unsigned char chunk[1 << 16];
    uint32_t checksum = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, chunk, sizeof chunk, at)) > 0; at += got)
        checksum = crc32(checksum, chunk, got);
    buffer_append(answer, &checksum, sizeof checksum);
}
