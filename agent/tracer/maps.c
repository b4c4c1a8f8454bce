#include "agent/tracer/maps.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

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
