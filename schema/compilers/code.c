/* code.c - chooses the binary, opens it, and lists its functions. */
#include "schema/compilers/code.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "schema/analysis/program.h"

/* How many items, which start with their address, lie below this one. */
static uint32_t count_below(const void *items, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

uint32_t code_symbol_at(const struct code *code, uint64_t address)
{
    const struct code_symbol *all = code->symbols.items;
    uint32_t i = count_below(all, code->symbols.count, sizeof *all, address + 1) - 1;
    return i != CODE_NONE && address - all[i].address < all[i].size ? i : CODE_NONE;
}

uint32_t code_instruction_from(const struct code *code, uint64_t address)
{
    return count_below(code->instructions.items, code->instructions.count,
                       sizeof *code->instructions.items, address);
}

uint32_t code_instruction_at(const struct code *code, uint64_t address)
{
    const struct code_instruction *all = code->instructions.items;
    uint32_t i = code_instruction_from(code, address + 1) - 1;
    return i != CODE_NONE && address - all[i].address < all[i].size ? i : CODE_NONE;
}

/* Of several names for one address, a global one comes first. */
static int compare_symbols(const void *left, const void *right)
{
    const struct code_symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return a->namesake != b->namesake ? (a->namesake ? 1 : -1) : strcmp(a->name, b->name);
}

/* Numbers the local symbols of each name, and keeps one name for each function. */
static void settle_symbols(struct code *code)
{
    struct profile *names = profile_new();
    struct table seen; /* interned name -> uint64_t count */
    table_init(&seen, sizeof(char *), sizeof(uint64_t));
    struct code_symbol *all = code->symbols.items;
    size_t kept = 0;
    qsort(all, code->symbols.count, sizeof *all, compare_symbols);
    for (size_t i = 0; i < code->symbols.count; i++) {
        const char *name = profile_string(names, all[i].name);
        if (all[i].namesake)
            all[i].namesake = ++*(uint64_t *)table_at(&seen, &name);
        if (all[i].size && (!kept || all[i].address - all[kept - 1].address >= all[kept - 1].size))
            all[kept++] = all[i];
    }
    code->symbols.count = kept;
    table_free(&seen);
    profile_free(names);
}

static int list_symbols(struct code *code, struct error *err)
{
    for (int i = 1, count = dwfl_module_getsymtab(code->module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(code->module, i, &symbol, &address, NULL, NULL, NULL);
        int type = name && *name && symbol.st_shndx ? GELF_ST_TYPE(symbol.st_info) : STT_FILE;
        bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
        if (type != STT_FILE)
            vector_push(
                &code->symbols,
                (struct code_symbol){ address, is_function ? symbol.st_size : 0, name,
                                      .namesake = GELF_ST_BIND(symbol.st_info) == STB_LOCAL });
    }
    if (code->symbols.count)
        settle_symbols(code);
    return code->symbols.count
               ? 0
               : error_set(err, ENODATA,
                           "%s has no symbols; name a copy that is not stripped with --binary FILE",
                           code->binary.path);
}

/* libdw finds a separate debug file where gdb would. */
static int open_module(struct code *code, struct error *err)
{
    static const Dwfl_Callbacks callbacks = { .find_debuginfo = dwfl_standard_find_debuginfo };
    code->session = dwfl_begin(&callbacks);
    code->module = dwfl_report_elf(code->session, "", code->binary.path, -1, 0, true);
    if (!code->module || dwfl_report_end(code->session, NULL, NULL) != 0)
        return error_set(err, ENOEXEC, "cannot read %s: %s", code->binary.path, dwfl_errmsg(-1));
    return 0;
}

static int open_build(struct code *code, uint32_t object, const struct source_search *search,
                      struct error *err)
{
    binary_close(&code->binary);
    int rc = binary_open(&code->binary, code->profile, object, search, err);
    if (rc == 0 && code->binary.changed)
        return error_set(err, ESTALE,
                         "the binary %s has changed since the profile was made; name the old one "
                         "with --binary FILE",
                         code->binary.path);
    return rc;
}

static int open_copy(struct code *code, uint32_t object, const char *path, struct error *err)
{
    binary_close(&code->binary);
    int rc = binary_open_copy(&code->binary, code->profile, object, path, err);
    return rc == 0 && code->binary.changed ? -ESTALE : rc;
}

/* Returns the object. A copy may have any name, so one with a build id is told by that. */
static int open_named(struct code *code, const char *name, const struct source_search *search,
                      struct error *err)
{
    const struct profile *p = code->profile;
    bool is_file = access(name, F_OK) == 0;
    for (uint32_t i = 1; i < p->objects.count; i++) {
        const struct profile_object *object = &p->objects.items[i];
        bool alike = strcmp(basename(object->path), basename(name)) == 0;
        if (is_file && (alike || *object->build_id) && open_copy(code, i, name, NULL) == 0)
            return (int)i;
        if (!is_file && alike)
            return open_build(code, i, search, err) ?: (int)i;
    }
    struct buffer known = { 0 };
    for (uint32_t i = 1; i < p->objects.count; i++)
        buffer_printf(&known, " %s", basename(p->objects.items[i].path));
    int rc = error_set(err, ENOENT, "%s is another build, or none of the profile's binaries:%s",
                       name, known.data ?: " it has none");
    buffer_free(&known);
    return rc;
}

static int open_program(struct code *code, const struct source_search *search, struct error *err)
{
    uint32_t object = program_object(code->profile);
    if (!object)
        return error_set(err, ENODATA, "the profile names no binary; record it with livegrind");
    return open_build(code, object, search, err) ?: (int)object;
}

static int read_code(struct code *code, const char *name, const struct source_search *search,
                     struct error *err)
{
    const struct profile *p = code->profile;
    int object = name ? open_named(code, name, search, err) : open_program(code, search, err);
    int rc = object < 0 ? object : open_module(code, err);
    if (rc < 0 || (rc = list_symbols(code, err)) < 0)
        return rc;
    /* A file of debug information alone has the symbols, but not the instructions. */
    if (name && !binary_code(&code->binary, code->symbols.items[0].address, &(size_t){ 0 }) &&
        (rc = open_build(code, object, search, err)) < 0)
        return rc;
    int event = profile_find_event(p, "Ir");
    code->exact = event >= 0 && !(p->meta.flags & PROFILE_SAMPLED);
    code_count(code, object, code->exact ? event : 0);
    if (code->instructions.count == 0)
        return error_set(err, ENODATA,
                         "the profile has no addresses in any function of %s; choose another "
                         "binary with --binary, or give Callgrind --dump-instr=yes",
                         code->binary.path);
    return 0;
}

int code_open(const struct profile *p, const char *name, const struct source_search *search,
              struct code **out, struct error *err)
{
    struct code *code = xcalloc(1, sizeof *code);
    *code = (struct code){ .profile = p, .binary.fd = -1 };
    int rc = read_code(code, name, search, err);
    if (rc < 0)
        code_free(code);
    else
        *out = code;
    return rc;
}

void code_free(struct code *code)
{
    if (!code)
        return;
    vector_free(&code->symbols);
    vector_free(&code->instructions);
    vector_free(&code->transfers);
    dwfl_end(code->session);
    binary_close(&code->binary);
    free(code);
}
