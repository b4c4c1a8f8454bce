#include "agent/symbols/languages/jitdump.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/table.h"

enum { MAGIC = 0x4a695444, CODE_LOAD = 0, CODE_MOVE = 1, MAX_RECORDS = 1 << 22, MAX_NAME = 1024 };

struct file_header {
    uint32_t magic, version, size;
};

struct record {
    uint32_t kind, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t mapped_at;
    union {
        struct {
            uint64_t start, size, index;
            char name[MAX_NAME]; /* then the code */
        } load;
        struct {
            uint64_t from, start, size, index;
        } move;
    };
};

bool jitdump_is_named(const char *path)
{
    return fnmatch("*/jit-*.dump*", path, 0) == 0; /* it may be "(deleted)" */
}

/* What the record lacks is zeroes. */
static bool read_record(int fd, off_t at, off_t end, struct record *r)
{
    ssize_t got = pread(fd, r, sizeof *r - 1, at);
    if (got < (ssize_t)offsetof(struct record, pid) || r->size < offsetof(struct record, pid) ||
        r->size > end - at)
        return false;
    size_t filled = MIN((size_t)got, r->size);
    memset((char *)r + filled, 0, sizeof *r - filled);
    return true;
}

bool jitdump_read(int fd, off_t *from, jitdump_visit *visit, void *context)
{
    struct file_header header;
    struct stat status;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || header.magic != MAGIC ||
        fstat(fd, &status) < 0)
        return false;
    struct table loads; /* uint64_t index of some code -> off_t of its record */
    table_init(&loads, sizeof(uint64_t), sizeof(off_t));
    struct record r, loaded;
    off_t at = *from ?: header.size;
    for (int left = MAX_RECORDS; left-- && read_record(fd, at, status.st_size, &r); at += r.size) {
        if (r.kind == CODE_LOAD) {
            *(off_t *)table_at(&loads, &r.load.index) = at;
            visit(context, r.load.start, r.load.size, r.load.name);
        }
        if (r.kind == CODE_MOVE) {
            uint32_t row = table_find(&loads, &r.move.index);
            bool named = row != TABLE_NONE && read_record(fd, *(off_t *)table_value(&loads, row),
                                                          status.st_size, &loaded);
            visit(context, r.move.start, r.move.size, named ? loaded.load.name : "");
        }
    }
    *from = at;
    table_free(&loads);
    return true;
}
