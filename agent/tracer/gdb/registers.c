/* registers.c - gdb's default layout: the general registers, x87, SSE, orig_rax and two bases. */
#include "agent/tracer/gdb/registers.h"

#include <string.h>

#include "agent/tracer/gdb/packet.h"
#include "common/memory.h"

enum { X87_REGISTERS = 8, TAG_EMPTY = 3, LARGEST_REGISTER = 16 };

/* `count` registers of `size` bytes, whose first `stored` bytes lie `stride` apart from `offset`.
 */
struct register_run {
    size_t offset;
    uint8_t size, stored, count, stride;
};

#define AT(member) offsetof(struct gdb_registers, member)
#define GENERAL(name, size)                \
    {                                      \
        AT(general.name), size, size, 1, 0 \
    }
#define CONTROL(offset, stored) \
    {                           \
        offset, 4, stored, 1, 0 \
    }

// clang-format off
static const struct register_run layout[] = {
    GENERAL(rax, 8), GENERAL(rbx, 8), GENERAL(rcx, 8), GENERAL(rdx, 8),
    GENERAL(rsi, 8), GENERAL(rdi, 8), GENERAL(rbp, 8), GENERAL(rsp, 8),
    GENERAL(r8, 8),  GENERAL(r9, 8),  GENERAL(r10, 8), GENERAL(r11, 8),
    GENERAL(r12, 8), GENERAL(r13, 8), GENERAL(r14, 8), GENERAL(r15, 8),
    GENERAL(rip, 8), GENERAL(eflags, 4),
    GENERAL(cs, 4), GENERAL(ss, 4), GENERAL(ds, 4), GENERAL(es, 4), GENERAL(fs, 4), GENERAL(gs, 4),
    { AT(fp.st_space), 10, 10, X87_REGISTERS, 16 },
    CONTROL(AT(fp.cwd), 2), CONTROL(AT(fp.swd), 2), CONTROL(AT(fp.ftw), 2),
    CONTROL(AT(fp.rip) + 4, 4), CONTROL(AT(fp.rip), 4),
    CONTROL(AT(fp.rdp) + 4, 4), CONTROL(AT(fp.rdp), 4), CONTROL(AT(fp.fop), 2),
    { AT(fp.xmm_space), 16, 16, 16, 16 },
    CONTROL(AT(fp.mxcsr), 4),
    GENERAL(orig_rax, 8), GENERAL(fs_base, 8), GENERAL(gs_base, 8),
};
// clang-format on

/* fxsave has one bit for each x87 register that is in use; gdb has the two bits of fnsave. */
static uint16_t widen_tags(uint16_t used)
{
    uint16_t tags = 0;
    for (int i = 0; i < X87_REGISTERS; i++)
        tags |= (used >> i & 1 ? 0 : TAG_EMPTY) << 2 * i;
    return tags;
}

static uint16_t narrow_tags(uint16_t tags)
{
    uint16_t used = 0;
    for (int i = 0; i < X87_REGISTERS; i++)
        used |= ((tags >> 2 * i & TAG_EMPTY) != TAG_EMPTY) << i;
    return used;
}

void gdb_registers_print(const struct gdb_registers *registers, struct buffer *out)
{
    struct gdb_registers shown = *registers;
    shown.fp.ftw = widen_tags(shown.fp.ftw);
    for (const struct register_run *run = layout; run < layout + COUNT_OF(layout); run++)
        for (size_t i = 0; i < run->count; i++) {
            uint8_t value[LARGEST_REGISTER] = { 0 };
            memcpy(value, (char *)&shown + run->offset + i * run->stride, run->stored);
            packet_add_hex(out, value, run->size);
        }
}

bool gdb_registers_set(struct gdb_registers *registers, size_t number, const struct buffer *value)
{
    const struct register_run *run = layout;
    for (; run < layout + COUNT_OF(layout) && number >= run->count; run++)
        number -= run->count;
    if (run == layout + COUNT_OF(layout) || value->size != run->size)
        return false;
    memcpy((char *)registers + run->offset + number * run->stride, value->data, run->stored);
    if (run->offset == AT(fp.ftw))
        registers->fp.ftw = narrow_tags(registers->fp.ftw);
    return true;
}
