/* Translating one block: choosing its instructions, copying them, and ending it. */
#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

enum {
    MAX_INSNS = 48,
    MAX_BRANCHES = 6,
    MAX_BRANCHES_SIMULATED = 4, /* each edge repeats the simulation of all that came before it */
    SLACK = 4,                  /* for a string instruction's steps, or a PLT stub */
    FOLLOW_BYTES = 1 << 20,
    FLAGS_WITH_TRAPS = 0x40100, /* alignment check and trap */
};

/* The block being made. It is finished with before the next in a chain is begun. */
static struct draft {
    struct block *block;
    struct insn insns[MAX_INSNS + SLACK];
    uint64_t charged[MAX_INSNS + SLACK]; /* the address that each one's cost goes to */
    unsigned count;
    uint64_t end_pc;     /* where it goes on if its last instruction does not end it */
    uint64_t return_pc;  /* of a call */
    unsigned call_index; /* a fault in a PLT stub that was run in place restarts the call */
    bool loads_sp;
    struct point points[3 * (MAX_INSNS + SLACK)];
    struct point now; /* the state at the instruction being emitted */
    unsigned always_spilled;
} draft;

static void append(const struct insn *insn, uint64_t charged)
{
    draft.insns[draft.count] = *insn;
    draft.charged[draft.count++] = charged;
    draft.loads_sp |= insn->loads_sp;
}

/* A stub that can be run in place is [endbr64] jmp [rip + slot]. Returns how many instructions. */
static unsigned decode_stub(const struct region *region, uint64_t app_pc, struct insn stub[2])
{
    if (region->unstable || region->withdrawn || !region_holds(region, app_pc) ||
        process.header->debugging)
        return 0;
    if (!extent_is_skipped(region_extent(region, app_pc)))
        return 0;
    decode(region, app_pc, &stub[0]);
    unsigned last = memcmp(stub[0].bytes, "\xf3\x0f\x1e\xfa", 4) == 0;
    if (last)
        decode(region, app_pc + stub[0].length, &stub[1]);
    stub[0].kind = last ? INSN_SKIPPED : stub[0].kind;
    return stub[last].kind == INSN_JUMP_INDIRECT && stub[last].rip_relative ? last + 1 : 0;
}

static bool append_stub(const struct region *region, uint64_t app_pc, uint64_t charged)
{
    struct insn stub[2];
    unsigned count = decode_stub(region, app_pc, stub);
    for (unsigned i = 0; i < count; i++)
        append(&stub[i], charged);
    return count > 0;
}

/* Test the count; take one step; go round again. */
static void append_string_loop(const struct insn *insn)
{
    struct insn part = *insn;
    part.kind = INSN_STRING_TEST;
    part.target = insn->app_pc + insn->length;
    append(&part, insn->app_pc);
    part.kind = INSN_STRING_STEP;
    part.phantom = true;
    append(&part, insn->app_pc);
    part.kind = insn->kind == INSN_REPEAT_COMPARE ? INSN_BRANCH : INSN_JUMP;
    part.target = insn->app_pc;
    append(&part, insn->app_pc);
}

static bool may_follow(const struct block *block, const struct insn *jump)
{
    return !block->checked && !block->step && !process.config.collect_jumps &&
           jump->target > jump->app_pc && jump->target - block->app_pc < FOLLOW_BYTES &&
           region_holds(block->region, jump->target) &&
           !is_call_target(block->region, jump->target) &&
           !blocks_find(jump->target, block->variant, false);
}

/* Appends one instruction, and moves end_pc on. Returns whether the block may go on. */
static bool take(const struct block *block, const struct insn *insn)
{
    draft.end_pc = insn->app_pc + insn->length;
    if (insn->kind == INSN_REPEAT_COMPARE ||
        (insn->kind == INSN_REPEAT && (simulate_is_on() || insn->address32))) {
        append_string_loop(insn);
        return false;
    }
    append(insn, insn->app_pc);
    struct insn *taken = &draft.insns[draft.count - 1];
    switch (insn->kind) {
    case INSN_JUMP:
        if (!may_follow(block, insn))
            return false;
        taken->kind = INSN_SKIPPED;
        draft.end_pc = insn->target;
        return true;
    case INSN_CALL:
    case INSN_CALL_INDIRECT:
        draft.return_pc = draft.end_pc;
        draft.call_index = draft.count - 1;
        if (insn->kind == INSN_CALL && append_stub(block->region, insn->target, insn->app_pc))
            taken->kind = INSN_SKIPPED;
        return false;
    case INSN_BRANCH:
    case INSN_LOOP:
        return insn->target > insn->app_pc && !blocks_find(draft.end_pc, block->variant, false);
    default:
        return insn->kind < INSN_JUMP;
    }
}

