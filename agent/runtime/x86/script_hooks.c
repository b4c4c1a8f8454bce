/* The interpreter's current frame goes in r9. */
#include "agent/runtime/x86/script_hooks.h"

#include "agent/runtime/count/scripts.h"
#include "agent/runtime/x86/search.h"
#include "agent/runtime/x86/transfers.h"

static const struct script_hooks *fields(void)
{
    return &process.header->scripts;
}

static struct mem in_frame(int steps, int32_t field)
{
    return at(TOP, steps * (int32_t)process.layout.frame_size + field);
}

/* Compares the page in which the word at base + last ends with the readable one that is at the
 * script_page_place() of base + first. */
static void emit_compare_page(struct stream *a, enum reg base, uint32_t first, uint32_t last)
{
    x86_lea32(a, RCX, at(base, (int32_t)first));
    x86_shr(a, DWORD, RCX, __builtin_ctz(PAGE_BYTES));
    x86_multiply32(a, RCX, RCX, (int32_t)(SCRIPT_MULTIPLIER >> 32));
    x86_shr(a, DWORD, RCX, 32 - SCRIPT_PAGE_BITS);
    x86_lea(a, RAX, at(base, (int32_t)(last + sizeof(uint64_t) - 1)));
    x86_alu_value(a, ALU_OR, QWORD, RAX, PAGE_BYTES - 1);
    x86_alu_load(a, ALU_CMP, QWORD, RAX,
                 in_gs(indexed(REG_NONE, RCX, sizeof(uint64_t), AREA(script_pages))));
}

/* Makes sure that some words of an object can be read. As a rule they lie in one page. */
static void emit_check_words(struct stream *a, enum reg base, const uint32_t *words, unsigned count,
                             uint64_t other)
{
    struct stream *cold = emitter.cold;
    uint32_t first = UINT32_MAX, last = 0;
    uint64_t each = cold->cache_pc;
    for (const uint32_t *word = words; word < words + count; word++) {
        first = *word < first ? *word : first;
        last = *word > last ? *word : last;
        emit_compare_page(cold, base, *word, *word);
        x86_jump(cold, CC_NE, other);
    }
    emit_compare_page(a, base, first, last);
    x86_jump(a, CC_NE, each);
    x86_jump(cold, CC_ALWAYS, a->cache_pc);
}

static void emit_follow(struct stream *a, uint32_t field, uint64_t other)
{
    emit_check_words(a, R9, &field, 1, other);
    x86_load(a, R9, at(R9, (int32_t)field));
}

static void emit_find_current(struct stream *a, uint64_t other)
{
    x86_move_value(a, RAX, (uint64_t)&process.mapping_changes);
    x86_load_narrow(a, DWORD, RAX, at(RAX, 0));
    x86_alu_load(a, ALU_CMP, DWORD, RAX, gs(AREA(scripts.mapping_changes)));
    x86_jump(a, CC_NE, other);
    x86_alu_load(a, ALU_CMP, QWORD, RSP, gs(AREA(scripts.innermost.sp)));
    x86_jump(a, CC_A, other);
    x86_load(a, R9, gs(AREA(scripts.innermost.state)));
    if (fields()->cframe)
        emit_follow(a, fields()->cframe, other);
    emit_follow(a, fields()->current_frame, other);
}

/* Leaves the frame's node in r8. */
static void emit_check_script(struct stream *a, int steps, uint64_t other)
{
    x86_load_narrow(a, DWORD, R8, in_frame(steps, FRAME(node)));
    x86_test32(a, gs_at(R8, NODE(flags)), NODE_SCRIPT);
    x86_jump(a, CC_E, other);
}

