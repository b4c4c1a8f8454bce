/* arena.c - the agent's view of an arena. The file is sealed, so no access to it can fault, and
 * every number that is read from it is checked against the agent's own copy of the layout.
 *
 * The kernel marks robust futexes when their owner dies, and finds them at a fixed distance from
 * the links of a list. So each mapping here has a private page in front for its link, which keeps
 * the list out of the target's reach. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/tracer/translate/spares.h"
#include "common/clock.h"
#include "common/fault.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

#define OFFER_PATIENCE_NS (5 * NS_PER_SECOND)

void shared_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns)
{
    struct timespec timeout = { timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND };
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout);
}

void shared_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}

static void *map_linked(const struct stay *stay, uint64_t offset, size_t size)
{
    char *link = mmap(NULL, PAGE_BYTES + size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (link == MAP_FAILED)
        return NULL;
    if (mmap(link + PAGE_BYTES, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             stay->arena_fd, (off_t)offset) != MAP_FAILED)
        return link + PAGE_BYTES;
    munmap(link, PAGE_BYTES + size);
    return NULL;
}

static void unmap_linked(void *mapped, size_t size)
{
    if (mapped)
        munmap((char *)mapped - PAGE_BYTES, PAGE_BYTES + size);
}

static void link_futex(struct stay *stay, _Atomic uint32_t *word)
{
    struct robust_list *link = (struct robust_list *)((char *)word - PAGE_BYTES);
    link->next = &stay->robust->list;
    __atomic_store_n(&stay->last_link->next, link, __ATOMIC_RELEASE);
    stay->last_link = link;
}

static bool is_arena_link(int directory, const char *name)
{
    static const char expected[] = "/memfd:" ARENA_NAME " (deleted)";
    char target[sizeof expected];
    return readlinkat(directory, name, target, sizeof target) == sizeof expected - 1 &&
           memcmp(target, expected, sizeof expected - 1) == 0;
}

/* The process names the descriptor, and must not get the agent to change some other file. */
static int open_arena(int directory, const char *name)
{
    struct stat status;
    int fd = is_arena_link(directory, name)
                 ? openat(directory, name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                 : -1;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_size == 0 && status.st_nlink == 0 &&
                   (fcntl(fd, F_GET_SEALS) & F_SEAL_SEAL) == 0))
        return fd;
    close(fd);
    return -1;
}

static int open_offer(const struct stay *stay, int offered)
{
    int fd = -1;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", proc_live_thread(stay->host.pid));
    DIR *directory = opendir(path);
    if (!directory)
        return -1;
    snprintf(path, sizeof path, "%d", offered);
    if (offered >= 0)
        fd = open_arena(dirfd(directory), path);
    for (struct dirent *entry; offered < 0 && fd < 0 && (entry = readdir(directory));)
        fd = open_arena(dirfd(directory), entry->d_name);
    closedir(directory);
    return fd;
}

/* Gets the stay a spare arena, or else the file that the process offers. False if it offers none
 * yet. */
static bool take_offer(struct stay *stay)
{
    int offered = stay->offered_fd;
    if (offered < 0 && stay->host.runtime && stay->host.memory_fd >= 0 &&
        (offered = (int)host_read_word(&stay->host, HOST_CONTROL(&stay->host, arena_fd)) - 1) < 0)
        return false;
    return spares_take(stay) || (stay->arena_fd = open_offer(stay, offered)) >= 0;
}

/* A process that has been stopped by a signal is waited for as long as it takes. */
static int await_offer(struct stay *stay, struct error *err)
{
    const struct host *host = &stay->host;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC), deadline_ns = start_ns + OFFER_PATIENCE_NS;
    for (int64_t now_ns = start_ns; now_ns < deadline_ns && !stay->dead;
         now_ns = clock_ns(CLOCK_MONOTONIC)) {
        int failure = (int)host_read_word(host, HOST_CONTROL(host, failure));
        if (failure)
            return error_set(err, failure,
                             "process %d could not make livegrind's shared memory: %s", host->pid,
                             strerror(failure));
        if (take_offer(stay))
            return 0;

        struct process_stat process;
        int64_t pause_ns = 20000 + (now_ns - start_ns) / 16;
        if (pause_ns > NS_PER_MS && process_stat(host->pid, &process) && process.state == 'T' &&
            !stay->translator->closing)
            deadline_ns = now_ns + OFFER_PATIENCE_NS;
        nanosleep(
            &(struct timespec){ .tv_nsec = pause_ns < 2 * NS_PER_MS ? pause_ns : 2 * NS_PER_MS },
            NULL);
    }
    return error_set(err, stay->dead ? ESRCH : ETIMEDOUT,
                     "process %d did not come into livegrind's runtime", host->pid);
}