static void choose_insns(const struct block *block)
{
    const struct region *region = block->region;
    bool simulated = simulate_is_on();
    unsigned branches = simulated ? MAX_BRANCHES_SIMULATED : MAX_BRANCHES;
    unsigned most = block->step ? 1 : simulated ? MAX_SIMULATED_INSNS : MAX_INSNS;
    while (draft.count < most && branches > 0 && region_holds(region, draft.end_pc)) {
        struct insn insn;
        decode(region, draft.end_pc, &insn);
        bool stops = insn.kind >= INSN_UNSUPPORTED ||
                     (!block->step && debug_has_breakpoint(insn.app_pc, false));
        bool alone = !stops && simulate_is_dynamic(&insn);
        if (stops || (draft.count > 0 && (alone || insn.app_pc + insn.length > region->end)))
            return;
        if (!take(block, &insn) || alone)
            return;
        branches -= insn.kind == INSN_BRANCH || insn.kind == INSN_LOOP;
    }
}

static void record_insns(struct block *block)
{
    struct arena_traits traits[MAX_INSNS + SLACK];
    const struct arena_extent *extent = region_extent(block->region, draft.charged[0]);
    for (unsigned i = 0; i < draft.count; i++)
        traits[i] = (struct arena_traits){ .phantom = draft.insns[i].phantom,
                                           .stub = extent_is_skipped(extent) };
    block->first_insn = process.header->insn_count;
    block->insn_count = draft.count;
    simulate_plan(block, draft.insns, traits);
    for (unsigned i = 0; i < draft.count; i++)
        record_insn(region_place(block->region, draft.charged[i]), traits[i]);
}

void translate_mark(unsigned spilled)
{
    struct block *block = draft.block;
    struct point *point = &draft.points[block->point_count++];
    *point = draft.now;
    point->offset = code.hot.cache_pc - block->cache_pc;
    point->spilled = spilled | draft.always_spilled;
}

static void stand_at(unsigned index, uint64_t app_pc)
{
    draft.now.completed = index;
    draft.now.app_offset = (int32_t)(app_pc - draft.block->app_pc);
}

static void swap(bool to_program)
{
    if (draft.now.swapped != to_program)
        emit_swap(to_program);
    draft.now.swapped = to_program;
}

/* A way out of the block at instruction `index`, which has then run. */
static struct exit exit_after(unsigned index, enum exit_kind kind, enum route route,
                              uint64_t target)
{
    return (struct exit){ .block = draft.block,
                          .target = target,
                          .kind = kind,
                          .route = route,
                          .from = (int32_t)(draft.insns[index].app_pc - draft.block->app_pc),
                          .completed = index + 1,
                          .swapped = draft.now.swapped };
}

static void leave_by(const struct exit *exit)
{
    x86_jump(&code.hot, CC_ALWAYS, emit_exit(exit, NULL));
}

/* Compares the original with what was translated, four bytes at a time. */
static void emit_check(struct block *block)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    uint8_t bytes[sizeof draft.insns[0].bytes * (MAX_INSNS + SLACK)];
    uint32_t size = 0;
    for (const struct insn *insn = draft.insns; insn < draft.insns + draft.count; insn++) {
        size = insn->app_pc - block->app_pc + insn->length;
        memcpy(bytes + size - insn->length, insn->bytes, insn->length);
    }
    block->checked->size = size;

    uint64_t changed = cold->cache_pc;
    x86_flags_from_ax(cold);
    emit_unspill(cold, RAX);
    emit_unspill(cold, RCX);
    emit_exit(&(struct exit){ .kind = EXIT_CHANGED, .block = block, .target = block->app_pc },
              NULL);

    emit_spill(a, RAX);
    emit_spill(a, RCX);
    x86_flags_to_ax(a);
    x86_move_value(a, RCX, block->app_pc);
    enum width width = size < DWORD ? BYTE : DWORD;
    for (uint32_t next = 0; next < size; next += width) {
        uint32_t offset = next + width > size ? size - width : next;
        int32_t value = 0;
        memcpy(&value, bytes + offset, width);
        if (next == 0 || (block->app_pc + offset + width - 1) % PAGE_BYTES < width)
            translate_mark(1 << RAX | 1 << RCX);
        x86_alu_memory(a, ALU_CMP, width, at(RCX, (int32_t)offset), value);
        x86_jump(a, CC_NE, changed);
    }
    x86_flags_from_ax(a);
    emit_unspill(a, RAX);
    emit_unspill(a, RCX);
}

