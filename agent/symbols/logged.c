#include "agent/symbols/logged.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/symbols/languages/jitdump.h"
#include "agent/symbols/perf_map.h"
#include "common/hash.h"

enum {
    PAGE_BYTES = 4096,
    ZONE_BITS = 14,
    MAX_ENTRY_BYTES = 1 << 20,
    MAX_ENTRIES = 1 << 20, /* then the index starts afresh, for new code matters most */
    MAX_STEPS = 4096,
    MARK_BYTES = 128,
    MAX_UNREAD_BYTES = 64 << 20, /* a thread of the target waits while they are read */
};

/* One for each zone of addresses that a function lies in. */
struct entry {
    uint64_t start;
    uint32_t size, older; /* the number of the zone's entry before it, from 1; or 0 */
};

/* How far a log has been read. */
struct cursor {
    off_t at, size;
    uint64_t mark; /* of the bytes just before `at`: they change if the log is begun again */
};

struct logged {
    struct cursor map, jitdump;
    struct table zones; /* an address without its ZONE_BITS -> uint64_t number of its last entry */
    VECTOR(struct entry) entries;
};

static void forget_entries(struct logged *logged)
{
    table_free(&logged->zones);
    vector_free(&logged->entries);
}

void logged_free(struct logged *logged)
{
    if (logged)
        forget_entries(logged);
    free(logged);
}

static void add_entry(void *context, uint64_t start, uint64_t size, const char *name)
{
    struct logged *logged = context;
    (void)name;
    if (!size || size > MAX_ENTRY_BYTES || start + size < start)
        return;
    if (logged->entries.count >= MAX_ENTRIES)
        forget_entries(logged);
    for (uint64_t zone = start >> ZONE_BITS; zone <= (start + size - 1) >> ZONE_BITS; zone++) {
        uint64_t *last = table_at(&logged->zones, &zone);
        vector_push(&logged->entries, (struct entry){ start, (uint32_t)size, (uint32_t)*last });
        *last = logged->entries.count;
    }
}

static uint64_t mark_at(int fd, off_t at)
{
    char bytes[MARK_BYTES];
    off_t size = MIN(at, MARK_BYTES);
    return size && pread(fd, bytes, size, at - size) == size ? hash_text(bytes, size) : 0;
}

/* Whether there is more to read. A log that was begun again, as after an exec, voids all. */
static bool has_news(struct logged *logged, int fd, struct cursor *cursor)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (mark_at(fd, cursor->at) != cursor->mark) {
        forget_entries(logged);
        logged->map = logged->jitdump = (struct cursor){ 0 };
    }
    bool grew = status.st_size != cursor->size;
    cursor->size = status.st_size;
    return grew && status.st_size - cursor->at <= MAX_UNREAD_BYTES;
}

static void catch_up(struct logged *logged, const struct image *image)
{
    struct cursor *cursor = &logged->map;
    FILE *map = perf_map_open(image);
    if (map && has_news(logged, fileno(map), cursor) && fseeko(map, cursor->at, SEEK_SET) == 0) {
        for (struct perf_map_entry entry; perf_map_next(map, &entry) && !feof(map);) {
            add_entry(logged, entry.start, entry.size, entry.name);
            cursor->at = ftello(map);
        }
        cursor->mark = mark_at(fileno(map), cursor->at);
    }
    if (map)
        fclose(map);
    cursor = &logged->jitdump;
    if (has_news(logged, image->jitdump_fd, cursor)) {
        jitdump_read(image->jitdump_fd, &cursor->at, add_entry, logged);
        cursor->mark = mark_at(image->jitdump_fd, cursor->at);
    }
}

/* Those of processes that have ended make room for it. */
static struct logged *logged_new(struct symbols *s)
{
    struct image *image;
    for (uint64_t number = 1; (image = symbols_image(s, number))->object.number; number++)
        if (image->logged && kill(image->pid, 0) < 0 && errno == ESRCH) {
            logged_free(image->logged);
            image->logged = NULL;
        }
    struct logged *logged = xcalloc(1, sizeof *logged);
    table_init(&logged->zones, sizeof(uint64_t), sizeof(uint64_t));
    return logged;
}

bool logged_has_log(const struct object *generated)
{
    const struct image *image = (const struct image *)generated;
    FILE *map = perf_map_open(image);
    if (map)
        fclose(map);
    return map || image->jitdump_fd >= 0;
}

/* The last entry that covers an address. Else the gap that it lies in, if an entry follows in the
 * same page: code that is not logged, such as a prologue, must not take that one for its own. Else
 * nothing. */
static struct entry find_entry(struct logged *logged, uint64_t address)
{
    uint32_t row = table_find(&logged->zones, &(uint64_t){ address >> ZONE_BITS });
    uint64_t number = row == TABLE_NONE ? 0 : *(uint64_t *)table_value(&logged->zones, row);
    uint64_t page = address & -PAGE_BYTES, before = page, after = page + PAGE_BYTES;
    for (int left = MAX_STEPS; number && left-- > 0;) {
        struct entry entry = logged->entries.items[number - 1];
        if (address - entry.start < entry.size)
            return entry;
        if (entry.start > address)
            after = MIN(after, entry.start);
        else
            before = MAX(before, entry.start + entry.size);
        number = entry.older;
    }
    return (struct entry){ before, after - page < PAGE_BYTES ? after - before : 0, 0 };
}

bool logged_find(struct symbols *s, const struct object *generated, uint64_t address,
                 struct generated_function *out)
{
    struct image *image = symbols_image(s, generated->number);
    pthread_mutex_lock(&s->opening);
    image->logged = image->logged ?: logged_new(s);
    catch_up(image->logged, image);
    struct entry found = find_entry(image->logged, address);
    struct entry at_start = find_entry(image->logged, found.start);
    pthread_mutex_unlock(&s->opening);
    *out =
        (struct generated_function){ found.start, found.size, { generated->number, found.start } };
    /* An engine knows a function by its start, so what is left of an overwritten one is none. */
    return found.size && at_start.start == found.start && at_start.size == found.size;
}
