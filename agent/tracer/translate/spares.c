#include "agent/tracer/translate/spares.h"

#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/tracer/translate/doubts.h"
#include "agent/tracer/translate/examine.h"
#include "common/clock.h"
#include "common/linux/proc.h"

#define CHILD_PATIENCE_NS (60 * NS_PER_SECOND)
#define OFF_PATIENCE_NS (600 * NS_PER_SECOND)
/* A process that waits for its arena stands still, and in the end goes on without being counted. */
#define HARVEST_PATIENCE_NS (20 * NS_PER_MS)
enum {
    MAX_SPARES = 64,
    MAX_SPARE_BYTES = 512 << 20, /* in all */
    MAX_COPY_BYTES = 16 << 20, /* the parent stands still for about half a millisecond a megabyte */
    MAX_OBJECTS = 1024,        /* each child's generated code adds one */
    /* Of the children that end between two dumps, these have a part each. The rest share one. */
    FEWEST_APART = 8,
    MOST_APART = 64,
    MOST_BLOCKS_APART =
        1 << 18, /* that their arenas have in all, since each takes time to harvest */
};

/* Whether it asks for nothing that keeps state about one process in the arena. */
static bool is_plain(const struct arena_config *config)
{
    struct arena_config plain;
    memset(&plain, 0, sizeof plain);
    memcpy(&plain, config, offsetof(struct arena_config, separate_threads));
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zeroed
    return memcmp(&plain, config, sizeof plain) == 0 && !(config->events & EVENTS_WATCHED);
}

static uint64_t spare_bytes(const struct translator *tr)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < tr->spares.count; i++)
        bytes += tr->spares.items[i]->memory_bytes;
    return bytes;
}

static bool may_become_spare(const struct stay *stay, uint64_t bytes)
{
    const struct translator *tr = stay->translator;
    return stay->header->leave_reason == LEAVE_NONE && !stay->header->breakpoint_count &&
           is_plain(&stay->config) && stay->options_serial == tr->options_serial && !tr->closing &&
           stay->objects.count < MAX_OBJECTS && tr->spares.count < MAX_SPARES &&
           spare_bytes(tr) + bytes <= MAX_SPARE_BYTES;
}

/* A process that died before it started has not acted on the doubts, which are told only once. */
static bool can_serve_again(struct stay *stay)
{
    const struct arena_header *header = stay->header;
    stay->memory_bytes = stay_measure_memory(stay);
    return header->started && header->resumable &&
           (header->closed || (stay->dead && stay->heir_of)) &&
           may_become_spare(stay, stay->memory_bytes);
}

static void add_spare(struct stay *spare)
{
    spare->references++;
    spare->stopped_ns = clock_ns(CLOCK_MONOTONIC);
    vector_push(&spare->translator->spares, spare);
}

/* All that a process could give up and take back while it is native. The caller frees it. */
static char *describe_privileges(pid_t pid)
{
    static const char *const fields[] = { "\nUid:", "\nGid:", "\nGroups:", "\nCapEff:" };
    static const char *const links[] = { "root", "ns/user", "ns/mnt", "ns/net" };
    struct buffer status = { 0 }, text = { 0 };
    bool known = proc_read(pid, "status", &status) == 0;
    for (size_t i = 0; known && i < COUNT_OF(fields); i++) {
        const char *line = strstr(status.data, fields[i]) ?: "\n";
        buffer_append(&text, line, 1 + strcspn(line + 1, "\n"));
    }
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        struct stat file = { 0 };
        char *path = xasprintf("/proc/%d/%s", pid, links[i]);
        stat(path, &file);
        buffer_printf(&text, " %lu:%lu", file.st_dev, file.st_ino);
        free(path);
    }
    buffer_free(&status);
    return text.data;
}

/* So that the children of the next `on` find the spares of the last one's. */
static void continue_lineage(struct stay *stay, const struct stay *spare)
{
    char *now = spare->privileges ? describe_privileges(stay->host.pid) : NULL;
    if (now && strcmp(now, spare->privileges) == 0) {
        stay->lineage = spare->lineage;
        stay->has_forked = true;
    }
    free(now);
}