/* Copies an instruction with another ModRM byte, an optional SIB byte, and a displacement. */
static void copy_readdressed(const struct insn *insn, uint8_t mode, int sib, int32_t displacement)
{
    struct x86 *a = &code.hot;
    unsigned rest = insn->modrm_at + 1 + sizeof displacement;
    x86_bytes(a, insn->bytes, insn->modrm_at);
    x86_byte(a, (insn->bytes[insn->modrm_at] & 0x38) | mode);
    if (sib >= 0)
        x86_byte(a, sib);
    x86_bytes(a, &displacement, sizeof displacement);
    x86_bytes(a, insn->bytes + rest, insn->length - rest);
}

static void copy(const struct insn *insn)
{
    enum { FROM_RIP = 0x05, WITH_SIB = 0x04, ABSOLUTE = 0x25, FROM_REGISTER = 0x80 };
    struct x86 *a = &code.hot;
    int64_t distance = (int64_t)(insn->target - (a->cache_pc + insn->length));
    bool absolute = insn->takes_absolute && fits_int32((int64_t)insn->target);
    if (insn->lea_to != REG_NONE && !fits_int32(distance)) {
        x86_move_value(a, insn->lea_to, insn->target);
    } else if (insn->rip_relative && !fits_int32(distance) && !absolute) {
        emit_spill(a, insn->scratch);
        x86_move_value(a, insn->scratch, insn->target);
        translate_mark(1 << insn->scratch);
        copy_readdressed(insn, FROM_REGISTER | (insn->scratch & 7), -1, 0);
        emit_unspill(a, insn->scratch);
    } else {
        translate_mark(0);
        if (!insn->rip_relative)
            x86_bytes(a, insn->bytes, insn->length);
        else if (fits_int32(distance))
            copy_readdressed(insn, FROM_RIP, -1, (int32_t)distance);
        else
            copy_readdressed(insn, WITH_SIB, ABSOLUTE, (int32_t)insn->target);
    }
}

/* The instruction counts once with its block, and once more for each pass. */
static void emit_repeat(unsigned index)
{
    struct x86 *a = &code.hot;
    if (draft.block->variant == VARIANT_COUNT) {
        struct mem passes = gs(edge_counter(record_edge(draft.block->first_insn + index, 1, 0, 0)));
        swap(false);
        x86_lea(a, R11, indexed(R11, RCX, 1, 0));
        emit_spill(a, R10);
        x86_load(a, R10, passes);
        x86_lea(a, R10, indexed(R10, RCX, 1, 0));
        x86_store(a, passes, R10);
        emit_unspill(a, R10);
    }
    draft.now.repeats = true;
    copy(&draft.insns[index]);
    draft.now.repeats = false;
}

static void emit_string_step(const struct insn *insn)
{
    struct x86 *a = &code.hot;
    translate_mark(0);
    for (unsigned i = 0; i < insn->length; i++)
        if (insn->bytes[i] != 0xf2 && insn->bytes[i] != 0xf3)
            x86_byte(a, insn->bytes[i]);
    (insn->address32 ? x86_lea32 : x86_lea)(a, RCX, at(RCX, -1));
}

/* These branches exist only in a short form. */
static void emit_short_branch(const struct insn *insn, uint8_t opcode, const struct exit *exit)
{
    struct x86 *a = &code.hot;
    if (insn->address32)
        x86_byte(a, 0x67);
    uint64_t taken = x86_skip(a, opcode), not_taken = x86_skip(a, SHORT_JMP);
    x86_land(a, taken);
    emit_linkable(exit, CC_ALWAYS);
    x86_land(a, not_taken);
}

