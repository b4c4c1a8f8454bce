/* symbols.c - the list of objects, and how a mapping becomes one. */
#include "agent/symbols/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/alias.h"
#include "agent/symbols/languages/jitdump.h"
#include "agent/symbols/locate.h"
#include "agent/symbols/logged.h"
#include "agent/symbols/remapped.h"
#include "agent/symbols/runtimes.h"
#include "agent/symbols/stamp.h"
#include "common/hash.h"
#include "common/linux/proc.h"
#include "schema/protocol/paths.h"

/* What a mapping shows: a file, the vDSO (all zeroes), or one process's generated code. A program
 * is an object of its own under each name that it is started by. */
struct image_source {
    uint64_t device, inode, pid, alias;
};

static struct image *image_new(const char *path)
{
    struct image *image = xcalloc(1, sizeof *image);
    image->object.path = xstrdup(path);
    image->object.generated = true;
    image->root_fd = image->temporary_fd = -1;
    image->jitdump_fd = -1;
    for (size_t i = 0; i < ASK_COUNT; i++)
        memo_init(&image->memos[i]);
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
    close_files(&(int){ image->jitdump_fd }, 1);
    for (size_t i = 0; i < ASK_COUNT; i++)
        memo_free(&image->memos[i]);
    lines_free(&image->lines);
    buffer_free(&image->stamps);
    maps_free(&image->mapped_files);
    logged_free(image->logged);
    free(image->debug_directories[0]);
    free((char *)image->object.path);
    free(image->file_path);
    free(image);
}

static struct image *enlist(struct symbols *s, struct image *image)
{
    pthread_mutex_lock(&s->lock);
    image->object.number = image->files.number = s->images.count;
    vector_push(&s->images, image);
    pthread_mutex_unlock(&s->lock);
    return image;
}

struct symbols *symbols_new_with_reader(const char *program, struct cache *cache)
{
    struct symbols *s = xcalloc(1, sizeof *s);
    s->program_fd = open(program, O_PATH | O_CLOEXEC);
    stamp_append(s->program_fd, &s->program_stamp);
    s->cache = cache;
    s->quick = reader_new(s->program_fd);
    s->slow = reader_new(s->program_fd);
    s->runtimes = runtimes_new();
    pthread_mutex_init(&s->lock, NULL);
    pthread_mutex_init(&s->opening, NULL);
    pthread_mutex_init(&s->naming, NULL);
    pthread_mutex_init(&s->unwinding, NULL);
    table_init(&s->by_source, sizeof(struct image_source), sizeof(uint64_t));
    table_init(&s->folders, 2 * sizeof(uint64_t), sizeof(int64_t));
    enlist(s, image_new("[unknown]"));
    return s;
}

struct symbols *symbols_new(void)
{
    char program[PATH_MAX], folder[PATH_MAX];
    return symbols_new_with_reader(
        paths_sibling("livegrind-symbols", program, NULL) ? "" : program,
        paths_create_cache(folder) ? cache_open(folder, CACHE_DEFAULT_BYTES) : NULL);
}

void symbols_configure(struct symbols *s, const struct options *options)
{
    pthread_mutex_lock(&s->opening);
    free(s->debug_directory);
    s->debug_directory = options->debug_dir ? xstrdup(options->debug_dir) : NULL;
    s->keep_mangled = !options->files.demangle;
    s->keep_file_names = options->files.tool != TOOL_NONE;
    pthread_mutex_unlock(&s->opening);
    pthread_mutex_lock(&s->naming);
    s->stubs_apart = !options->skip_plt;
    pthread_mutex_unlock(&s->naming);
}

void symbols_save(struct symbols *s)
{
    struct image *image;
    for (uint64_t number = 1; (image = symbols_image(s, number))->object.number; number++)
        memo_save(s, image);
}

void symbols_free(struct symbols *s)
{
    if (!s)
        return;
    symbols_save(s);
    cache_close(s->cache);
    buffer_free(&s->program_stamp);
    runtimes_free(s->runtimes);
    reader_free(s->quick);
    reader_free(s->slow);
    close_files(&s->program_fd, 1);
    for (size_t i = 0; i < s->images.count; i++)
        image_free(s->images.items[i]);
    for (uint32_t row = 0; row < s->folders.count; row++)
        close((int)*(int64_t *)table_value(&s->folders, row));
    vector_free(&s->images);
    table_free(&s->by_source);
    table_free(&s->folders);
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

const struct object *symbols_object(struct symbols *s, uint64_t number)
{
    return (const struct object *)symbols_image(s, number);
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
    if (!starts_like_elf(fd) || !memo_about_file(s, ASK_IDENTITY, fd, identity, sizeof *identity))
        return false;
    keep_hexadecimal(identity->build_id);
    keep_hexadecimal(identity->shared_id);
    identity->debug_link[sizeof identity->debug_link - 1] = '\0';
    identity->shared_path[sizeof identity->shared_path - 1] = '\0';
    return identity->segment_count <= WIRE_MAX_SEGMENTS;
}

bool symbols_checksum(struct symbols *s, int fd, uint32_t *checksum)
{
    return memo_about_file(s, ASK_CHECKSUM, fd, checksum, sizeof *checksum);
}

static bool extents_are_sound(const struct extent *extents, const uint32_t *owners, size_t count)
{
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const struct extent *e = &extents[i];
        if (e->start < end || e->start + e->size <= e->start || e->kind > EXTENT_RESOLVER ||
            owners[i] >= count || owners[owners[i]] != owners[i])
            return false;
        end = e->start + e->size;
    }
    return true;
}

