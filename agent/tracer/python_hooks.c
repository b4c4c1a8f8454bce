/* python_hooks.c - finds the stores by decoding the interpreter, and all that it jumps to. Since
 * 3.13 they are those at one displacement from any register. Before, they go to a local variable,
 * whose address the interpreter puts into the thread's state as it starts. */
#include "agent/tracer/python_hooks.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/runtimes.h"

enum {
    MAX_PIECES = 1024,
    MAX_PIECE_BYTES = 1 << 20,
    SMALLEST_INTERPRETER = 16 << 10, /* a smaller one has a function for each opcode */
    GENERAL_REGISTERS = 16,
};

struct location {
    ZydisRegister base; /* or none */
    int64_t displacement;
};

struct search {
    struct runtime *runtime;
    const struct object *object;
    uint64_t bias;
    struct cpython_frames frames;
    VECTOR(const struct extent *) pieces;
    struct location cframe;                    /* before 3.13 */
    struct location loaded[GENERAL_REGISTERS]; /* the address that lea last put into each */
    bool stored;                               /* since the last transfer of control */
    VECTOR(uint64_t) found;
};

static void add_piece(struct search *s, const struct extent *piece)
{
    if (!piece || piece->kind == EXTENT_PLT || piece->size > MAX_PIECE_BYTES)
        return;
    for (size_t i = 0; i < s->pieces.count; i++)
        if (s->pieces.items[i] == piece)
            return;
    vector_push(&s->pieces, piece);
}

static struct location *loaded_into(struct search *s, const ZydisDecodedOperand *operand)
{
    bool general = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   operand->reg.value >= ZYDIS_REGISTER_RAX &&
                   operand->reg.value <= ZYDIS_REGISTER_R15;
    return general ? &s->loaded[operand->reg.value - ZYDIS_REGISTER_RAX] : NULL;
}

static bool stores_to(const ZydisDecodedOperand *target, struct location field)
{
    return target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->size >= 64 &&
           target->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
           target->mem.index == ZYDIS_REGISTER_NONE &&
           (field.base ? target->mem.base == field.base : target->mem.base != ZYDIS_REGISTER_RSP) &&
           (uint64_t)(field.displacement - target->mem.disp.value) < target->size / 8u;
}

static void look_for_cframe(struct search *s, const ZydisDecodedInstruction *insn,
                            const ZydisDecodedOperand *operands)
{
    struct location *into = loaded_into(s, &operands[0]), *from = loaded_into(s, &operands[1]);
    if (into && insn->mnemonic == ZYDIS_MNEMONIC_LEA)
        *into = (struct location){ operands[1].mem.base, operands[1].mem.disp.value };
    else if (into && operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        *into = (struct location){ 0 };
    else if (from && stores_to(&operands[0], (struct location){ 0, s->frames.cframe }) &&
             (from->base == ZYDIS_REGISTER_RSP || from->base == ZYDIS_REGISTER_RBP))
        s->cframe = *from;
}

static bool may_change_frame(const struct search *s, const ZydisDecodedOperand *target)
{
    return stores_to(target, (struct location){ s->cframe.base,
                                                s->cframe.displacement + s->frames.current_frame });
}

static void examine(struct search *s, const ZydisDecodedInstruction *insn,
                    const ZydisDecodedOperand *operands, uint64_t next)
{
    bool jumps = insn->meta.category == ZYDIS_CATEGORY_COND_BR ||
                 insn->meta.category == ZYDIS_CATEGORY_UNCOND_BR;
    if (jumps && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        add_piece(s, object_find_extent(s->object, next + operands[0].imm.value.u));
    bool transfers = jumps || insn->meta.category == ZYDIS_CATEGORY_CALL ||
                     insn->meta.category == ZYDIS_CATEGORY_RET;
    /* Before 3.13, the interpreter gives the thread its caller's C frame back as it returns. */
    if ((transfers && s->stored) || (s->frames.cframe && insn->meta.category == ZYDIS_CATEGORY_RET))
        vector_push(&s->found, next - insn->length + s->bias);
    s->stored =
        !transfers && (s->stored || (insn->operand_count_visible && may_change_frame(s, operands)));
}

static bool decode(struct search *s, const struct extent *piece, bool only_for_cframe)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint8_t *code = xrealloc(NULL, piece->size, 1);
    bool sound = remote_read(s->runtime->remote, piece->start + s->bias, code, piece->size);
    for (uint32_t at = 0; sound && at < piece->size && !(only_for_cframe && s->cframe.base);) {
        sound = ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code + at, piece->size - at, &insn, operands));
        at += insn.length;
        if (sound && only_for_cframe)
            look_for_cframe(s, &insn, operands);
        else if (sound)
            examine(s, &insn, operands, piece->start + at);
    }
    free(code);
    return sound;
}

