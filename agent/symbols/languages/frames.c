/* frames.c - what the runtimes share for reading machine frames. */
#include <string.h>

#include "agent/symbols/languages/runtime.h"

uint64_t frame_word(struct runtime *rt, const struct machine_frame *frame, uint64_t address)
{
    const struct walk *s = frame->walk;
    uint64_t word;
    if (s->size < sizeof word || address - s->start > s->size - sizeof word)
        return s->moved_on ? 0 : remote_word(rt->remote, address);
    memcpy(&word, (const char *)s->bytes + (address - s->start), sizeof word);
    return word;
}

bool frame_return(struct runtime *rt, struct machine_frame *frame, uint64_t slot)
{
    frame->pc = frame_word(rt, frame, slot);
    frame->sp = slot + sizeof frame->pc;
    frame->exact_pc = false;
    return true;
}

bool follows_call(struct runtime *rt, uint64_t address)
{
    uint8_t code[7];
    remote_read(rt->remote, address - sizeof code, code, sizeof code);
    for (size_t at = 0; at + 1 < sizeof code; at++)
        if (code[at] == 0xff && (code[at + 1] & 0x38) == 0x10)
            return true;
    return code[2] == 0xe8;
}

void meaning_add_outer(struct frame_meaning *m, uint32_t function)
{
    m->count += m->count < MAX_INLINED;
    memmove(m->functions + 1, m->functions, (m->count - 1) * sizeof function);
    m->functions[0] = function;
}