static bool fetch_extents(struct symbols *s, struct image *image)
{
    struct wire_item value = memo_get(s, image, ASK_EXTENTS, WIRE_NO_KEY);
    const struct wire_extents *head = wire_take_bytes(&value, 1, sizeof *head);
    const struct extent *extents =
        head ? wire_take_bytes(&value, head->count, sizeof *extents) : NULL;
    const uint32_t *owners = extents ? wire_take_bytes(&value, head->count, sizeof *owners) : NULL;
    if (!owners || !extents_are_sound(extents, owners, head->count)) {
        image->cached = false;
        return false;
    }
    image->object.extents = extents;
    image->object.extent_count = head->count;
    image->owners = owners;
    /* A stripped object may still export most of its functions. */
    image->has_symbols = head->named_count > head->count / 2;
    return true;
}

struct image *symbols_add(struct symbols *s, const struct debug_search *search,
                          const struct reader_object *files)
{
    const struct wire_identity *identity = search->identity;
    struct image *image = image_new(search->alias ?: search->path);
    image->file_path = xstrdup(search->path);
    image->object.generated = false;
    image->identity = *identity;
    image->files = *files;
    image->root_fd = search->root_fd;
    image->debug_directories[0] = search->directories[0] ? xstrdup(search->directories[0]) : NULL;
    fstat(files->fds[FILE_MAIN], &image->opened);
    memo_stamp(image);
    enlist(s, image);

    bool read = fetch_extents(s, image);
    if (!read && image->files.fds[FILE_DEBUG] >= 0) {
        image->trouble = "its debug file could not be read";
        close_files(image->files.fds + FILE_DEBUG, FILE_COUNT - FILE_DEBUG);
        memo_forget(&image->memos[ASK_EXTENTS]);
        read = fetch_extents(s, image);
    }
    if (!read)
        image->trouble = "its symbols could not be read";
    bool separate = image->files.fds[FILE_DEBUG] >= 0;
    image->has_symbols |= read && (identity->has_symbol_table || separate);
    image->has_lines = identity->has_lines || separate;
    return image;
}

struct debug_search image_debug_search(const struct image *image)
{
    return (struct debug_search){ image->file_path, &image->identity, image->root_fd,
                                  (const char *const *)image->debug_directories,
                                  image->object.path };
}

struct image *symbols_add_fuller(struct symbols *s, struct image *image)
{
    struct reader_object files = image->files;
    struct debug_search search = image_debug_search(image);
    locate_debug_files(s, &search, files.fds);
    if (files.fds[FILE_DEBUG] < 0 && !image->asked_server)
        locate_debug_downloads(s, image->identity.build_id, files.fds);
    image->asked_server = true;
    if (files.fds[FILE_DEBUG] < 0)
        return NULL;
    files.fds[FILE_MAIN] = fcntl(files.fds[FILE_MAIN], F_DUPFD_CLOEXEC, 0);
    return symbols_add(s, &search, &files);
}

/* A folder of the process, held so that it can still be read when the process and its mounts are
 * gone. */
static int hold_folder(struct symbols *s, pid_t tid, const char *path)
{
    int root_fd = locate_root(tid), fd = locate_in_root(root_fd, path, O_DIRECTORY);
    close_files(&root_fd, 1);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        close_files(&fd, 1);
        return -1;
    }
    int64_t *held = table_at(&s->folders, (uint64_t[]){ status.st_dev, status.st_ino });
    if (*held)
        close(fd);
    else
        *held = fd;
    return (int)*held;
}

