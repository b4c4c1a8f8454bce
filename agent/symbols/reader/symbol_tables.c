/* symbol_tables.c - functions and variables from .symtab and .dynsym, and the sections of linkage
 * stubs. */
#include "agent/symbols/reader/binary.h"

#include <string.h>

#include "common/hash.h"

/* Takes a named symbol, whose candidate has all but its kind. */
typedef void symbol_taker(Elf *elf, const Elf64_Sym *symbol, struct candidate c,
                          struct candidates *out);

struct reading {
    symbol_taker *take;
    struct candidates *out;
};

struct symbol_table {
    Elf *elf;
    const Elf_Data *symbols, *strings;
    const Elf_Data *versions; /* of .dynsym; may be NULL */
};

/* Among aliases, the name that a programmer would have typed: free, not cfree or __libc_free. */
static uint32_t rank_symbol(const Elf64_Sym *symbol, const char *name, bool old_version)
{
    size_t length = strcspn(name, "@"), underscores = strspn(name, "_");
    old_version |= name[length] == '@' && name[length + 1] != '@';
    bool is_label = symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
    return (symbol->st_size ? RANK_SYMBOL
            : is_label      ? RANK_LABEL
                            : RANK_UNSIZED) |
           (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) << 22 | old_version << 21 |
           (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL) << 20 |
           (underscores < 3 ? underscores : 3) << 16 | (length < 0xffff ? length : 0xffff);
}

/* Assembly often leaves out type and size. So labels in code are candidates too. */
static bool is_function(Elf *elf, const Elf64_Sym *symbol, uint64_t *limit)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    bool typed = type == STT_FUNC || type == STT_GNU_IFUNC;
    if (typed && symbol->st_size)
        return true;
    if (!typed && type != STT_NOTYPE)
        return false;
    GElf_Shdr section;
    if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section))
        return false;
    *limit = section.sh_addr + section.sh_size;
    return (section.sh_flags & SHF_EXECINSTR) && symbol->st_value < *limit;
}

/* All that depends on a name is worked out at once: names are the bulk of a large table, and coming
 * back to them in another order would miss the cache every time. */
static void read_name(struct candidate *c)
{
    size_t length = strlen(c->name), stem = fragment_stem(c->name, length);
    if (stem < length)
        c->kind = EXTENT_FRAGMENT;
    else if (strncmp(c->name, "_dl_runtime_resolve", strlen("_dl_runtime_resolve")) == 0)
        c->kind = EXTENT_RESOLVER;
    c->hash = hash_text(c->name, stem);
}

static void take_function(Elf *elf, const Elf64_Sym *symbol, struct candidate c,
                          struct candidates *out)
{
    if (!is_function(elf, symbol, &c.limit))
        return;
    read_name(&c);
    vector_push(&out->list, c);
}

static void take_variable(Elf *elf, const Elf64_Sym *symbol, struct candidate c,
                          struct candidates *out)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    c.kind = type == STT_TLS ? SYMBOL_THREAD_LOCAL : SYMBOL_DATA;
    if (type == STT_OBJECT || type == STT_TLS ||
        (type == STT_NOTYPE && !is_function(elf, symbol, &c.limit)))
        vector_push(&out->list, c);
}

static void add_table(const struct symbol_table *t, const struct reading *r)
{
    if (!t->symbols || !t->symbols->d_buf || !t->strings || !t->strings->d_buf)
        return;
    const char *strings = t->strings->d_buf, *last = memrchr(strings, '\0', t->strings->d_size);
    const Elf64_Sym *symbols = t->symbols->d_buf;
    size_t version_count = t->versions ? t->versions->d_size / sizeof(Elf64_Versym) : 0, unit = 0;
    for (size_t i = 0; last && i < t->symbols->d_size / sizeof *symbols; i++) {
        const Elf64_Sym *symbol = &symbols[i];
        struct candidate c = { .start = symbol->st_value, .size = symbol->st_size };
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
            unit = i;
        if (!symbol->st_name || symbol->st_name >= last - strings ||
            symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
            continue;
        bool hidden = i < version_count && ((const Elf64_Versym *)t->versions->d_buf)[i] >> 15;
        c.name = strings + symbol->st_name;
        c.rank = rank_symbol(symbol, c.name, hidden);
        c.unit = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? unit : 0;
        r->take(t->elf, symbol, c, r->out);
    }
}

/* Returns the size of the table. */
static size_t add_section(Elf *elf, const char *name, const char *versions, const struct reading *r)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_section(elf, name, &header);
    if (!section)
        return 0;
    struct symbol_table table = { elf, elf_getdata(section, NULL),
                                  elf_getdata(elf_getscn(elf, header.sh_link), NULL), NULL };
    if (versions)
        table.versions = elf_section_data(elf, versions);
    add_table(&table, r);
    return header.sh_size;
}