static bool map_new(struct stay *stay)
{
    if (ftruncate(stay->arena_fd, (off_t)stay->layout.size) < 0 ||
        fcntl(stay->arena_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        lseek(stay->arena_fd, 0, SEEK_END) != (off_t)stay->layout.size ||
        !(stay->header = map_linked(stay, 0, stay->layout.heap)))
        return false;

    stay->robust = xcalloc(1, sizeof *stay->robust);
    stay->robust->futex_offset = PAGE_BYTES;
    stay->last_link = stay->robust->list.next = &stay->robust->list;
    link_futex(stay, &stay->header->owner);
    stay->header->config = stay->config;
    return true;
}

int arena_adopt(struct stay *stay, struct error *err)
{
    int rc = await_offer(stay, err);
    if (rc < 0)
        return rc;
    fault_point("attach-offered");
    if (!stay->header && !map_new(stay))
        return error_set(err, errno, "cannot map the memory shared with process %d: %m",
                         stay->host.pid);
    syscall(SYS_set_robust_list, stay->robust, sizeof *stay->robust);
    stay->header->owner = gettid();
    return 0;
}

void arena_inherit(struct stay *stay, struct stay *spare)
{
    struct arena_header *header = spare->header;
    pthread_mutex_lock(&stay->lock);
    stay->config = spare->config;
    stay->layout = spare->layout;
    stay->has_predecessors = spare->has_predecessors;
#define MOVE(field) (stay->field = spare->field, memset(&spare->field, 0, sizeof spare->field))
    MOVE(arena_fd), MOVE(header), MOVE(robust),
        MOVE(last_link); // NOLINT(bugprone-sizeof-expression)
    MOVE(areas), MOVE(objects), MOVE(regions), MOVE(extents_used);
#undef MOVE
    spare->arena_fd = -1;
    pthread_mutex_unlock(&stay->lock);
    header->ready = header->started = header->closed = header->forking = 0;
    header->callers_lost = header->exiting = header->killed = false;
    header->mode = MODE_COUNT;
}

/* Moves on to the next run of pages that are in use, between the header and the areas. */
static bool next_data(const struct stay *stay, struct span *run)
{
    off_t start = lseek(stay->arena_fd, (off_t)(run->end ?: stay->layout.units), SEEK_DATA);
    off_t end = start < 0 ? -1 : lseek(stay->arena_fd, start, SEEK_HOLE);
    off_t areas = (off_t)stay->layout.areas;
    *run = (struct span){ start, end < areas ? end : areas };
    return end >= 0 && run->start < run->end;
}

uint64_t arena_copy_bytes(const struct stay *stay, uint64_t limit)
{
    uint64_t bytes = 0;
    for (struct span run = { 0 }; bytes <= limit && next_data(stay, &run);)
        bytes += run.end - run.start;
    return bytes;
}

bool arena_copy(struct stay *copy, const struct stay *stay, uint64_t limit)
{
    copy->config = stay->config;
    copy->layout = stay->layout;
    copy->arena_fd = memfd_create(ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (copy->arena_fd < 0 || !map_new(copy))
        return false;
    for (struct span run = { 0 }; next_data(stay, &run);) {
        off_t from = (off_t)run.start, to = from;
        size_t size = run.end - run.start;
        if (size > limit ||
            copy_file_range(stay->arena_fd, &from, copy->arena_fd, &to, size, 0) != (ssize_t)size)
            return false;
        limit -= size;
    }
    copy->header->home = stay->header->home;
    copy->header->scripts = stay->header->scripts;
    copy->header->contents = stay->header->contents;
    copy->header->contents.areas = 0;
    copy->header->resumable = true;
    for (size_t i = 0; i < stay->objects.count; i++)
        vector_push(&copy->objects, stay->objects.items[i]);
    for (size_t i = 0; i < stay->regions.count; i++)
        vector_push(&copy->regions, stay->regions.items[i]);
    copy->extents_used = stay->extents_used;
    return true;
}

void arena_disown(struct stay *stay)
{
    syscall(SYS_set_robust_list, NULL, sizeof *stay->robust);
    if (stay->header)
        stay->header->owner = FUTEX_OWNER_DIED;
}

static void baseline_free(struct baseline *baseline)
{
    vector_free(&baseline->counters);
    vector_free(&baseline->meters);
    vector_free(&baseline->sums);
}

void arena_unmap(struct stay *stay)
{
    for (size_t i = 0; i < stay->areas.count; i++) {
        unmap_linked(stay->areas.items[i]->shared, sizeof(struct thread_area));
        baseline_free(&stay->areas.items[i]->baseline);
        baseline_free(&stay->areas.items[i]->handover);
        free(stay->areas.items[i]);
    }
    vector_free(&stay->areas);
    unmap_linked(stay->header, stay->layout.heap);
    free(stay->robust);
    if (stay->arena_fd >= 0)
        close(stay->arena_fd);
}

uint64_t arena_area_offset(const struct stay *stay, uint32_t number)
{
    return stay->layout.areas + (uint64_t)number * stay->layout.area_size;
}

void window_close(struct window *window)
{
    if (window->size > SMALL_WINDOW_BYTES)
        munmap((void *)window->start, window->size);
    else
        free((void *)window->start);
    *window = (struct window){ 0 };
}

bool window_open(struct window *window, const struct stay *stay, uint32_t area_number,
                 uint32_t offset, size_t size, bool whole)
{
    window_close(window);
    off_t position = (off_t)(arena_area_offset(stay, area_number) + offset);
    if (size <= SMALL_WINDOW_BYTES) {
        *window = (struct window){ xrealloc(NULL, size + 1, 1), size };
        return pread(stay->arena_fd, (void *)window->start, size, position) == (ssize_t)size;
    }
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED | (whole ? MAP_POPULATE : 0),
                       stay->arena_fd, position);
    if (start != MAP_FAILED)
        *window = (struct window){ start, size };
    return start != MAP_FAILED;
}

static bool add_area(struct stay *stay)
{
    struct area_view view = {
        .shared = map_linked(stay, arena_area_offset(stay, stay->areas.count),
                             sizeof(struct thread_area)),
    };
    if (!view.shared)
        return false;
    link_futex(stay, &view.shared->attention_word);
    vector_push(&stay->areas, memcpy(xcalloc(1, sizeof view), &view, sizeof view));
    return true;
}

uint32_t arena_update_areas(struct stay *stay)
{
    uint32_t wanted = stay->header->contents.areas;
    pthread_mutex_lock(&stay->lock);
    while (stay->areas.count < wanted && stay->areas.count < RUNTIME_MAX_THREADS && add_area(stay))
        ;
    uint32_t count = stay->areas.count;
    pthread_mutex_unlock(&stay->lock);
    return count;
}

struct area_view *arena_area(struct stay *stay, uint32_t number)
{
    pthread_mutex_lock(&stay->lock);
    struct area_view *view = stay->areas.items[number];
    pthread_mutex_unlock(&stay->lock);
    return view;
}

/* A thread's ids, from this agent's namespace inwards. Returns the one at `depth`, or the last. */
static uint32_t id_in_namespace(pid_t tid, size_t *depth)
{
    char ids[256] = "", *at = ids;
    proc_status_field(tid, "NSpid", ids, sizeof ids);
    uint32_t id = strtoul(at, &at, 10);
    size_t level = 0;
    for (; level < *depth && *at == '\t'; level++)
        id = strtoul(at, &at, 10);
    *depth = level;
    return id;
}

static bool is_thread_or_child(pid_t id, pid_t pid)
{
    struct process_stat process;
    return id == pid || (process_stat(id, &process) && process.parent == pid) ||
           proc_status_number(id, "Tgid", 10, 0) == pid;
}

pid_t arena_host_id(struct stay *stay, uint32_t local_id)
{
    pid_t pid = stay->host.pid, found = 0;
    size_t depth = stay->namespace_depth - 1;
    if (depth == SIZE_MAX && id_in_namespace(pid, &depth))
        stay->namespace_depth = depth + 1;
    if (depth ==
        0) /* the process may name whatever it likes, and must not get the agent to trace it */
        return local_id <= INT32_MAX && is_thread_or_child((pid_t)local_id, pid) ? (pid_t)local_id
                                                                                 : 0;

    struct pid_list candidates = { 0 };
    for (int pass = 0; pass < 2 && !found; pass++) {
        if (pass == 0)
            proc_threads(pid, &candidates);
        else
            proc_descendants(pid, &candidates);
        for (size_t i = candidates.pids.count; i-- > 0 && !found;)
            if (id_in_namespace(candidates.pids.items[i], &(size_t){ depth }) == local_id)
                found = candidates.pids.items[i];
    }
    vector_free(&candidates.pids);
    return found;
}
