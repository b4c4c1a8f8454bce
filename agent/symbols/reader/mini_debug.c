/* mini_debug.c - MiniDebugInfo: an ELF file with the functions that .dynsym lacks, compressed with
 * xz into the section .gnu_debugdata. */
#include "agent/symbols/reader/binary.h"

#include <lzma.h>

enum { CHUNK_BYTES = 1 << 18, MAX_BYTES = 1 << 30 };

static bool expand(const Elf_Data *data, struct buffer *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret state = lzma_stream_decoder(&stream, MAX_BYTES, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    while (state == LZMA_OK && out->size < MAX_BYTES) {
        stream.next_out = (uint8_t *)buffer_reserve(out, CHUNK_BYTES);
        stream.avail_out = CHUNK_BYTES;
        state = lzma_code(&stream, LZMA_FINISH);
        buffer_commit(out, CHUNK_BYTES - stream.avail_out);
    }
    lzma_end(&stream);
    return state == LZMA_STREAM_END;
}

Elf *binary_mini_elf(struct binary *b)
{
    if (b->mini_tried)
        return b->mini;
    b->mini_tried = true;
    const Elf_Data *data = elf_section_data(binary_elf(b, FILE_MAIN), ".gnu_debugdata");
    struct buffer plain = { 0 };
    if (data && expand(data, &plain))
        b->mini = elf_memory(plain.data, plain.size);
    if (!b->mini)
        buffer_free(&plain);
    return b->mini;
}