/* The dynamic linker adds the load address to the pointers in a process's dynamic section. */
static uint64_t dynamic_value(const struct binary *b, Elf *elf, const Elf_Data *entries,
                              int64_t tag)
{
    GElf_Phdr first;
    uint64_t bias = b->image.copied_from && elf_segment(elf, PT_LOAD, &first)
                        ? b->image.copied_from - (first.p_vaddr - first.p_offset)
                        : 0;
    const Elf64_Dyn *entry = entries->d_buf, *end = entry + entries->d_size / sizeof *entry;
    for (; entry < end && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val - (tag != DT_STRSZ && entry->d_un.d_val >= bias ? bias : 0);
    return 0;
}

/* Only the hash table tells how many symbols there are: the last chain ends with the last one. */
static size_t count_by_gnu_hash(const Elf_Data *table)
{
    size_t size = table ? table->d_size / sizeof(uint32_t) : 0;
    if (size < 4)
        return 0;
    const uint32_t *words = table->d_buf;
    size_t buckets = 4 + 2 * (size_t)words[2], chains = buckets + words[0], last = 0;
    for (size_t i = buckets; i < chains && i < size; i++)
        last = words[i] > last ? words[i] : last;
    if (last < words[1])
        return words[1];
    while (chains + last - words[1] < size && !(words[chains + last - words[1]] & 1))
        last++;
    return last + 1;
}

/* Without section headers, as in a copy from memory. */
static void add_dynamic_segment(const struct binary *b, Elf *elf, const struct reading *r)
{
    GElf_Phdr segment;
    const Elf_Data *entries = elf_segment(elf, PT_DYNAMIC, &segment)
                                  ? elf_bytes(elf, segment.p_vaddr, segment.p_filesz, ELF_T_DYN)
                                  : NULL;
    if (!entries)
        return;
    uint64_t gnu_hash = dynamic_value(b, elf, entries, DT_GNU_HASH);
    uint64_t versions = dynamic_value(b, elf, entries, DT_VERSYM);
    const Elf_Data *hash = elf_bytes(elf, dynamic_value(b, elf, entries, DT_HASH), 8, ELF_T_WORD);
    size_t count = hash && hash->d_size == 8 ? ((const uint32_t *)hash->d_buf)[1] : 0;
    if (gnu_hash)
        count = count_by_gnu_hash(elf_bytes(elf, gnu_hash, 16 << 20, ELF_T_BYTE));
    struct symbol_table table = {
        elf,
        elf_bytes(elf, dynamic_value(b, elf, entries, DT_SYMTAB), count * sizeof(Elf64_Sym),
                  ELF_T_SYM),
        elf_bytes(elf, dynamic_value(b, elf, entries, DT_STRTAB),
                  dynamic_value(b, elf, entries, DT_STRSZ), ELF_T_BYTE),
        versions ? elf_bytes(elf, versions, count * sizeof(Elf64_Versym), ELF_T_HALF) : NULL,
    };
    add_table(&table, r);
}

static void add_linkage_stubs(Elf *elf, struct candidates *out)
{
    static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
    GElf_Shdr section;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (elf_section(elf, names[i], &section) && section.sh_size)
            vector_push(&out->list, (struct candidate){ section.sh_addr, section.sh_size,
                                                        .name = names[i], .kind = EXTENT_PLT });
}

/* Returns whether there is a full table. */
static bool read_tables(struct binary *b, const struct reading *r)
{
    Elf *elf = binary_elf(b, FILE_MAIN);
    size_t full_size = add_section(binary_elf(b, FILE_DEBUG), ".symtab", NULL, r)
                           ?: add_section(elf, ".symtab", NULL, r);
    if (!full_size)
        add_section(binary_mini_elf(b), ".symtab", NULL, r);
    /* A full table repeats the dynamic one, but strip can be told to leave a few symbols only. */
    GElf_Shdr dynamic;
    if (!elf_section(elf, ".dynsym", &dynamic))
        add_dynamic_segment(b, elf, r);
    else if (full_size < dynamic.sh_size)
        add_section(elf, ".dynsym", ".gnu.version", r);
    return full_size != 0;
}

void candidates_from_symbols(struct binary *b, struct candidates *out)
{
    add_linkage_stubs(binary_elf(b, FILE_MAIN), out);
    if (!read_tables(b, &(struct reading){ take_function, out }))
        candidates_from_go_table(b, out);
}

void variables_from_symbols(struct binary *b, struct candidates *out)
{
    read_tables(b, &(struct reading){ take_variable, out });
}
