#include "agent/loader/image.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <string.h>

#include "common/file.h"
#include "common/hash.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "runtime_file: .incbin \"" RUNTIME_PATH "\"\n"
        "runtime_file_end:\n"
        ".popsection");
extern const char runtime_file[] __attribute__((visibility("hidden")));
extern const char runtime_file_end[] __attribute__((visibility("hidden")));

enum { MAX_LIBRARY_BYTES = 16 << 20 };

/* What follows the descriptor's addresses in runtime_addresses. */
enum {
    DESCRIPTOR_ADDRESSES = 8,
    IMPORT_MEMCPY = DESCRIPTOR_ADDRESSES,
    IMPORT_MEMSET,
    IMPORT_OTHER
};

/* A shared object within the image. Both are part of the installation, and so are trusted. */
struct part {
    const Elf64_Ehdr *file;
    uint64_t start, end, filled;
    uint64_t writable; /* the start of its data */
};

static uint64_t page_up(uint64_t offset)
{
    return (offset + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
}

static const void *in_file(const struct part *part, uint64_t offset)
{
    return (const char *)part->file + offset;
}

static struct part measure(const void *file, uint64_t start)
{
    struct part part = { .file = file, .start = start };
    const Elf64_Phdr *segments = in_file(&part, part.file->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + part.file->e_phnum; s++) {
        if (s->p_type != PT_LOAD)
            continue;
        part.filled = start + s->p_vaddr + s->p_filesz;
        part.end = page_up(start + s->p_vaddr + s->p_memsz);
        if (s->p_flags & PF_W)
            part.writable = (start + s->p_vaddr) & -(uint64_t)PAGE_BYTES;
    }
    return part;
}

/* The stack protector reads fs:0x28, and FS is zero in a program that has just started. GS is ours.
 */
static void protect_through_gs(uint8_t *code, size_t size)
{
    static const uint8_t operand[] = { 0x25, 0x28, 0, 0, 0 };
    for (uint8_t *at = code + 4; (at = memmem(at, code + size - at, operand, sizeof operand)); at++)
        if (at[-4] == 0x64)
            at[-4] = 0x65;
}

static void load(struct image *image, const struct part *part)
{
    const Elf64_Phdr *segments = in_file(part, part->file->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + part->file->e_phnum; s++) {
        uint8_t *to = image->bytes + part->start + s->p_vaddr;
        if (s->p_type == PT_LOAD)
            memcpy(to, in_file(part, s->p_offset), s->p_filesz);
        if (s->p_type == PT_LOAD && s->p_flags & PF_X)
            protect_through_gs(to, s->p_filesz);
    }
}

static const Elf64_Shdr *section(const struct part *part, unsigned number)
{
    return (const Elf64_Shdr *)in_file(part, part->file->e_shoff) + number;
}

static const char *symbol_name(const struct part *part, const Elf64_Shdr *table,
                               const Elf64_Sym *symbol)
{
    return in_file(part, section(part, table->sh_link)->sh_offset + symbol->st_name);
}

static uint64_t find_export(const struct part *part, const char *name)
{
    for (unsigned i = 0; i < part->file->e_shnum; i++) {
        const Elf64_Shdr *table = section(part, i);
        const Elf64_Sym *symbols = in_file(part, table->sh_offset);
        for (size_t n = 0; table->sh_type == SHT_DYNSYM && n < table->sh_size / sizeof *symbols;
             n++)
            if (symbols[n].st_shndx != SHN_UNDEF &&
                strcmp(symbol_name(part, table, &symbols[n]), name) == 0)
                return part->start + symbols[n].st_value;
    }
    return 0;
}

static const uint64_t *runtime_addresses(const struct image *image, const struct part *runtime)
{
    return (const uint64_t *)(image->bytes + runtime->start + runtime->file->e_entry);
}

/* The runtime imports from Zydis, and Zydis from the runtime, which is therefore relocated first.
 */
static uint64_t find_import(const struct image *image, const struct part *other, const char *name)
{
    if (strncmp(name, "Zydis", strlen("Zydis")) == 0)
        return find_export(other, name);
    return runtime_addresses(image, other)[strcmp(name, "memcpy") == 0   ? IMPORT_MEMCPY
                                           : strcmp(name, "memset") == 0 ? IMPORT_MEMSET
                                                                         : IMPORT_OTHER];
}

static void relocate(struct image *image, const struct part *part, const struct part *other)
{
    for (unsigned i = 0; i < part->file->e_shnum; i++) {
        const Elf64_Shdr *list = section(part, i);
        if (list->sh_type != SHT_RELA)
            continue;
        const Elf64_Shdr *table = section(part, list->sh_link);
        const Elf64_Rela *first = in_file(part, list->sh_offset);
        for (const Elf64_Rela *r = first; r < first + list->sh_size / sizeof *r; r++) {
            const Elf64_Sym *symbol =
                (const Elf64_Sym *)in_file(part, table->sh_offset) + ELF64_R_SYM(r->r_info);
            uint64_t value = part->start + symbol->st_value;
            if (ELF64_R_SYM(r->r_info) && symbol->st_shndx == SHN_UNDEF)
                value = find_import(image, other, symbol_name(part, table, symbol));
            value += r->r_addend;
            memcpy(image->bytes + part->start + r->r_offset, &value, sizeof value);
            vector_push(&image->addresses, part->start + r->r_offset);
        }
    }
}

static bool describe_processor(struct xsave_format *format)
{
    enum { XSAVE_LEAF = 0xd, LEGACY_AND_HEADER = 576, TILE_DATA = 18 };
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE) || !(c & bit_SSE4_2))
        return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    *format = (struct xsave_format){ (uint64_t)d << 32 | a, LEGACY_AND_HEADER, LEGACY_AND_HEADER };
    for (unsigned feature = 2; feature < 64; feature++) {
        if (!(format->features >> feature & 1))
            continue;
        __cpuid_count(XSAVE_LEAF, feature, a, b, c, d);
        if (a + b > format->size_with_tiles)
            format->size_with_tiles = a + b;
        if (a + b > format->size && feature != TILE_DATA)
            format->size = a + b;
    }
    return true;
}