static bool is_shown_apart(const struct stay *child)
{
    struct translator *tr = child->translator;
    tr->ended.children++;
    tr->ended.blocks += child->header->contents.blocks;
    return tr->ended.children <= (tr->ended.blocks > MOST_BLOCKS_APART ? FEWEST_APART : MOST_APART);
}

void spares_retire(struct stay *stay)
{
    struct translator *tr = stay->translator;
    bool kept = can_serve_again(stay);
    pthread_cond_broadcast(&tr->retired);
    if (stay->header->closed)
        stay->heir_of = 0;
    if (kept && stay->heir_of && !tr->file_for_each && !is_shown_apart(stay))
        harvest_postpone(stay);
    else if (stay_keeping(stay))
        harvest_stay(stay, &tr->kept, !kept);
    if (!kept)
        return;
    if (stay->header->closed && stay->has_forked)
        stay->privileges = describe_privileges(stay->host.pid);
    add_spare(stay);
}

/* How many of a lineage's children are about to leave a spare behind, and about to take one. */
struct turnover {
    int ending, arriving;
};

static struct turnover turnover_of(struct translator *tr, uint64_t lineage)
{
    struct turnover turnover = { 0 };
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; lineage && i < tr->stays.count; i++) {
        const struct stay *stay = tr->stays.items[i];
        if (stay->heir_of != lineage)
            continue;
        turnover.arriving += stay->phase == STAY_ARRIVING;
        turnover.ending += stay->phase == STAY_OPEN && stay->running && stay->header->resumable;
    }
    pthread_mutex_unlock(&tr->lock);
    return turnover;
}

static bool has_spare_for_child(const struct stay *parent)
{
    struct translator *tr = parent->translator;
    struct turnover turnover = turnover_of(tr, parent->lineage);
    int spares = turnover.ending;
    for (size_t i = 0; i < tr->spares.count; i++)
        spares += tr->spares.items[i]->heir_of == parent->lineage;
    return spares > turnover.arriving;
}

static void copy_for_child(const struct stay *parent, uint64_t lockings)
{
    struct translator *tr = parent->translator;
    uint64_t bytes = arena_copy_bytes(parent, MAX_COPY_BYTES);
    if (bytes > MAX_COPY_BYTES || !may_become_spare(parent, bytes) ||
        examine_headroom(parent->host.pid) < 16 * bytes)
        return;
    struct stay *copy = stay_new(tr, parent->host.pid);
    copy->host.runtime = parent->host.runtime;
    copy->options_serial = parent->options_serial;
    copy->heir_of = parent->lineage;
    copy->memory_bytes = bytes;
    if (arena_copy(copy, parent, MAX_COPY_BYTES) && parent->header->lockings == lockings)
        add_spare(copy);
    stay_release(copy);
}

void spares_provide(const struct stay *parent, uint64_t lockings)
{
    struct translator *tr = parent->translator;
    if (parent->header->lockings != lockings || parent->header->mode == MODE_LEAVE ||
        pthread_mutex_trylock(&tr->counts_lock) != 0)
        return;
    if (!has_spare_for_child(parent))
        copy_for_child(parent, lockings);
    pthread_mutex_unlock(&tr->counts_lock);
}

void spares_end_lineage(struct stay *stay)
{
    stay->heir_of = 0;
    stay->lineage = ++stay->translator->lineages;
}

void spares_harvest(struct translator *tr, struct tally *tally)
{
    for (size_t i = 0; i < tr->spares.count; i++)
        if (!tally || tally->events == tr->spares.items[i]->config.events)
            harvest_stay(tr->spares.items[i], tally, false);
    tr->ended.children = tr->ended.blocks = 0;
}

static struct stay *remove_spare(struct translator *tr, size_t at)
{
    struct stay *spare = tr->spares.items[at];
    memmove(&tr->spares.items[at], &tr->spares.items[at + 1],
            (--tr->spares.count - at) * sizeof(struct stay *));
    return spare;
}

