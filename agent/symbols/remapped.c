#include "agent/symbols/remapped.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"

enum { SAMPLES = 5, SAMPLE_BYTES = 512 };

/* Keeps the first mapping of each run that shows one file. A JIT compiler asks about many mappings,
 * so the list is read again only after an object has been seen. */
static void list_files(struct symbols *s, struct image *generated, pid_t tid)
{
    if (generated->files_listed_at == s->objects_seen + 1)
        return;
    generated->files_listed_at = s->objects_seen + 1;
    struct maps *files = &generated->mapped_files;
    maps_free(files);
    maps_read(tid, files, NULL);
    size_t kept = 0;
    struct mapping before = { 0 };
    for (size_t i = 0; i < files->list.count; i++) {
        struct mapping m = files->list.items[i];
        if (m.inode && !m.shared && (m.inode != before.inode || !m.offset))
            files->list.items[kept++] = m;
        else
            free(m.path);
        before = m;
    }
    files->list.count = kept;
}

/* Breakpoints and probes may have changed a few places. */
static bool holds_copy(pid_t tid, uint64_t app_address, int fd, uint64_t offset, uint64_t size)
{
    char path[64], in_memory[SAMPLE_BYTES], in_file[SAMPLE_BYTES];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int memory_fd = open(path, O_RDONLY | O_CLOEXEC), equal = 0;
    if (memory_fd < 0)
        return false;
    ssize_t length = (ssize_t)MIN(size, SAMPLE_BYTES);
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t at = (size - length) / (SAMPLES - 1) * i;
        equal += pread(memory_fd, in_memory, length, (off_t)(app_address + at)) == length &&
                 pread(fd, in_file, length, (off_t)(offset + at)) == length &&
                 memcmp(in_memory, in_file, length) == 0;
    }
    close(memory_fd);
    return equal > SAMPLES / 2;
}

static bool holds_text(const struct image *image, uint64_t bias, pid_t tid,
                       const struct mapping *mapping)
{
    for (uint32_t i = 0; i < image->identity.segment_count; i++) {
        const struct wire_segment *text = &image->identity.segments[i];
        uint64_t loaded = text->address + bias, start = MAX(loaded, mapping->start),
                 end = MIN(loaded + text->size, mapping->end);
        if (text->executable && start < end &&
            holds_copy(tid, start, image->files.fds[FILE_MAIN], text->offset + start - loaded,
                       end - start))
            return true;
    }
    return false;
}

/* Segments may share a page of the file, so the neighbour may be any of several. */
static struct image *try_neighbour(struct symbols *s, struct mapping *neighbour, pid_t tid,
                                   const struct mapping *mapping, uint64_t *bias)
{
    struct image *image = neighbour->inode ? symbols_open_elf(s, tid, neighbour) : NULL;
    if (!image)
        neighbour->inode = 0; /* it is not tried again */
    for (uint32_t i = 0; image && i < image->identity.segment_count; i++)
        if (segment_bias(&image->identity.segments[i], neighbour, bias) &&
            holds_text(image, *bias, tid, mapping))
            return image;
    return NULL;
}

struct image *remapped_find(struct symbols *s, struct image *generated, pid_t tid,
                            const struct mapping *mapping, uint64_t *bias)
{
    list_files(s, generated, tid);
    struct mapping *files = generated->mapped_files.list.items;
    size_t count = generated->mapped_files.list.count;
    size_t below = addresses_below(files, count, sizeof *files, mapping->start);
    size_t above = addresses_below(files, count, sizeof *files, mapping->end);
    struct image *image = below ? try_neighbour(s, &files[below - 1], tid, mapping, bias) : NULL;
    for (size_t i = below; !image && i <= above && i < count; i++)
        if (files[i].inode != mapping->inode)
            image = try_neighbour(s, &files[i], tid, mapping, bias);
    return image;
}