int image_build(struct image *image, struct error *err)
{
    struct xsave_format xsave;
    struct buffer library = { 0 };
    *image = (struct image){ 0 };
    if (!describe_processor(&xsave))
        return error_set(err, ENOTSUP,
                         "this processor lacks XSAVE or SSE 4.2, which translation needs; "
                         "use --sample");
    if (file_read(ZYDIS_PATH, MAX_LIBRARY_BYTES, &library, err) < 0) {
        buffer_free(&library);
        return error_prefix(err, "Zydis is not installed");
    }

    struct part zydis = measure(library.data, PAGE_BYTES),
                runtime = measure(runtime_file, zydis.end);
    image->filled = runtime.filled;
    image->bytes = xcalloc(image->filled, 1);
    load(image, &zydis);
    load(image, &runtime);
    relocate(image, &runtime, &zydis);
    relocate(image, &zydis, &runtime);

    struct runtime_descriptor *descriptor = &image->descriptor;
    *descriptor = (struct runtime_descriptor){
        .magic = RUNTIME_MAGIC,
        .build = hash_text(runtime_file, runtime_file_end - runtime_file) + library.size,
        .size = runtime.end,
        .code_size = runtime.writable,
        .xsave = xsave,
    };
    memcpy((char *)descriptor + offsetof(struct runtime_descriptor, control),
           runtime_addresses(image, &runtime), DESCRIPTOR_ADDRESSES * sizeof(uint64_t));
    memcpy(image->bytes, descriptor, sizeof *descriptor);
    buffer_free(&library);
    return 0;
}

void image_copy(struct image *copy, const struct image *image)
{
    size_t list_bytes = image->addresses.count * sizeof *image->addresses.items;
    *copy = *image;
    copy->bytes = memcpy(xrealloc(NULL, image->filled, 1), image->bytes, image->filled);
    copy->addresses.items =
        memcpy(xrealloc(NULL, list_bytes, 1), image->addresses.items, list_bytes);
}

void image_move(struct image *image, uint64_t base)
{
    for (size_t i = 0; i < image->addresses.count; i++)
        *(uint64_t *)(image->bytes + image->addresses.items[i]) += base - image->base;
    image->base = base;
}

void image_free(struct image *image)
{
    free(image->bytes);
    vector_free(&image->addresses);
    *image = (struct image){ 0 };
}
