/* symbols.c - the list of objects, and how a mapping becomes one. */
#include "agent/symbols/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/locate.h"
#include "common/linux/proc.h"
#include "schema/protocol/paths.h"

enum { OPEN_TIMEOUT_MS = 10000, CHECKSUM_TIMEOUT_MS = 60000, MANY_IMAGES = 128 };

/* What a mapping shows: a file, the vDSO (all zeroes), or one process's generated code. */
struct image_source {
    uint64_t device, inode, pid;
};

/* Each image keeps its files open. */
static void allow_more_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static struct image *image_new(const char *path)
{
    struct image *image = xcalloc(1, sizeof *image);
    image->object.path = xstrdup(path);
    image->object.generated = true;
    image->temporary_fd = -1;
    memset(image->files.fds, -1, sizeof image->files.fds);
    return image;
}

static void close_files(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
        fds[i] = -1;
    }
}

static void image_free(struct image *image)
{
    close_files(image->files.fds, FILE_COUNT);
    for (size_t i = 0; image->names && i < image->object.extent_count; i++)
        free(image->names[i]);
    free(image->names);
    vector_free(&image->lines);
    vector_free(&image->lines_wanted);
    free(image->extents);
    free(image->owners);
    free((char *)image->object.path);
    free(image);
}

static struct image *enlist(struct symbols *s, struct image *image)
{
    pthread_mutex_lock(&s->lock);
    image->object.number = image->files.number = s->images.count;
    vector_push(&s->images, image);
    if (s->images.count == MANY_IMAGES)
        allow_more_files();
    pthread_mutex_unlock(&s->lock);
    return image;
}

struct symbols *symbols_new_with_reader(const char *program)
{
    struct symbols *s = xcalloc(1, sizeof *s);
    s->program_fd = open(program, O_PATH | O_CLOEXEC);
    s->quick = reader_new(s->program_fd);
    s->slow = reader_new(s->program_fd);
    reader_start(s->quick);
    pthread_mutex_init(&s->lock, NULL);
    pthread_mutex_init(&s->opening, NULL);
    pthread_mutex_init(&s->naming, NULL);
    pthread_mutex_init(&s->unwinding, NULL);
    table_init(&s->by_source, sizeof(struct image_source), sizeof(uint64_t));
    table_init(&s->temporaries, 2 * sizeof(uint64_t), sizeof(int64_t));
    table_init(&s->string_numbers, sizeof(uint64_t), sizeof(uint64_t));
    table_init(&s->inlines, sizeof(struct wire_inline), 0);
    table_init(&s->rules, sizeof(struct place), sizeof(struct wire_rule));
    table_append(&s->inlines, &(struct wire_inline){ 0 });
    vector_push(&s->strings, NULL);
    enlist(s, image_new("[unknown]"));
    return s;
}

struct symbols *symbols_new(void)
{
    char program[PATH_MAX];
    return symbols_new_with_reader(paths_sibling("livegrind-symbols", program, NULL) ? ""
                                                                                     : program);
}

void symbols_configure(struct symbols *s, const struct options *options)
{
    pthread_mutex_lock(&s->opening);
    free(s->debug_directory);
    s->debug_directory = options->debug_dir ? xstrdup(options->debug_dir) : NULL;
    s->keep_mangled = !options->files.demangle;
    pthread_mutex_unlock(&s->opening);
    pthread_mutex_lock(&s->naming);
    s->stubs_apart = !options->skip_plt;
    pthread_mutex_unlock(&s->naming);
}

void symbols_free(struct symbols *s)
{
    if (!s)
        return;
    reader_free(s->quick);
    reader_free(s->slow);
    close_files(&s->program_fd, 1);
    for (size_t i = 0; i < s->images.count; i++)
        image_free(s->images.items[i]);
    for (uint32_t row = 0; row < s->temporaries.count; row++)
        close((int)*(int64_t *)table_value(&s->temporaries, row));
    for (size_t i = 0; i < s->strings.count; i++)
        free(s->strings.items[i]);
    vector_free(&s->images);
    vector_free(&s->strings);
    table_free(&s->by_source);
    table_free(&s->temporaries);
    table_free(&s->string_numbers);
    table_free(&s->inlines);
    table_free(&s->rules);
    free(s->debug_directory);
    free(s->unreadable);
    free(s);
}

struct image *symbols_image(struct symbols *s, uint64_t number)
{
    pthread_mutex_lock(&s->lock);
    struct image *image = s->images.items[number < s->images.count ? number : 0];
    pthread_mutex_unlock(&s->lock);
    return image;
}

/* Asks a question about a file whose answer has a fixed size. */
static bool ask_about_file(struct symbols *s, const struct reader_question *q, void *out,
                           size_t size)
{
    struct buffer answer = { 0 };
    bool answered = reader_ask(s->quick, q, &answer) && answer.size == size;
    if (answered)
        memcpy(out, answer.data, size);
    buffer_free(&answer);
    return answered;
}

