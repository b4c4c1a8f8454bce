#include "agent/runtime/x86/decode.h"

#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/key_probes.h"
#include "agent/runtime/x86/shape.h"

enum { LOOK_AHEAD = 200, LOOK_AHEAD_BRANCHES = 8, BREAKPOINT_VECTOR = 3 };

static const uint8_t client_request[19] = {
    0x48, 0xc1, 0xc7, 0x03, 0x48, 0xc1, 0xc7, 0x0d, 0x48, 0xc1,
    0xc7, 0x3d, 0x48, 0xc1, 0xc7, 0x33, 0x48, 0x87, 0xdb,
};

static int64_t value_of(const struct insn *insn, struct field field)
{
    uint64_t word;
    unsigned unused = 64 - 8 * field.size;
    __builtin_memcpy(&word, insn->bytes + field.at, sizeof word);
    return field.size ? (int64_t)(word << unused) >> unused : 0;
}

static void fill_in(struct insn *insn, const struct shape *shape)
{
    uint64_t next_pc = insn->app_pc + shape->length;
    insn->shape = shape;
    insn->length = shape->length;
    insn->kind = shape->kind;
    insn->flags_written = shape->flags_written;
    insn->phantom = false;
    insn->displacement = (int32_t)value_of(insn, shape->displacement);
    insn->immediate = (int32_t)value_of(insn, shape->immediate);
    insn->target = next_pc + (shape->rip_relative ? insn->displacement : insn->immediate);
    if (shape->kind == INSN_CALL && insn->immediate == 0)
        insn->kind = INSN_PUSH_PC;
    if (shape->meaning == MEANS_VECTOR && insn->immediate != BREAKPOINT_VECTOR)
        insn->kind = INSN_UNSUPPORTED;
    if (shape->tells && /* an obstacle until it has been come to */
        pins_news(&process.config.pins, &process.header->pins, shape->tells, insn->app_pc))
        insn->kind = INSN_UNSUPPORTED;
    if (shape->meaning != MEANS_SHIFT)
        return;
    if (insn->immediate % (shape->is_64_bit ? 64 : 32) ==
        0) /* a count of zero leaves the flags as they were */
        insn->flags_written = 0;
    if (memcmp(insn->bytes, client_request, sizeof client_request) == 0) {
        insn->kind = INSN_CLIENT_REQUEST;
        insn->length = sizeof client_request;
        insn->flags_written = 0;
    }
}

/* From a copy, since another thread may be rewriting the original. Code beyond the end of its file
 * is left to the kernel, which raises SIGBUS. */
void decode(uint64_t app_pc, struct insn *insn)
{
    uint64_t available = regions_readable_bytes(app_pc, sizeof insn->bytes);
    if (available == sizeof insn->bytes) {
        __builtin_memcpy(insn->bytes, (const void *)app_pc, sizeof insn->bytes);
    } else {
        memset(insn->bytes, 0, sizeof insn->bytes);
        memcpy(insn->bytes, (const void *)app_pc, available);
    }
    insn->app_pc = app_pc;
    fill_in(insn, shape_of(insn->bytes, available));
    if (insn->length > available || insn->kind == INSN_TRUNCATED)
        insn->kind = regions_find(app_pc + available) ? INSN_UNSUPPORTED : INSN_TRUNCATED;
    else if (process.config.measure.on && available)
        key_probes_adjust(regions_find(app_pc), insn);
}

enum leave_reason insn_obstacle(const struct insn *insn)
{
    return insn->shape->reason ?: LEAVE_INSTRUCTION;
}

void insn_model(const struct insn *insn, struct model_insn *model)
{
    const struct shape *shape = insn->shape;
    int64_t displacement = value_of(insn, shape->displacement);
    *model = insn->kind == INSN_CLIENT_REQUEST ? (struct model_insn){ 0 } : shape->model->insn;
    for (unsigned i = 0; i < model->access_count; i++)
        if (shape->model->scales[i])
            model->accesses[i].displacement +=
                displacement * shape->model->scales[i] + (shape->rip_relative ? insn->app_pc : 0);
}

bool decode_reads_flags(const struct function *function, uint64_t app_pc)
{
    struct way {
        uint64_t app_pc;
        unsigned unwritten;
    } ways[LOOK_AHEAD_BRANCHES] = { { app_pc, ARITHMETIC_FLAGS } }, *way = ways;
    for (int steps = 0; steps < LOOK_AHEAD; steps++) {
        struct insn insn;
        decode(way->app_pc, &insn);
        if (insn.kind < INSN_UNSUPPORTED && insn.shape->flags_read & way->unwritten)
            return true;
        way->unwritten &= insn.kind == INSN_REPEAT_COMPARE ? 0 : ~insn.shape->flags_written;
        way->app_pc = insn.kind == INSN_JUMP ? insn.target : way->app_pc + insn.length;
        bool goes_on =
            insn.kind <= INSN_JUMP || insn.kind == INSN_SYSCALL || insn.kind == INSN_KEY_PROBE;
        if (!goes_on || !way->unwritten || !function_holds(function, way->app_pc)) {
            if (way-- == ways)
                break;
        } else if ((insn.kind == INSN_BRANCH || insn.kind == INSN_LOOP) &&
                   insn.target > insn.app_pc && way + 1 < ways + LOOK_AHEAD_BRANCHES) {
            way[1] = (struct way){ insn.target, way->unwritten };
            way++;
        }
    }
    return false;
}

bool decode_at(struct thread_area *area, uint64_t app_pc, struct insn *insn)
{
    if (!regions_lock_at(area, app_pc))
        return false;
    decode(app_pc, insn);
    process_unlock();
    return true;
}

unsigned decode_dynamic(struct thread_area *area, uint64_t app_pc, const void *xsave,
                        struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES])
{
    struct model_cpu cpu = { .fs_base = area->fs_base, .xsave = xsave };
    struct insn insn;
    memcpy(cpu.general, area->live->general, sizeof cpu.general);
    process_lock(area);
    decode(app_pc, &insn);
    unsigned count = insn.kind == INSN_PLAIN ? shape_touches(insn.bytes, app_pc, &cpu, touches) : 0;
    process_unlock();
    return count;
}