static void emit_pop_flags(unsigned index)
{
    struct x86 *a = &code.hot;
    swap(false);
    translate_mark(0);
    x86_test32(a, at(RSP, 0), FLAGS_WITH_TRAPS);
    struct exit exit = exit_after(index, EXIT_UNSUPPORTED, ROUTE_FALL, draft.insns[index].app_pc);
    exit.completed = index;
    exit.detail = LEAVE_TRAP_FLAG;
    x86_jump(a, CC_NE, emit_exit(&exit, NULL));
    copy(&draft.insns[index]);
}

static void emit_insn(unsigned index)
{
    const struct insn *insn = &draft.insns[index];
    struct exit taken = exit_after(index, EXIT_EDGE, ROUTE_BRANCH, insn->target);
    switch (insn->kind) {
    case INSN_SKIPPED:
        break;
    case INSN_REPEAT:
        emit_repeat(index);
        break;
    case INSN_STRING_TEST:
        taken.route = ROUTE_REPEAT;
        emit_short_branch(insn, SHORT_JRCXZ, &taken);
        break;
    case INSN_STRING_STEP:
        emit_string_step(insn);
        break;
    case INSN_PUSH_PC:
        emit_push_address(insn->target);
        break;
    case INSN_POP_FLAGS:
        emit_pop_flags(index);
        break;
    case INSN_BRANCH:
        emit_linkable(&taken, insn->condition);
        break;
    case INSN_LOOP:
        emit_short_branch(insn, 0xe0 | insn->condition, &taken);
        break;
    default:
        copy(insn);
    }
}

/* Puts the target of an indirect branch in rcx, which is spilled; and simulates the block. */
static void load_target(const struct insn *insn, const struct exit *exit)
{
    struct x86 *a = &code.hot;
    struct mem operand = insn->operand;
    emit_spill(a, RCX);
    if (insn->rip_relative) {
        x86_move_value(a, RCX, insn->target);
        operand.base = RCX;
        operand.displacement = 0;
    }
    translate_mark(1 << RCX);
    if (insn->in_memory)
        x86_load(a, RCX, operand);
    else if (operand.base != RCX)
        x86_move(a, RCX, operand.base);
    swap(false);
    if (simulate_is_on() && exit->block->variant != VARIANT_STANDBY) {
        x86_store(a, gs(AREA(target)), RCX);
        emit_unspill(a, RCX);
        simulate_emit(exit, 0, ARITHMETIC_FLAGS);
        x86_load(a, RCX, gs(AREA(target)));
    }
    draft.always_spilled = 1 << RCX;
}

static void count_insns(const struct exit *exit)
{
    if (exit->block->variant == VARIANT_COUNT)
        x86_lea(&code.hot, R11,
                at(R11, (int32_t)block_cost(exit->block, 0, exit->completed, EVENT_IR)));
}

static void leave_for_target(struct exit *exit, enum exit_kind kind)
{
    exit->kind = kind;
    x86_store(&code.hot, gs(AREA(target)), RCX);
    emit_unspill(&code.hot, RCX);
    leave_by(exit);
}

/* Adds one to a counter by way of a spilled register. */
static void count_edge(const struct exit *exit, uint32_t edge, enum reg scratch)
{
    count_insns(exit);
    if (exit->block->variant != VARIANT_COUNT)
        return;
    x86_load(&code.hot, scratch, gs(edge_counter(edge)));
    x86_lea(&code.hot, scratch, at(scratch, 1));
    x86_store(&code.hot, gs(edge_counter(edge)), scratch);
}

static void emit_indirect_jump(struct exit *exit)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    const struct arena_extent *own =
        region_extent(block->region, draft.charged[exit->completed - 1]);
    bool from_stub = extent_is_skipped(own) || (own && own->kind == CODE_RESOLVER);
    uint32_t edge = exit_edge(exit, 0);
    if (process.config.collect_jumps && block->variant == VARIANT_COUNT && !from_stub &&
        !draft.loads_sp) {
        count_insns(exit);
        x86_store32_value(a, gs(AREA(site)), edge);
        leave_for_target(exit, EXIT_LISTED_JUMP);
        return;
    }
    emit_spill(a, RAX);
    count_edge(exit, edge, RAX);
    x86_store32_value(a, gs(AREA(site)), edge);
    if (from_stub || draft.loads_sp) {
        emit_unspill(a, RAX);
        leave_for_target(exit, from_stub ? EXIT_SIBLING : EXIT_SWITCH);
    } else {
        lookup_emit_site(LOOKUP_JUMP, block->variant, false);
    }
}

