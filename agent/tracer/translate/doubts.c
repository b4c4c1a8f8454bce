#include "agent/tracer/translate/doubts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "common/clock.h"
#include "common/hash.h"

/* What is opened once, to look at several mappings. */
struct inspection {
    const struct host *host;
    int root, pagemap;
};

static struct inspection inspection_begin(const struct host *host)
{
    char root[64], pagemap[64];
    snprintf(root, sizeof root, "/proc/%d/root", host->pid);
    snprintf(pagemap, sizeof pagemap, "/proc/%d/pagemap", host->pid);
    return (struct inspection){ host, open(root, O_PATH | O_CLOEXEC),
                                open(pagemap, O_RDONLY | O_CLOEXEC) };
}

static void inspection_end(struct inspection in)
{
    close(in.root);
    close(in.pagemap);
}

/* A private mapping of a file differs from it only in pages that have been copied. Returns false if
 * they cannot be read, or are many. */
static bool hash_copied_pages(const struct inspection *in, struct span range, uint64_t *hash)
{
    enum { PRESENT = 4, SWAPPED = 2, OF_FILE = 1, FLAGS_SHIFT = 61, MAX_COPIED = 4 };
    uint64_t entries[1024];
    unsigned copied = 0;
    for (uint64_t page = range.start / PAGE_BYTES, end = range.end / PAGE_BYTES; page < end;
         page += COUNT_OF(entries)) {
        size_t count = end - page < COUNT_OF(entries) ? end - page : COUNT_OF(entries);
        if (!memory_read(in->pagemap, page * sizeof *entries, entries, count * sizeof *entries))
            return false;
        for (size_t i = 0; i < count; i++) {
            uint64_t flags = entries[i] >> FLAGS_SHIFT, address = (page + i) * PAGE_BYTES;
            char bytes[PAGE_BYTES];
            if (!(flags & (PRESENT | SWAPPED)) || flags & OF_FILE)
                continue;
            if (++copied > MAX_COPIED ||
                !memory_read(in->host->memory_fd, address, bytes, sizeof bytes))
                return false;
            *hash = hash_more(hash_word(*hash, address), bytes, sizeof bytes);
        }
    }
    return true;
}

/* A file without a name has no time of change that can be had, and can still be written. */
static struct region_source source_of(const struct inspection *in, const struct mapping *m)
{
    struct region_source source = { .device = m->device,
                                    .inode = m->inode,
                                    .origin = m->start - m->offset };
    struct stat status = { 0 };
    source.is_fixed = !m->shared && m->protection == (PROT_READ | PROT_EXEC) &&
                      (m->inode ? *m->path == '/' && fstatat(in->root, m->path + 1, &status, 0) == 0
                                : strcmp(m->path, "[vdso]") == 0) &&
                      hash_copied_pages(in, (struct span){ m->start, m->end }, &source.patches);
    source.changed_ns = status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec;
    return source;
}

void doubts_note_region(struct stay *stay, const struct mapping *mapping)
{
    struct inspection in = inspection_begin(&stay->host);
    struct known_region region = { { mapping->start, mapping->end }, source_of(&in, mapping) };
    inspection_end(in);
    for (size_t i = 0; i < stay->regions.count; i++) {
        struct span *range = &stay->regions.items[i].range;
        if (range->start <= region.range.end && range->end >= region.range.start &&
            (region.source.is_fixed
                 ? memcmp(&stay->regions.items[i].source, &region.source, sizeof region.source) == 0
                 : !stay->regions.items[i].source.is_fixed)) {
            range->start = region.range.start < range->start ? region.range.start : range->start;
            range->end = region.range.end > range->end ? region.range.end : range->end;
            return;
        }
    }
    if (stay->regions.count < MAX_KNOWN_REGIONS)
        vector_push(&stay->regions, region);
}

static bool is_unchanged(const struct inspection *in, const struct known_region *region,
                         const struct maps *maps)
{
    const struct mapping *m = maps_find(maps, region->range.start);
    if (!m || !region->source.is_fixed || m->end < region->range.end)
        return false;
    struct region_source now = source_of(in, m);
    return memcmp(&now, &region->source, sizeof now) == 0;
}

static struct maps read_known_mappings(const struct stay *stay)
{
    struct maps maps;
    uint64_t *starts = xcalloc(stay->regions.count, sizeof *starts);
    for (size_t i = 0; i < stay->regions.count; i++)
        starts[i] = stay->regions.items[i].range.start;
    addresses_sort(starts, stay->regions.count, sizeof *starts);
    maps_read_at(stay->host.pid, starts, stay->regions.count, &maps, NULL);
    free(starts);
    return maps;
}

void doubts_list(struct stay *stay)
{
    struct arena_header *header = stay->header;
    struct maps maps = read_known_mappings(stay);
    struct inspection in = inspection_begin(&stay->host);
    size_t kept = 0, doubts = 0;
    for (size_t i = 0; i < stay->regions.count; i++) {
        struct known_region region = stay->regions.items[i];
        if (is_unchanged(&in, &region, &maps))
            stay->regions.items[kept++] = region;
        else if (doubts++ < ARENA_MAX_DOUBTS)
            header->doubts[doubts - 1] = region.range;
    }
    bool too_many = doubts > ARENA_MAX_DOUBTS || stay->regions.count == MAX_KNOWN_REGIONS;
    if (too_many)
        header->doubts[0] = (struct span){ 0, UINT64_MAX };
    header->doubt_count = too_many ? 1 : doubts;
    stay->regions.count = too_many ? 0 : kept;
    inspection_end(in);
    maps_free(&maps);
}