static void discard(struct stay *spare)
{
    harvest_stay(spare, stay_keeping(spare), true);
    stay_release(spare);
}

void spares_expire(struct translator *tr)
{
    bool pressed = tr->spares.count && examine_headroom(tr->root) < 2 * spare_bytes(tr);
    for (size_t i = tr->spares.count; i-- > 0;) {
        const struct stay *spare = tr->spares.items[i];
        int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - spare->stopped_ns;
        if (pressed ||
            (spare->heir_of ? waited_ns > CHILD_PATIENCE_NS
                            : waited_ns > OFF_PATIENCE_NS || host_has_changed(&spare->host)))
            discard(remove_spare(tr, i));
    }
}

void spares_free(struct translator *tr)
{
    while (tr->spares.count)
        discard(remove_spare(tr, tr->spares.count - 1));
    vector_free(&tr->spares);
}

static bool fits(const struct stay *spare, const struct stay *stay, const struct arena_offer *offer)
{
    bool same_process =
        !spare->heir_of && spare->host.pid == stay->host.pid && !host_has_changed(&spare->host);
    return (stay->heir_of ? spare->heir_of == stay->heir_of : same_process) &&
           spare->host.runtime == stay->host.runtime &&
           spare->options_serial == stay->options_serial &&
           spare->config.memory_cap / 2 <= stay->config.memory_cap &&
           memcmp(&spare->header->home, &offer->home, sizeof offer->home) == 0;
}

/* The one with the most code; or else the newest, which is likeliest to be in the processor's
 * caches. */
static struct stay *take(const struct stay *stay, const struct arena_offer *offer)
{
    struct translator *tr = stay->translator;
    struct stay **spares = tr->spares.items, **best = NULL;
    for (struct stay **each = spares; each < spares + tr->spares.count; each++)
        if (fits(*each, stay, offer) &&
            (!best || (*each)->header->contents.units >= (*best)->header->contents.units))
            best = each;
    return best ? remove_spare(tr, best - spares) : NULL;
}

static bool send_descriptor(int socket, int fd)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof fd)] = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
                              .msg_iovlen = 1,
                              .msg_control = space,
                              .msg_controllen = sizeof space };
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){ CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

/* The process names the descriptor, and must not get the agent to write to some other socket. */
static int take_socket(pid_t pid, int number)
{
    struct ucred peer;
    int pidfd = pidfd_open(pid, 0), socket = pidfd < 0 ? -1 : pidfd_getfd(pidfd, number, 0);
    if (pidfd >= 0)
        close(pidfd);
    if (socket < 0 ||
        (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
         peer.pid == pid))
        return socket;
    close(socket);
    return -1;
}

bool spares_take(struct stay *stay)
{
    struct translator *tr = stay->translator;
    struct arena_offer offer;
    if (!memory_read(stay->host.memory_fd, HOST_CONTROL(&stay->host, offer), &offer,
                     sizeof offer) ||
        !offer.socket)
        return false;
    int64_t until_ns = clock_ns(CLOCK_REALTIME) + HARVEST_PATIENCE_NS;
    struct timespec until = { until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND };
    if (pthread_mutex_timedlock(&tr->counts_lock, &until))
        return false;
    struct stay *spare;
    while (!(spare = take(stay, &offer)) && turnover_of(tr, stay->heir_of).ending &&
           pthread_cond_timedwait(&tr->retired, &tr->counts_lock, &until) == 0)
        ;
    int socket = spare ? take_socket(stay->host.pid, offer.socket - 1) : -1;
    if (socket >= 0) {
        continue_lineage(stay, spare);
        arena_inherit(stay, spare);
        stay_release(spare);
    } else if (spare) {
        discard(spare);
    }
    pthread_mutex_unlock(&tr->counts_lock);
    if (socket < 0)
        return false;
    doubts_list(stay);
    stay->spare_socket = socket;
    return true;
}

void spares_send(struct stay *stay)
{
    if (stay->spare_socket < 0)
        return;
    /* If this fails the process does not start, which is reported. */
    send_descriptor(stay->spare_socket, stay->arena_fd);
    close(stay->spare_socket);
}