static void emit_return(const struct insn *insn, struct exit *exit)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    uint32_t edge = exit_edge(exit, 0);
    simulate_emit(exit, 0, ARITHMETIC_FLAGS);
    emit_spill(a, RCX);
    emit_spill(a, RDX);
    translate_mark(0);
    x86_pop(a, RCX);
    if (insn->popped || block->step) {
        count_edge(exit, edge, RDX);
        emit_unspill(a, RDX);
        exit->detail = insn->popped;
        leave_for_target(exit, EXIT_SLOW_RETURN);
        return;
    }
    count_insns(exit);
    emit_popped_return(block->variant == VARIANT_COUNT ? edge : 0);
}

static void emit_runtime_call(struct exit *exit, enum exit_kind kind)
{
    emit_count(exit, exit_edge(exit, 0), ARITHMETIC_FLAGS);
    exit->kind = kind;
    if (kind == EXIT_SYSCALL && process.layout.column_of[EVENT_SYS_COUNT] >= 0) {
        uint32_t insn = exit->block->first_insn + exit->completed - 1;
        exit->detail = record_meter(insn, EVENT_SYS_COUNT);
        record_meter(insn, EVENT_SYS_TIME);
        record_meter(insn, EVENT_SYS_CPU_TIME);
    }
    leave_by(exit);
}

/* Emits the last instruction, or what follows it. Returns true with the edge still to be made. */
static bool emit_ending(const struct insn *insn, struct exit *exit, int budget)
{
    struct x86 *a = &code.hot;
    unsigned index = draft.count - 1;
    bool indirect = insn->kind == INSN_CALL_INDIRECT || insn->kind == INSN_JUMP_INDIRECT;
    if (indirect && draft.return_pc)
        stand_at(draft.call_index, draft.insns[draft.call_index].app_pc);
    if (indirect)
        load_target(insn, exit);
    if (insn->kind > INSN_ABORT)
        swap(false);

    if (draft.return_pc && indirect) {
        emit_indirect_call(exit, draft.return_pc, budget);
    } else if (insn->kind == INSN_CALL) {
        exit->target = insn->target;
        simulate_emit(exit, 0, decode_live_flags(exit->block->region, insn->target));
        emit_direct_call(exit, draft.return_pc, budget);
    } else if (indirect) {
        emit_indirect_jump(exit);
    } else if (insn->kind == INSN_RETURN) {
        emit_return(insn, exit);
    } else if (insn->kind == INSN_SYSCALL) {
        emit_runtime_call(exit, EXIT_SYSCALL);
    } else if (insn->kind == INSN_CLIENT_REQUEST) {
        x86_bytes(a, insn->bytes, CLIENT_PREAMBLE_BYTES); /* for what it does to the flags */
        emit_runtime_call(exit, EXIT_CLIENT_REQUEST);
    } else if (insn->kind == INSN_TRAP) {
        copy(insn);
        stand_at(index + 1, draft.end_pc);
        translate_mark(0);
        x86_nop(a, 1);
    } else {
        return true;
    }
    return false;
}

/* A block that ends in a jump or a branch, or just stops. A backward branch is taken to be a
 * loop's, and turned round so that going on is the cheap way. */
static void choose_last_edge(const struct insn *insn, struct exit *exit)
{
    unsigned index = draft.count - 1;
    enum route taken = insn->phantom               ? ROUTE_REPEAT
                       : insn->kind == INSN_BRANCH ? ROUTE_BRANCH
                                                   : ROUTE_JUMP;
    if (insn->kind == INSN_BRANCH && insn->target <= insn->app_pc) {
        emit_linkable(exit, insn->condition ^ 1);
    } else if (insn->kind == INSN_ABORT) {
        x86_move_value(&code.hot, RAX, 0);
    } else if (insn->kind != INSN_JUMP) {
        emit_insn(index);
        exit->swapped = draft.now.swapped;
        return;
    }
    exit->route = taken;
    exit->target = insn->target;
}