static void keep_hexadecimal(char text[WIRE_BUILD_ID_SIZE])
{
    text[WIRE_BUILD_ID_SIZE - 1] = '\0';
    text[strspn(text, "0123456789abcdef")] = '\0';
}

static bool starts_like_elf(int fd)
{
    char magic[SELFMAG];
    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool symbols_identify(struct symbols *s, int fd, struct wire_identity *identity)
{
    struct reader_question q = { ASK_IDENTITY, .fd = fd, .timeout_ms = OPEN_TIMEOUT_MS };
    if (!starts_like_elf(fd) || !ask_about_file(s, &q, identity, sizeof *identity))
        return false;
    keep_hexadecimal(identity->build_id);
    keep_hexadecimal(identity->shared_id);
    identity->debug_link[sizeof identity->debug_link - 1] = '\0';
    identity->shared_path[sizeof identity->shared_path - 1] = '\0';
    return identity->segment_count <= WIRE_MAX_SEGMENTS;
}

bool symbols_checksum(struct symbols *s, int fd, uint32_t *checksum)
{
    struct reader_question q = { ASK_CHECKSUM, .fd = fd, .timeout_ms = CHECKSUM_TIMEOUT_MS };
    return ask_about_file(s, &q, checksum, sizeof *checksum);
}

static bool extents_are_sound(const struct wire_extent *extents, size_t count)
{
    uint64_t end = 0;
    for (const struct wire_extent *e = extents; e < extents + count; e++) {
        if (e->start < end || e->start + e->size <= e->start || e->kind > EXTENT_RESOLVER ||
            e->owner >= count || extents[e->owner].owner != e->owner)
            return false;
        end = e->start + e->size;
    }
    return true;
}

static bool fetch_extents(struct symbols *s, struct image *image)
{
    struct buffer answer = { 0 };
    struct reader_question q = { ASK_EXTENTS, &image->files, .timeout_ms = OPEN_TIMEOUT_MS };
    bool answered = reader_ask(s->quick, &q, &answer);
    const struct wire_extent *extents = (const void *)answer.data;
    size_t count = answer.size / sizeof *extents, named = 0;
    answered = answered && extents_are_sound(extents, count);
    if (answered) {
        image->object.extents = image->extents = xcalloc(count, sizeof *image->extents);
        image->object.extent_count = count;
        image->owners = xcalloc(count, sizeof *image->owners);
        image->names = xcalloc(count, sizeof *image->names);
        for (size_t i = 0; i < count; i++) {
            const struct wire_extent *e = &extents[i];
            image->extents[i] = (struct extent){ e->start, e->size, e->kind };
            image->owners[i] = e->owner;
            named += e->named != 0;
        }
        /* A stripped object may still export most of its functions. */
        image->has_symbols = named > count / 2;
    }
    buffer_free(&answer);
    return answered;
}

struct image *symbols_add(struct symbols *s, const char *path, const struct wire_identity *identity,
                          const struct reader_object *files)
{
    struct image *image = image_new(path);
    image->object.generated = false;
    image->identity = *identity;
    image->files = *files;
    fstat(files->fds[FILE_MAIN], &image->opened);
    enlist(s, image);

    bool read = fetch_extents(s, image);
    if (!read && image->files.fds[FILE_DEBUG] >= 0) {
        image->trouble = "its debug file could not be read";
        close_files(image->files.fds + FILE_DEBUG, FILE_COUNT - FILE_DEBUG);
        read = fetch_extents(s, image);
    }
    if (!read)
        image->trouble = "its symbols could not be read";
    bool separate = image->files.fds[FILE_DEBUG] >= 0;
    image->has_symbols |= read && (identity->has_symbol_table || separate);
    image->has_lines = identity->has_lines || separate;
    if (image->has_lines)
        reader_start(s->slow);
    return image;
}

struct image *symbols_add_download(struct symbols *s, const struct image *image)
{
    struct reader_object files = image->files;
    locate_debug_downloads(s, image->identity.build_id, files.fds);
    if (files.fds[FILE_DEBUG] < 0)
        return NULL;
    files.fds[FILE_MAIN] = fcntl(files.fds[FILE_MAIN], F_DUPFD_CLOEXEC, 0);
    return symbols_add(s, image->object.path, &image->identity, &files);
}

static char *path_when_opened(const char *listed)
{
    static const char mark[] = " (deleted)";
    char *path = xstrdup(listed);
    size_t length = strlen(path);
    if (length > strlen(mark) && strcmp(path + length - strlen(mark), mark) == 0)
        path[length - strlen(mark)] = '\0';
    return path;
}

static void note_unreadable(struct symbols *s, const char *path)
{
    pthread_mutex_lock(&s->lock);
    if (!s->unreadable)
        s->unreadable = xstrdup(path);
    pthread_mutex_unlock(&s->lock);
}

static struct image *open_elf(struct symbols *s, pid_t tid, const struct mapping *mapping)
{
    struct reader_object files = { .fds = { -1, -1, -1 }, .image.keep_mangled = s->keep_mangled };
    struct wire_identity identity;
    int fd = mapping->inode ? locate_mapped_file(tid, mapping) : -1;
    if (fd < 0)
        fd = locate_in_memory(tid, mapping, &files.image.copied_from);
    if (fd < 0 || !symbols_identify(s, fd, &identity)) {
        if (starts_like_elf(fd))
            note_unreadable(s, mapping->path);
        close_files(&fd, 1);
        return NULL;
    }
    files.fds[FILE_MAIN] = fd;
    char *path = path_when_opened(mapping->path);
    const char *directories[] = { s->debug_directory, NULL };
    struct debug_search search = { path, &identity, locate_root(tid), directories };
    locate_debug_files(s, &search, files.fds);
    close_files(&search.root_fd, 1);
    struct image *image = symbols_add(s, path, &identity, &files);
    free(path);
    return image;
}

bool image_was_overwritten(const struct image *image)
{
    struct stat now;
    return fstat(image->files.fds[FILE_MAIN], &now) < 0 || now.st_size != image->opened.st_size ||
           now.st_mtim.tv_sec != image->opened.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != image->opened.st_mtim.tv_nsec;
}

/* An inode that we hold open is not reused, but it can be written to. */
static struct image *find_elf(struct symbols *s, pid_t tid, const struct mapping *mapping)
{
    if (mapping->inode ? mapping->shared : strcmp(mapping->path, "[vdso]") != 0)
        return NULL;
    struct image_source source = { mapping->device, mapping->inode, 0 };
    uint32_t row = table_find(&s->by_source, &source);
    struct image *image =
        row == TABLE_NONE ? NULL : symbols_image(s, *(uint64_t *)table_value(&s->by_source, row));
    if (image && !image_was_overwritten(image))
        return image;
    image = open_elf(s, tid, mapping);
    if (image)
        *(uint64_t *)table_at(&s->by_source, &source) = image->object.number;
    return image;
}

/* The process's /tmp, held so that it can still be read when the process and its mounts are gone.
 */
static int hold_temporary(struct symbols *s, pid_t tid)
{
    int root_fd = locate_root(tid), fd = locate_in_root(root_fd, "/tmp", O_DIRECTORY);
    close_files(&root_fd, 1);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        close_files(&fd, 1);
        return -1;
    }
    int64_t *held = table_at(&s->temporaries, (uint64_t[]){ status.st_dev, status.st_ino });
    if (*held)
        close(fd);
    else
        *held = fd;
    return (int)*held;
}

