#include "agent/runtime/x86/key_probes.h"

#include "agent/runtime/x86/shape.h"

static const uint64_t raised = 1;

/* mov, movzx, movsx, cmp or test: none writes to its operand, or keeps its address. */
static bool only_reads(const struct insn *insn)
{
    const uint8_t *modrm = &insn->bytes[insn->shape->modrm_at];
    unsigned extension = *modrm >> 3 & 7;
    if (insn->shape->modrm_at > 1 && modrm[-2] == 0x0f)
        return modrm[-1] == 0xb7 || modrm[-1] == 0xbf;
    if (insn->shape->modrm_at > 2)
        return false;
    return modrm[-1] == 0x8b || modrm[-1] == 0x39 || modrm[-1] == 0x3b || modrm[-1] == 0x85 ||
           (modrm[-1] == 0x83 && extension == 7) || (modrm[-1] == 0xf7 && extension == 0);
}

void key_probes_adjust(const struct region *region, struct insn *insn)
{
    const struct measure_board *board = in_arena(process.layout.call_board);
    if (insn->kind != INSN_PLAIN || (insn->bytes[0] != PROBE_NOP && !insn->shape->rip_relative))
        return;
    for (const struct key_site *site = board->key_sites;
         site < board->key_sites + board->key_site_count; site++) {
        if (!site->is_probe || site->place >> PLACE_OBJECT_SHIFT != region->object)
            continue;
        if (insn->bytes[0] == PROBE_NOP && site->place == region_place(region, insn->app_pc))
            insn->kind = INSN_KEY_PROBE;
        else if (insn->shape->rip_relative && site->semaphore &&
                 insn->target == region->bias + site->semaphore && only_reads(insn))
            insn->target = (uint64_t)&raised;
    }
}
