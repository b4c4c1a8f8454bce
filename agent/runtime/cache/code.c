#include "agent/runtime/cache/code.h"

#include "agent/runtime/sys/kernel.h"

KEPT struct code code;

/* More than the largest unit takes. */
enum { RESERVE_BYTES = 3 << 20 };

static uint64_t code_end(void)
{
    return process.code + process.layout.areas - process.layout.code;
}

void code_open(void)
{
    int64_t write_offset = (int64_t)((uint64_t)in_arena(process.layout.code) - process.code);
    for (int name = 0; name < STREAMS; name++)
        code.streams[name] =
            (struct stream){ process.code, write_offset, process.code, code_end() };
}

void code_keep_routines(void)
{
    uint64_t start = (code.streams[STREAM_HOT].cache_pc + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
    uint64_t share = (code_end() - start) / STREAMS & -(uint64_t)PAGE_BYTES;
    for (struct stream *s = code.streams; s < code.streams + STREAMS; s++, start += share)
        *s = (struct stream){ start, s->write_offset, start, start + share };
    code.serial++;
}

void code_empty(void)
{
    for (struct stream *s = code.streams; s < code.streams + STREAMS; s++) {
        pages_empty((void *)(s->start + s->write_offset), s->end - s->start);
        s->cache_pc = s->start;
    }
}

bool code_is_low(void)
{
    bool low = false;
    for (const struct stream *s = code.streams; s < code.streams + STREAMS; s++)
        low |= s->end - s->cache_pc < RESERVE_BYTES;
    return low;
}

uint64_t code_bytes(void)
{
    uint64_t bytes = 0;
    for (const struct stream *s = code.streams; s < code.streams + STREAMS; s++)
        bytes += s->cache_pc - s->start;
    return bytes;
}