/* From the code object in r8, into r9. */
static void emit_identity(struct stream *a, uint64_t other)
{
    const uint32_t *marks = fields()->marks;
    emit_check_words(a, R8, (uint32_t[]){ fields()->stamp, marks[0], marks[1] },
                     marks[0] ? 1 + SCRIPT_MARKS : 1, other);
    x86_move_value(a, RCX, SCRIPT_MULTIPLIER);
    x86_load(a, R9, gs(AREA(scripts.salt)));
    x86_alu(a, ALU_ADD, QWORD, R9, R8);
    x86_multiply(a, R9, RCX);
    x86_load_narrow(a, DWORD, RAX, at(R8, (int32_t)fields()->stamp));
    x86_alu(a, ALU_ADD, QWORD, R9, RAX);
    for (int i = 0; i < SCRIPT_MARKS && marks[i]; i++) {
        x86_multiply(a, R9, RCX);
        x86_alu_load(a, ALU_ADD, QWORD, R9, at(R8, (int32_t)marks[i]));
    }
}

static void emit_script_call(struct stream *a, uint64_t other)
{
    const struct script_hooks *f = fields();
    x86_alu_load(a, ALU_CMP, QWORD, TOP, gs(AREA(frame_limit)));
    x86_jump(a, CC_AE, other);
    emit_check_words(a, R9, (uint32_t[]){ f->owner, f->previous, f->code }, 3, other);
    x86_alu_memory(a, ALU_CMP, BYTE, at(R9, (int32_t)f->owner), SCRIPT_OWNER_SHIM);
    x86_jump(a, CC_AE, other);
    x86_load(a, RAX, at(R9, (int32_t)f->previous));
    x86_alu_load(a, ALU_CMP, QWORD, RAX, in_frame(0, FRAME(sp)));
    x86_jump(a, CC_NE, other);

    x86_store(a, in_frame(1, FRAME(sp)), R9);
    x86_load(a, R8, at(R9, (int32_t)f->code));
    x86_alu_value(a, ALU_AND, QWORD, R8, ~SCRIPT_CODE_TAGS);
    emit_identity(a, other);
    emit_load_slots(a);
    x86_lea32(a, RCX, at(R8, SCRIPT_OWNER_AFTER_SLOTS));
    x86_resolve(a, emit_search(a), other);
    x86_test32(a, gs_at(R8, NODE(flags)), NODE_ATTENDED);
    x86_jump(a, CC_NE, other);
    emit_open_frame(a);
}

static void emit_script_return(struct stream *a, uint64_t other)
{
    emit_check_script(a, -1, other);
    x86_load_narrow(a, DWORD, R8, in_frame(0, FRAME(node)));
    x86_test32(a, gs_at(R8, NODE(flags)), NODE_ATTENDED);
    x86_jump(a, CC_NE, other);
    x86_store32_value(a, in_frame(0, FRAME(node)), 0);
    emit_pop_frame(a);
}

static void emit_go_on(struct stream *a, uint32_t door)
{
    emit_end_search(a);
    x86_move_value(a, R8, door);
    x86_jump_memory(a, gs_at(R8, 0));
}

void emit_script_hook(uint32_t door)
{
    struct stream *a = emitter.out, *cold = emitter.cold;
    uint64_t other = cold->cache_pc, gives_up = x86_jump_ahead(cold, CC_ALWAYS);
    emit_park_flags(a, R8);
    emit_begin_search(a);
    emit_find_current(a, other);
    emit_check_script(a, 0, other);
    x86_alu_load(a, ALU_CMP, QWORD, R9, in_frame(0, FRAME(sp)));
    uint64_t same = x86_jump_ahead(a, CC_E);
    x86_alu_load(a, ALU_CMP, QWORD, R9, in_frame(-1, FRAME(sp)));
    uint64_t calls = x86_jump_ahead(a, CC_NE);
    emit_script_return(a, other);
    x86_resolve(a, same, a->cache_pc);
    emit_go_on(a, door);

    x86_resolve(a, calls, a->cache_pc);
    emit_script_call(a, other);
    emit_go_on(a, door);

    x86_resolve(cold, gives_up, a->cache_pc);
    emit_end_search(a);
}
