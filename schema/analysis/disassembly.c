/* disassembly.c - decodes the instructions that ran, and the short gaps between them. Decoding
 * starts afresh at each address that ran, so one that Capstone gets wrong spoils no other. */
#include "schema/analysis/disassembly.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/buffer.h"

enum { LONGEST_INSTRUCTION = 15, LONGEST_GAP = 96, EVEX_PREFIX = 0x62 };

struct binary {
    char *path;
    int fd;
    Elf *elf;
    csh capstone;
    cs_insn *scratch;
};

/* The bytes at a linked address, and how many follow it. NULL if no code segment holds it. */
static const uint8_t *bytes_at(const struct binary *b, uint64_t address, size_t *available)
{
    size_t size = 0;
    const uint8_t *image = (const uint8_t *)elf_rawfile(b->elf, &size);
    GElf_Phdr segment;
    for (int i = 0; image && gelf_getphdr(b->elf, i, &segment); i++) {
        uint64_t inside = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || inside >= segment.p_filesz ||
            segment.p_offset >= size || inside >= size - segment.p_offset)
            continue;
        *available = MIN(segment.p_filesz, size - segment.p_offset) - inside;
        return image + segment.p_offset + inside;
    }
    return NULL;
}

static char *spell_bytes(const uint8_t *bytes, size_t size)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < size; i++)
        buffer_printf(&text, "%s0x%02x", i ? ", " : ".byte ", bytes[i]);
    return text.data;
}

/* Capstone 4 lacks much of AVX-512, which glibc's string routines use, and misspells the rest. */
static void decode_with_zydis(struct instruction *result, const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char text[256];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, true);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
    bool known = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &insn, operands)) &&
                 ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
                     &formatter, &insn, operands, insn.operand_count_visible, text, sizeof text,
                     ZYDIS_RUNTIME_ADDRESS_NONE, NULL));
    result->size = known ? insn.length : size;
    result->text = known ? xstrdup(text) : spell_bytes(bytes, size);
}

/* Decodes one instruction, which ends at or before `limit`. */
static struct instruction decode(const struct binary *b, uint64_t address, uint64_t limit)
{
    struct instruction result = { .address = address, .row = TABLE_NONE };
    size_t size = 0;
    const uint8_t *bytes = bytes_at(b, address, &size);
    size = MIN(MIN(size, LONGEST_INSTRUCTION), limit - address);
    const cs_insn *insn = b->scratch;
    if (!bytes) {
        result.text = xstrdup("(not in the binary)");
    } else if (*bytes == EVEX_PREFIX ||
               !cs_disasm_iter(b->capstone, &bytes, &(size_t){ size }, &address, b->scratch)) {
        decode_with_zydis(&result, bytes, size);
    } else {
        const cs_x86 *x86 = &insn->detail->x86;
        result.size = insn->size;
        result.text = xasprintf("%s%s%s", insn->mnemonic, *insn->op_str ? " " : "", insn->op_str);
        result.is_call = cs_insn_group(b->capstone, insn, CS_GRP_CALL);
        if ((result.is_call || cs_insn_group(b->capstone, insn, CS_GRP_JUMP)) &&
            x86->op_count == 1 && x86->operands[0].type == X86_OP_IMM)
            result.target = x86->operands[0].imm;
    }
    return result;
}

static uint64_t address_of(const struct listing *l, uint32_t row)
{
    return row < l->self.count
               ? ((const struct profile_position *)table_key(&l->self, row))->address
               : UINT64_MAX;
}

static void decode_all(struct disassembly *d, const struct binary *b, const struct listing *l)
{
    for (uint32_t row = 0, next; row < l->self.count; row = next) {
        uint64_t address = address_of(l, row);
        for (next = row + 1; next < l->self.count && address_of(l, next) == address;)
            next++;
        if (!address)
            continue;
        uint64_t limit = address_of(l, next);
        struct instruction one = decode(b, address, limit);
        one.row = row;
        vector_push(&d->instructions, one);
        for (address += one.size; one.size && address < limit && limit - address <= LONGEST_GAP;
             address += one.size) {
            one = decode(b, address, limit);
            vector_push(&d->instructions, one);
        }
    }
}