uint64_t symbols_add_language(struct symbols *s, const char *path)
{
    struct image *image = image_new(path);
    image->is_language = image->has_symbols = true;
    return enlist(s, image)->object.number;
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

static void note_unreadable(struct symbols *s, const char *path, const char *cause)
{
    pthread_mutex_lock(&s->lock);
    if (!s->unreadable) {
        s->unreadable = xstrdup(path);
        s->unreadable_cause = cause;
    }
    pthread_mutex_unlock(&s->lock);
}

/* Each image keeps its files open, and counting itself needs descriptors. The kernel gives out the
 * lowest that is free, so a number tells how many are in use. */
static bool leaves_too_few(int fd)
{
    return fd > getdtablesize() / 4 * 3;
}

static struct image *open_elf(struct symbols *s, pid_t tid, const struct mapping *mapping,
                              const char *alias)
{
    struct reader_object files = { .fds = { -1, -1, -1 }, .image.keep_mangled = s->keep_mangled };
    struct wire_identity identity;
    int fd = mapping->inode ? locate_mapped_file(tid, mapping) : -1;
    if (fd < 0)
        fd = locate_in_memory(tid, mapping, &files.image.copied_from);
    if (!mapping->inode) /* nothing in the vDSO depends on its address */
        files.image.copied_from = 0;
    if (fd < 0 || leaves_too_few(fd) || !symbols_identify(s, fd, &identity)) {
        if (starts_like_elf(fd))
            note_unreadable(s, mapping->path,
                            leaves_too_few(fd)
                                ? "the agent could keep no more files open, so this and later ones "
                                  "are shown as [generated]; raise 'ulimit -Hn'"
                                : "livegrind-symbols could not read it as x86-64 ELF, so its code "
                                  "is shown as [generated]");
        close_files(&fd, 1);
        return NULL;
    }
    files.fds[FILE_MAIN] = fd;
    char *path = path_when_opened(mapping->path);
    const char *directories[] = { s->debug_directory, NULL };
    struct debug_search search = { path, &identity, hold_folder(s, tid, "/"), directories, alias };
    locate_debug_files(s, &search, files.fds);
    struct image *image = symbols_add(s, &search, &files);
    free(path);
    image->runtime = runtimes_recognize(s, &image->object);
    image->object.has_runtime = image->runtime;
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
struct image *symbols_open_elf(struct symbols *s, pid_t tid, const struct mapping *mapping)
{
    if (mapping->inode ? mapping->shared : strcmp(mapping->path, "[vdso]") != 0)
        return NULL;
    char *alias = s->keep_file_names ? NULL : alias_of_program(tid, mapping);
    struct image_source source = { mapping->device, mapping->inode,
                                   .alias = alias ? hash_text(alias, strlen(alias)) : 0 };
    uint32_t row = table_find(&s->by_source, &source);
    struct image *image =
        row == TABLE_NONE ? NULL : symbols_image(s, *(uint64_t *)table_value(&s->by_source, row));
    if (!image || image_was_overwritten(image)) {
        image = open_elf(s, tid, mapping, alias);
        if (image)
            *(uint64_t *)table_at(&s->by_source, &source) = image->object.number;
    }
    free(alias);
    return image;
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
    image->pid = (pid_t)source.pid;
    image->inner_pid = (pid_t)(last ? strtol(last, NULL, 10) : (long)source.pid);
    image->user = (uid_t)proc_status_number(tid, "Uid", 10, 0);
    image->temporary_fd = hold_folder(s, tid, "/tmp");
    *number = enlist(s, image)->object.number;
    return image;
}

/* Nothing in it is run, so an engine may tell only of the code that it describes. A compiler maps
 * it early, so the list of mappings is read less and less often. */
static void hold_jitdump(struct image *generated, pid_t tid, const struct mapping *mapping)
{
    enum { EARLY = 8 };
    struct maps maps = { 0 };
    uint64_t seen = ++generated->mappings_seen;
    if (generated->jitdump_fd < 0 && (seen < EARLY || !(seen & (seen - 1))))
        maps_read(tid, &maps, NULL);
    for (size_t i = 0; i <= maps.list.count && generated->jitdump_fd < 0; i++) {
        const struct mapping *m = i ? &maps.list.items[i - 1] : mapping;
        if (jitdump_is_named(m->path))
            generated->jitdump_fd = locate_mapped_file(tid, m);
    }
    maps_free(&maps);
}

bool segment_bias(const struct wire_segment *segment, const struct mapping *mapping, uint64_t *bias)
{
    if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
        mapping->offset >= segment->offset + segment->size)
        return false;
    *bias = mapping->start - mapping->offset + segment->offset - segment->address;
    return true;
}

/* Segments may share a page of the file, so an executable one is preferred. */
static bool find_bias(const struct image *image, const struct mapping *mapping, uint64_t *bias)
{
    const struct wire_segment *best = NULL;
    for (uint32_t i = 0; i < image->identity.segment_count; i++) {
        const struct wire_segment *segment = &image->identity.segments[i];
        if ((!best || segment->executable > best->executable) &&
            segment_bias(segment, mapping, bias))
            best = segment;
    }
    return best != NULL;
}

const struct object *symbols_open(struct symbols *s, pid_t tid, const struct mapping *mapping,
                                  uint64_t *bias)
{
    pthread_mutex_lock(&s->opening);
    struct image *image = symbols_open_elf(s, tid, mapping);
    if (image && find_bias(image, mapping, bias)) {
        s->objects_seen++;
    } else {
        struct image *generated = find_generated(s, tid);
        image = remapped_find(s, generated, tid, mapping, bias) ?: generated;
        hold_jitdump(generated, tid, mapping);
        if (image == generated)
            *bias = 0;
    }
    pthread_mutex_unlock(&s->opening);
    if (image->runtime)
        runtimes_notice(s, tid, &image->object, *bias);
    return &image->object;
}

bool object_holds(const struct object *object, uint64_t address)
{
    const struct wire_identity *identity = &((const struct image *)object)->identity;
    for (uint32_t i = 0; i < identity->segment_count; i++)
        if (address - identity->segments[i].address < identity->segments[i].memory_size)
            return true;
    return false;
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