static struct image *find_generated(struct symbols *s, pid_t tid)
{
    struct image_source source = { .pid = proc_status_number(tid, "Tgid", 10, tid) };
    uint64_t *number = table_at(&s->by_source, &source);
    if (*number)
        return symbols_image(s, *number);

    struct image *image = image_new("[generated]");
    char pids[256] = ""; /* one for each namespace, the innermost last */
    proc_status_field(tid, "NStgid", pids, sizeof pids);
    const char *last = strrchr(pids, '\t');
    image->inner_pid = (pid_t)(last ? strtol(last, NULL, 10) : (long)source.pid);
    image->user = (uid_t)proc_status_number(tid, "Uid", 10, 0);
    image->temporary_fd = hold_temporary(s, tid);
    *number = enlist(s, image)->object.number;
    return image;
}

/* Segments may share a page of the file, so an executable one is preferred. */
static bool find_bias(const struct image *image, const struct mapping *mapping, uint64_t *bias)
{
    const struct wire_segment *best = NULL;
    for (uint32_t i = 0; i < image->identity.segment_count; i++) {
        const struct wire_segment *segment = &image->identity.segments[i];
        if (segment->offset < mapping->offset + (mapping->end - mapping->start) &&
            mapping->offset < segment->offset + segment->size &&
            (!best || segment->executable > best->executable))
            best = segment;
    }
    if (best)
        *bias = mapping->start - mapping->offset + best->offset - best->address;
    return best != NULL;
}

const struct object *symbols_open(struct symbols *s, pid_t tid, const struct mapping *mapping,
                                  uint64_t *bias)
{
    pthread_mutex_lock(&s->opening);
    struct image *image = find_elf(s, tid, mapping);
    if (!image || !find_bias(image, mapping, bias)) {
        image = find_generated(s, tid);
        *bias = 0;
    }
    pthread_mutex_unlock(&s->opening);
    return &image->object;
}

uint32_t object_extent_before(const struct object *object, uint64_t address)
{
    return addresses_below(object->extents, object->extent_count, sizeof *object->extents,
                           address + 1) -
           1;
}

const struct extent *object_find_extent(const struct object *object, uint64_t address)
{
    uint32_t before = object_extent_before(object, address);
    if (before == NO_EXTENT)
        return NULL;
    const struct extent *extent = &object->extents[before];
    return address - extent->start < extent->size ? extent : NULL;
}

uint64_t object_function_start(const struct object *object, uint64_t address)
{
    const struct extent *extent = object_find_extent(object, address);
    const struct image *image = (const struct image *)object;
    return extent ? object->extents[image->owners[extent - object->extents]].start : address;
}
