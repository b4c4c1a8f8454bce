#include "common/linux/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* PROCMAP_QUERY, which Linux has had since 6.11. */
struct mapping_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    char *name, *build_id;
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)
enum { QUERY_PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC, QUERY_SHARED = 8 };

/* Reads a number and steps over the separator behind it. */
static uint64_t take_number(char **at, int base)
{
    uint64_t value = strtoull(*at, at, base);
    *at += **at != '\0';
    return value;
}

/* start-end rwxp offset major:minor inode path */
static void add_line(struct maps *maps, char *at)
{
    struct mapping m = { 0 };
    m.start = take_number(&at, 16);
    m.end = take_number(&at, 16);
    if (strnlen(at, 5) < 5)
        return;
    m.protection = (at[0] == 'r' ? PROT_READ : 0) | (at[1] == 'w' ? PROT_WRITE : 0) |
                   (at[2] == 'x' ? PROT_EXEC : 0);
    m.shared = at[3] == 's';
    at += 5;
    m.offset = take_number(&at, 16);
    unsigned major = take_number(&at, 16), minor = take_number(&at, 16);
    m.device = makedev(major, minor);
    m.inode = take_number(&at, 10);
    at += strspn(at, " ");
    at[strcspn(at, "\n")] = '\0';
    m.path = xstrdup(at);

    /* A mapping that grows between two reads is listed again: the later line is right. */
    while (maps->list.count && maps->list.items[maps->list.count - 1].end > m.start)
        free(maps->list.items[--maps->list.count].path);
    vector_push(&maps->list, m);
}

int maps_read(pid_t tid, struct maps *maps, struct error *err)
{
    *maps = (struct maps){ 0 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    FILE *file = fopen(path, "re");
    if (!file && errno != ENOENT && errno != ESRCH)
        return error_set(err, errno, "cannot read %s: %s", path, strerror(errno));
    if (file) {
        char *line = NULL;
        size_t capacity = 0;
        while (getline(&line, &capacity, file) > 0)
            add_line(maps, line);
        free(line);
        fclose(file);
    }
    return maps->list.count ? 0 : error_set(err, ESRCH, "process %d has ended", tid);
}

static bool query(int fd, uint64_t address, struct maps *maps)
{
    char name[PATH_MAX] = "";
    struct mapping_query q = { sizeof q, .address = address, .name_size = sizeof name,
                               .name = name };
    if (ioctl(fd, QUERY_MAPPING, &q) < 0 ||
        strchr(name, '\n')) /* which the list spells otherwise */
        return false;
    vector_push(&maps->list, (struct mapping){ q.start, q.end, q.offset, makedev(q.major, q.minor),
                                               q.inode, q.flags & QUERY_PROTECTION,
                                               q.flags & QUERY_SHARED, xstrdup(name) });
    return true;
}

int maps_read_at(pid_t tid, const uint64_t *addresses, size_t count, struct maps *maps,
                 struct error *err)
{
    *maps = (struct maps){ 0 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool answered = fd >= 0;
    for (size_t i = 0; i < count && answered; i++)
        answered = maps_find(maps, addresses[i]) || query(fd, addresses[i], maps);
    if (fd >= 0)
        close(fd);
    if (answered)
        return 0;
    maps_free(maps);
    return maps_read(tid, maps, err);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    size_t low = 0, high = maps->list.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct mapping *m = &maps->list.items[middle];
        if (address < m->start)
            high = middle;
        else if (address >= m->end)
            low = middle + 1;
        else
            return m;
    }
    return NULL;
}

void maps_free(struct maps *maps)
{
    for (size_t i = 0; i < maps->list.count; i++)
        free(maps->list.items[i].path);
    vector_free(&maps->list);
}
