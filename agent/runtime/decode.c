#include "agent/runtime/decode.h"

#include <linux/rseq.h>

#include "agent/runtime/shape.h"

enum { LOOK_AHEAD = 16, BREAKPOINT_VECTOR = 3 };

static const uint8_t client_request[19] = {
    0x48, 0xc1, 0xc7, 0x03, 0x48, 0xc1, 0xc7, 0x0d, 0x48, 0xc1,
    0xc7, 0x3d, 0x48, 0xc1, 0xc7, 0x33, 0x48, 0x87, 0xdb,
};

static int64_t value_of(const struct insn *insn, struct field field)
{
    uint64_t word;
    unsigned unused = 64 - 8 * field.size;
    memcpy(&word, insn->bytes + field.at, sizeof word);
    return field.size ? (int64_t)(word << unused) >> unused : 0;
}

static void refuse(struct insn *insn, enum leave_reason reason)
{
    insn->kind = INSN_UNSUPPORTED;
    insn->reason = reason;
}

static void fill_in(struct insn *insn, const struct shape *shape)
{
    int64_t displacement = value_of(insn, shape->displacement);
    int64_t immediate = value_of(insn, shape->immediate);
    insn->operand.displacement = (int32_t)displacement;
    if (insn->rip_relative)
        insn->target = insn->app_pc + insn->length + displacement;
    switch (shape->meaning) {
    case MEANS_DISTANCE:
        insn->target = insn->app_pc + insn->length + immediate;
        if (insn->kind == INSN_CALL && immediate == 0)
            insn->kind = INSN_PUSH_PC;
        break;
    case MEANS_SHIFT: /* a count of zero leaves the flags as they were */
        insn->flags_written = immediate % 32 ? insn->flags_written : 0;
        break;
    case MEANS_POPPED:
        insn->popped = immediate;
        break;
    case MEANS_VECTOR:
        if (immediate != BREAKPOINT_VECTOR)
            refuse(insn, LEAVE_INSTRUCTION);
        break;
    default:
        break;
    }
}

/* From a copy, since another thread may be rewriting the original. */
static const struct shape *read_insn(const struct region *region, uint64_t app_pc,
                                     struct insn *insn)
{
    uint8_t bytes[sizeof insn->bytes] = { 0 };
    uint64_t available = region->end - app_pc;
    if (available >= sizeof bytes || regions_find(region->end))
        memcpy(bytes, (const void *)app_pc, available = sizeof bytes);
    else
        memcpy(bytes, (const void *)app_pc, available);

    const struct shape *shape = shape_of(bytes, available);
    *insn = shape->insn;
    insn->app_pc = app_pc;
    memcpy(insn->bytes, bytes, sizeof bytes);
    fill_in(insn, shape);
    if (shape->meaning == MEANS_SHIFT &&
        memcmp(bytes, client_request, sizeof client_request) == 0) {
        insn->kind = INSN_CLIENT_REQUEST;
        insn->length = sizeof client_request;
        insn->flags_written = 0;
    }
    if (insn->length > available)
        insn->kind = INSN_TRUNCATED;
    return shape;
}

/* A restartable sequence begins by storing the address of its descriptor, which points back at
 * code close by. */
static bool arms_rseq(const struct insn *insn, const struct shape *shape)
{
    uint64_t address = insn->lea_to != REG_NONE ? insn->target : 0;
    uint64_t moved = shape->meaning == MEANS_MOVED ? value_of(insn, shape->immediate) : 0;
    if (moved > insn->app_pc && moved <= INT32_MAX)
        address = moved;
    struct rseq_cs descriptor;
    return address && address % sizeof descriptor == 0 &&
           app_read(&descriptor, address, sizeof descriptor) && descriptor.version == 0 &&
           descriptor.start_ip - insn->app_pc < 256 &&
           descriptor.post_commit_offset - 1 < PAGE_BYTES && descriptor.abort_ip > PAGE_BYTES;
}

void decode(const struct region *region, uint64_t app_pc, struct insn *insn)
{
    const struct shape *shape = read_insn(region, app_pc, insn);
    if (insn->kind == INSN_PLAIN && arms_rseq(insn, shape))
        refuse(insn, LEAVE_RSEQ);
}

bool decode_at(struct thread *t, uint64_t near, uint64_t app_pc, struct insn *insn)
{
    const struct region *region = regions_lock_at(t, near);
    if (!region)
        return false;
    bool held = region_holds(region, app_pc);
    decode_begin(t);
    if (held)
        decode(region, app_pc, insn);
    decode_end(t);
    lock_release(&process.lock);
    return held;
}

unsigned decode_live_flags(const struct region *from, uint64_t app_pc)
{
    unsigned live = 0, unknown = ARITHMETIC_FLAGS;
    if (from->unstable || from->withdrawn || process.header->debugging)
        return unknown;
    for (int steps = 0; unknown && steps < LOOK_AHEAD && region_holds(from, app_pc); steps++) {
        struct insn insn;
        read_insn(from, app_pc, &insn);
        if (insn.kind == INSN_TRUNCATED)
            break;
        live |= insn.flags_read & unknown;
        unknown &= ~(insn.flags_written | live);
        app_pc += insn.length;
        if (insn.kind == INSN_JUMP || insn.kind == INSN_CALL)
            app_pc = insn.target;
        else if (insn.kind != INSN_PLAIN && insn.kind != INSN_REPEAT)
            break;
    }
    return live | unknown;
}
