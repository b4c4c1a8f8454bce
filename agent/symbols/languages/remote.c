#include "agent/symbols/languages/remote.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "common/hash.h"
#include "common/memory.h"

/* A system call costs as much as copying a few kilobytes, and the fields of an object lie together.
 */
enum { BLOCK_BYTES = 512, BLOCKS = 128, MEMOS = 4096, MAX_WITNESS = 256 };

struct block {
    uint64_t start, generation;
    bool readable;
    char bytes[BLOCK_BYTES];
};

struct memo {
    struct memo_key key;
    uint64_t witness, witness_size, digest;
    uint64_t generation; /* in which the witness was last seen */
    char answer[REMOTE_MAX_MEMO];
};

struct remote {
    pid_t tid;
    bool may_recall;
    uint64_t generation;
    struct block blocks[BLOCKS];
    struct memo memos[MEMOS];
};

struct remote *remote_new(void)
{
    return xcalloc(1, sizeof(struct remote));
}

void remote_free(struct remote *r)
{
    free(r);
}

void remote_begin(struct remote *r, pid_t tid, bool may_recall)
{
    r->tid = tid;
    r->may_recall = may_recall;
    r->generation++;
}

static bool fetch(const struct remote *r, uint64_t address, void *out, size_t size)
{
    struct iovec here = { out, size }, there = { (void *)address, size };
    return process_vm_readv(r->tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static size_t slot_of(uint64_t number, size_t slots)
{
    return (number * UINT64_C(0x9e3779b97f4a7c15) >> 32) % slots;
}

static const struct block *block_at(struct remote *r, uint64_t start)
{
    struct block *b = &r->blocks[slot_of(start, BLOCKS)];
    if (b->start != start || b->generation != r->generation) {
        b->start = start;
        b->generation = r->generation;
        b->readable = start && fetch(r, start, b->bytes, sizeof b->bytes);
    }
    return b;
}

static bool read_blocks(struct remote *r, uint64_t address, char *out, size_t size)
{
    for (size_t piece; size; address += piece, out += piece, size -= piece) {
        size_t offset = address % BLOCK_BYTES;
        const struct block *b = block_at(r, address - offset);
        if (!b->readable)
            return false;
        piece = MIN(size, BLOCK_BYTES - offset);
        memcpy(out, b->bytes + offset, piece);
    }
    return true;
}

bool remote_read(struct remote *r, uint64_t address, void *out, size_t size)
{
    bool read =
        size > BLOCK_BYTES ? fetch(r, address, out, size) : read_blocks(r, address, out, size);
    if (!read)
        memset(out, 0, size);
    return read;
}

uint64_t remote_number(struct remote *r, uint64_t address, size_t size)
{
    uint64_t number = 0;
    remote_read(r, address, &number, MIN(size, sizeof number));
    return number;
}

static void append_utf8(struct buffer *out, uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        code = 0xfffd;
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = { more ? 0xff80 >> more | code >> 6 * more : code };
    for (int i = 1; i <= more; i++)
        bytes[i] = 0x80 | (code >> 6 * (more - i) & 0x3f);
    buffer_append(out, bytes, code ? more + 1 : 0);
}

void remote_characters(struct remote *r, uint64_t address, uint64_t count, size_t width,
                       struct buffer *out)
{
    count = MIN(count, REMOTE_MAX_TEXT);
    for (uint64_t i = 0; i < count && out->size < REMOTE_MAX_TEXT; i++) {
        uint32_t code = remote_number(r, address + i * width, width);
        if (width == 2 && code >> 10 == 0xd800 >> 10 && i + 1 < count)
            code = 0x10000 + ((code & 0x3ff) << 10) +
                   (remote_number(r, address + ++i * width, width) & 0x3ff);
        append_utf8(out, code);
    }
}

void remote_text(struct remote *r, uint64_t address, char *text, size_t size)
{
    size_t length = 0;
    for (size_t piece; length < size - 1; length += piece) {
        piece = MIN(size - 1 - length, BLOCK_BYTES - (address + length) % BLOCK_BYTES);
        remote_read(r, address + length, text + length, piece);
        if (memchr(text + length, '\0', piece))
            return;
    }
    text[length] = '\0';
}

static uint64_t digest_of(struct remote *r, const struct memo *m)
{
    char bytes[MAX_WITNESS];
    remote_read(r, m->witness, bytes, m->witness_size);
    return hash_text(bytes, m->witness_size);
}

static struct memo *memo_of(struct remote *r, struct memo_key key)
{
    return &r->memos[slot_of(key.address * 8 + key.question, MEMOS)];
}

void remote_remember(struct remote *r, struct memo_key key, uint64_t witness, size_t witness_size,
                     const void *answer, size_t size)
{
    if (!r->may_recall)
        return;
    struct memo *m = memo_of(r, key);
    *m = (struct memo){ key, witness, MIN(witness_size, MAX_WITNESS), .generation = r->generation };
    m->digest = digest_of(r, m);
    memcpy(m->answer, answer, size);
}

bool remote_recall(struct remote *r, struct memo_key key, void *answer, size_t size)
{
    struct memo *m = memo_of(r, key);
    if (!r->may_recall || !m->generation || m->key.address != key.address ||
        m->key.question != key.question ||
        (m->generation != r->generation && digest_of(r, m) != m->digest))
        return false;
    m->generation = r->generation;
    memcpy(answer, m->answer, size);
    return true;
}