static bool add_handlers(struct search *s, struct symbols *symbols)
{
    static const char prefix[] = "_TAIL_CALL_";
    size_t before = s->pieces.count;
    for (size_t i = 0; i < s->object->extent_count; i++)
        if (strncmp(symbols_name(symbols, s->object, i) ?: "", prefix, strlen(prefix)) == 0)
            add_piece(s, &s->object->extents[i]);
    return s->pieces.count > before;
}

static bool find_stores(struct search *s)
{
    if (s->frames.cframe && (!decode(s, s->pieces.items[0], true) || !s->cframe.base))
        return false;
    for (size_t i = 0; i < s->pieces.count; i++)
        if (i == MAX_PIECES || !decode(s, s->pieces.items[i], false))
            return false;
    return s->found.count && s->found.count <= PYTHON_MAX_HOOKS;
}

static struct runtime *enter_python(struct symbols *s, pid_t tid)
{
    return runtimes_find(runtimes_enter(s, tid, FRESH_EXACT), &cpython_kind);
}

const struct object *symbols_python_object(struct symbols *s, pid_t tid)
{
    uint64_t bias;
    const struct runtime *rt = enter_python(s, tid);
    const struct object *object = rt ? runtime_object(rt, &bias) : NULL;
    runtimes_leave(s);
    return object;
}

bool symbols_python_hooks(struct symbols *symbols, pid_t tid, struct python_hooks *out)
{
    struct search s = { .runtime = enter_python(symbols, tid) };
    if (s.runtime) {
        s.object = runtime_object(s.runtime, &s.bias);
        s.frames = cpython_frames(s.runtime);
        *out = (struct python_hooks){ s.frames, .entry = s.runtime->find(
                                                    s.runtime, "_PyEval_EvalFrameDefault") };
        out->object = s.object;
        out->bias = s.bias;
        add_piece(&s, object_find_extent(s.object, out->entry - s.bias));
    }
    runtimes_leave(symbols); /* names are fetched under a lock that comes first */
    if (!s.pieces.count)
        return false;
    bool whole = s.pieces.items[0]->size >= SMALLEST_INTERPRETER || add_handlers(&s, symbols);
    s.runtime = enter_python(symbols, tid);
    bool found = whole && s.runtime && find_stores(&s);
    runtimes_leave(symbols);
    if (found) {
        out->count = s.found.count;
        addresses_sort(s.found.items, s.found.count, sizeof *s.found.items);
        memcpy(out->addresses, s.found.items, s.found.count * sizeof *s.found.items);
    }
    vector_free(&s.pieces);
    vector_free(&s.found);
    return found;
}

uint64_t symbols_python_thread(struct symbols *s, pid_t tid, uint32_t forked_by)
{
    struct runtime *rt = enter_python(s, tid);
    uint64_t state = rt ? cpython_thread_state(rt, tid) : 0;
    if (rt && !state && forked_by)
        state = cpython_state_with_id(rt, forked_by);
    runtimes_leave(s);
    return state;
}

size_t symbols_python_frames(struct symbols *s, pid_t tid, uint64_t state, struct heap_frame *out)
{
    struct runtime *rt = enter_python(s, tid);
    size_t count = rt ? cpython_list_frames(rt, state, out) : 0;
    runtimes_leave(s);
    return count;
}

bool symbols_python_code(struct symbols *s, pid_t tid, uint64_t code, struct place *out)
{
    struct runtime *rt = enter_python(s, tid);
    uint32_t function = rt ? cpython_function(rt, code) : 0;
    runtimes_leave(s);
    if (function)
        *out = symbols_function_place(s, function, 0);
    return function;
}
