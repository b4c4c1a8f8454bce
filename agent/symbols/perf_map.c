#include "agent/symbols/perf_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/symbols/locate.h"

#define MAX_MAP_BYTES (INT64_C(2) << 30)

FILE *perf_map_open(const struct image *image)
{
    if (image->temporary_fd < 0)
        return NULL;
    char name[64];
    snprintf(name, sizeof name, "perf-%d.map", image->inner_pid);
    int fd = locate_regular(image->temporary_fd, name, O_NOFOLLOW);
    if (fd < 0)
        return NULL;
    /* Anyone can create a file in /tmp. */
    struct stat status;
    FILE *map = NULL;
    if (fstat(fd, &status) == 0 && (status.st_uid == image->user || status.st_uid == 0) &&
        status.st_size <= MAX_MAP_BYTES)
        map = fdopen(fd, "r");
    if (!map)
        close(fd);
    return map;
}

static bool read_line(FILE *map, char *line, size_t size)
{
    size_t length = 0;
    int c;
    while ((c = getc_unlocked(map)) != EOF && c != '\n')
        if (length < size - 1)
            line[length++] = (char)c;
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    line[length] = '\0';
    return c != EOF || length;
}

static bool take_field(char **at, uint64_t *value)
{
    char *start = *at;
    *value = strtoull(start, at, 16);
    return *at != start && isblank((unsigned char)**at);
}

bool perf_map_next(FILE *map, struct perf_map_entry *entry)
{
    while (read_line(map, entry->name, sizeof entry->name)) {
        char *at = entry->name;
        if (take_field(&at, &entry->start) && take_field(&at, &entry->size)) {
            at += strspn(at, " \t");
            memmove(entry->name, at, strlen(at) + 1);
            return true;
        }
    }
    return false;
}
