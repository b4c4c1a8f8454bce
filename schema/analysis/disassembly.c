/* disassembly.c - decodes the instructions that ran, and the short gaps between them. Decoding
 * starts afresh at each address that ran, so one that Capstone gets wrong spoils no other. */
#include "schema/analysis/disassembly.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/buffer.h"
#include "schema/analysis/binary.h"
#include "schema/analysis/kept_code.h"

enum { LONGEST_INSTRUCTION = 15, LONGEST_GAP = 96, EVEX_PREFIX = 0x62 };

struct decoder {
    struct binary binary;
    struct buffer kept; /* if not empty, it stands in for the binary */
    csh capstone;
    cs_insn *scratch;
};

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
static struct instruction decode(const struct decoder *c, uint64_t address, uint64_t limit)
{
    struct instruction result = { .address = address, .row = TABLE_NONE };
    size_t size = 0;
    const uint8_t *bytes = c->kept.size ? kept_code_at(&c->kept, address, &size)
                                        : binary_code(&c->binary, address, &size);
    size = MIN(MIN(size, LONGEST_INSTRUCTION), limit - address);
    const cs_insn *insn = c->scratch;
    if (!bytes) {
        result.text = xstrdup("(not in the binary)");
    } else if (*bytes == EVEX_PREFIX ||
               !cs_disasm_iter(c->capstone, &bytes, &(size_t){ size }, &address, c->scratch)) {
        decode_with_zydis(&result, bytes, size);
    } else {
        const cs_x86 *x86 = &insn->detail->x86;
        result.size = insn->size;
        result.text = xasprintf("%s%s%s", insn->mnemonic, *insn->op_str ? " " : "", insn->op_str);
        result.is_call = cs_insn_group(c->capstone, insn, CS_GRP_CALL);
        if ((result.is_call || cs_insn_group(c->capstone, insn, CS_GRP_JUMP)) &&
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

static void decode_all(struct disassembly *d, const struct decoder *c, const struct listing *l)
{
    for (uint32_t row = 0, next; row < l->self.count; row = next) {
        uint64_t address = address_of(l, row);
        for (next = row + 1; next < l->self.count && address_of(l, next) == address;)
            next++;
        if (!address)
            continue;
        uint64_t limit = address_of(l, next);
        struct instruction one = decode(c, address, limit);
        one.row = row;
        vector_push(&d->instructions, one);
        for (address += one.size; one.size && address < limit && limit - address <= LONGEST_GAP;
             address += one.size) {
            one = decode(c, address, limit);
            vector_push(&d->instructions, one);
        }
    }
}

static int start_decoder(struct decoder *c, struct error *err)
{
    cs_err failure = cs_open(CS_ARCH_X86, CS_MODE_64, &c->capstone);
    if (failure)
        return error_set(err, ENOTSUP, "cannot start Capstone: %s", cs_strerror(failure));
    cs_option(c->capstone, CS_OPT_DETAIL, CS_OPT_ON);
    c->scratch = cs_malloc(c->capstone);
    return c->scratch ? 0 : error_set(err, ENOMEM, "out of memory");
}

static void close_decoder(struct decoder *c)
{
    if (c->scratch)
        cs_free(c->scratch, 1);
    if (c->capstone)
        cs_close(&c->capstone);
    binary_close(&c->binary);
    buffer_free(&c->kept);
}

static int open_code(struct decoder *c, const struct profile *p, uint32_t object,
                     const struct source_search *search, struct error *err)
{
    int rc = binary_open(&c->binary, p, object, search, err);
    if ((rc == 0 && !c->binary.changed) || !search || !search->cache_folder)
        return rc;
    struct cache *cache = cache_open(search->cache_folder, CACHE_DEFAULT_BYTES);
    bool kept = kept_code_get(cache, &p->objects.items[object], &c->kept);
    cache_close(cache);
    return kept ? 0 : rc;
}

int disassembly_new(const struct profile *p, uint32_t function, const struct listing *listing,
                    const struct source_search *search, struct disassembly **out, struct error *err)
{
    if (!listing->self.count || !address_of(listing, listing->self.count - 1))
        return error_set(err, ENODATA,
                         "the profile has no instruction addresses for this function; Callgrind "
                         "records them with --dump-instr=yes");
    struct decoder c = { 0 };
    int rc = open_code(&c, p, p->functions.items[function].object, search, err);
    if (rc == 0)
        rc = start_decoder(&c, err);
    if (rc == 0) {
        *out = xcalloc(1, sizeof **out);
        (*out)->changed = c.binary.changed && !c.kept.size;
        decode_all(*out, &c, listing);
    }
    close_decoder(&c);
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