static void emit_body(int budget)
{
    for (unsigned i = 0; i < draft.count; i++) {
        const struct insn *insn = &draft.insns[i];
        stand_at(i, insn->app_pc);
        if (insn->uses_r11)
            swap(true);
        simulate_emit_saves(insn, i);
        if (i + 1 < draft.count)
            emit_insn(i);
    }

    const struct insn *last = &draft.insns[draft.count - 1];
    struct exit exit = exit_after(draft.count - 1, EXIT_EDGE, ROUTE_FALL, draft.end_pc);
    if (!emit_ending(last, &exit, budget))
        return;
    choose_last_edge(last, &exit);
    /* Where a forward branch or a jump may never be reached, its target need not be ready. */
    if (exit.route == ROUTE_FALL && (last->kind == INSN_BRANCH || last->kind == INSN_LOOP) &&
        budget < CHAIN_BUDGET - 1)
        emit_linkable(&exit, CC_ALWAYS);
    else
        emit_edge(&exit, budget);
}

/* No instruction can be taken: the first has a breakpoint, or cannot be translated. */
static void emit_stop(struct block *block)
{
    struct insn *insn = &draft.insns[0];
    decode(block->region, block->app_pc, insn);
    if (block->checked) {
        draft.count = 1;
        emit_check(block);
    }
    bool unsupported = insn->kind >= INSN_UNSUPPORTED;
    leave_by(&(struct exit){ .kind = unsupported ? EXIT_UNSUPPORTED : EXIT_BREAKPOINT,
                             .block = block,
                             .target = block->app_pc,
                             .detail = insn->reason });
}

/* Keeps the fault points of the block being made, if there is one. */
static void finish(void)
{
    struct block *block = draft.block;
    if (block && block->point_count)
        block->points = memcpy(heap_alloc(block->point_count * sizeof *block->points), draft.points,
                               block->point_count * sizeof *block->points);
    draft.block = NULL;
}

void translate_open(void)
{
    draft.block = NULL;
}

static struct block *begin(struct region *region, uint64_t app_pc, enum variant variant, bool step)
{
    finish();
    struct block *block = heap_alloc(sizeof *block);
    *block = (struct block){ .app_pc = app_pc, .region = region, .variant = variant, .step = step };
    if (region->unstable) {
        block->checked = heap_alloc(sizeof *block->checked);
        x86_nop(&code.hot, -code.hot.cache_pc % sizeof(uint64_t));
    }
    block->cache_pc = code.hot.cache_pc;
    block->points = draft.points;
    draft.block = block;
    draft.count = draft.always_spilled = 0;
    draft.end_pc = app_pc;
    draft.return_pc = 0;
    draft.loads_sp = false;
    draft.now = (struct point){ 0 };
    return block;
}

struct block *translate(struct region *region, uint64_t app_pc, enum variant variant, bool step,
                        int budget)
{
    struct block *block = begin(region, app_pc, variant, step);
    choose_insns(block);
    blocks_add(block, true);
    if (draft.count == 0) {
        emit_stop(block);
    } else {
        record_insns(block);
        if (block->checked)
            emit_check(block);
        simulate_emit_dynamic(block);
        emit_body(budget);
    }
    finish();
    if (block->checked)
        x86_patch(&code.cold, block->checked->forwarder, block->cache_pc);
    return block;
}

bool translate_takes_stub(const struct region *region, uint64_t app_pc)
{
    struct insn stub[2];
    return decode_stub(region, app_pc, stub) > 0 && !space_is_low();
}

uint64_t translate_stub_slot(const struct region *region, uint64_t app_pc, unsigned *count)
{
    struct insn stub[2];
    *count = decode_stub(region, app_pc, stub);
    return *count ? stub[*count - 1].target : 0;
}

void translate_stub(struct region *region, uint64_t app_pc, enum variant variant, uint64_t from)
{
    struct block *block = begin(region, app_pc, variant, false);
    append_stub(region, app_pc, from);
    blocks_add(block, false);
    record_insns(block);
    emit_body(0);
    finish();
}