/* Without a build id the agent records a checksum, and an imported profile has only its date. */
static int check_identity(const struct binary *b, const struct profile *p,
                          const struct profile_object *object, bool *changed, struct error *err)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(b->elf, &id);
    struct stat status;
    if (size <= 0 && *object->build_id) {
        size_t length = 0;
        const char *image = elf_rawfile(b->elf, &length);
        *changed = crc32_z(0, (const Bytef *)image, length) != strtoul(object->build_id, NULL, 16);
        return 0;
    }
    if (!*object->build_id) {
        *changed =
            p->meta.end_ns && fstat(b->fd, &status) == 0 &&
            status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec > p->meta.end_ns;
        return 0;
    }
    struct buffer found = { 0 };
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&found, "%02x", ((const uint8_t *)id)[i]);
    int rc =
        strcasecmp(found.data, object->build_id) == 0
            ? 0
            : error_set(err, ESTALE,
                        "the binary %s has changed since the profile was made (build id %.12s, "
                        "was %.12s); name the old one with --substitute OLD=NEW",
                        b->path, found.data, object->build_id);
    buffer_free(&found);
    return rc;
}

/* Whether every user can read the file. */
static bool is_public(const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real) || stat(real, &status) < 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(real, '/')) > real;) {
        *slash = '\0';
        if (stat(real, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static int open_binary(struct binary *b, const char *recorded, const struct source_search *search,
                       bool foreign, struct error *err)
{
    b->path = source_locate(recorded, search);
    if (!b->path)
        return error_set(err, ENOENT, "cannot find the binary %s; name its folder with --include",
                         recorded);
    if (foreign && !is_public(b->path) && !source_is_offered(b->path, search))
        return error_set(err, EACCES,
                         "the binary %s is private, and the profile is imported or another user's; "
                         "allow its folder with -I DIR",
                         b->path);
    b->fd = open(b->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (b->fd < 0)
        return error_set(err, errno ?: EIO, "cannot read the binary %s: %m", b->path);
    elf_version(EV_CURRENT);
    b->elf = elf_begin(b->fd, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    if (!b->elf || !gelf_getehdr(b->elf, &header) || header.e_machine != EM_X86_64)
        return error_set(err, ENOEXEC, "%s is not an x86-64 ELF file", b->path);
    cs_err failure = cs_open(CS_ARCH_X86, CS_MODE_64, &b->capstone);
    if (failure)
        return error_set(err, ENOTSUP, "cannot start Capstone: %s", cs_strerror(failure));
    cs_option(b->capstone, CS_OPT_DETAIL, CS_OPT_ON);
    b->scratch = cs_malloc(b->capstone);
    return b->scratch ? 0 : error_set(err, ENOMEM, "out of memory");
}

static void close_binary(struct binary *b)
{
    if (b->scratch)
        cs_free(b->scratch, 1);
    if (b->capstone)
        cs_close(&b->capstone);
    elf_end(b->elf);
    if (b->fd >= 0)
        close(b->fd);
    free(b->path);
}

int disassembly_new(const struct profile *p, uint32_t function, const struct listing *listing,
                    const struct source_search *search, struct disassembly **out, struct error *err)
{
    if (!listing->self.count || !address_of(listing, listing->self.count - 1))
        return error_set(err, ENODATA,
                         "the profile has no instruction addresses for this function; Callgrind "
                         "records them with --dump-instr=yes");
    const struct profile_object *object = &p->objects.items[p->functions.items[function].object];
    struct binary b = { .fd = -1 };
    bool changed = false;
    int rc = open_binary(&b, object->path, search, (p->meta.flags & PROFILE_FOREIGN) != 0, err);
    if (rc == 0)
        rc = check_identity(&b, p, object, &changed, err);
    if (rc == 0) {
        *out = xcalloc(1, sizeof **out);
        (*out)->changed = changed;
        decode_all(*out, &b, listing);
    }
    close_binary(&b);
    return rc;
}

void disassembly_free(struct disassembly *d)
{
    if (!d)
        return;
    for (size_t i = 0; i < d->instructions.count; i++)
        free(d->instructions.items[i].text);
    vector_free(&d->instructions);
    free(d);
}
