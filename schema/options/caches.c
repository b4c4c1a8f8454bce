/* caches.c - the geometry of simulated caches. In a valid one the line size is a power of two of at
 * least 32 bytes, the number of sets is a power of two, and there is more than one line. */
#include "schema/options/caches.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "common/units.h"

#define MIN_LINE 32
#define MAX_LINE (1u << 20)
#define MAX_SIZE ((uint64_t)INT32_MAX)

static uint64_t power_of_two_below(uint64_t n)
{
    return n ? UINT64_C(1) << (63 - __builtin_clzll(n)) : 1;
}

static uint64_t power_of_two_near(uint64_t n)
{
    uint64_t below = power_of_two_below(n);
    return n > below + below / 2 ? 2 * below : below;
}

static uint64_t clamp(uint64_t n, uint64_t low, uint64_t high)
{
    return n < low ? low : n > high ? high : n;
}

/* Keeps the size as well as it can: fewer sets, and as many more ways as makes up for them. */
struct cache_geometry caches_nearest(struct cache_geometry g)
{
    uint64_t line = clamp(power_of_two_near(g.line_size), MIN_LINE, MAX_LINE);
    uint64_t lines = clamp((g.size + line / 2) / line, 2, MAX_SIZE / line);
    uint64_t sets = power_of_two_below(lines / clamp(g.ways, 1, lines));
    uint64_t ways = clamp((lines + sets / 2) / sets, 1, MAX_SIZE / line / sets);
    return (struct cache_geometry){ sets * ways * line, ways, line };
}

static const char *flaw_of(struct cache_geometry g)
{
    if (g.line_size < MIN_LINE || g.line_size > MAX_LINE || (g.line_size & (g.line_size - 1)))
        return "the line size must be a power of two, from 32 bytes to 1 MiB";
    if (g.size <= g.line_size)
        return "the cache must be larger than one line";
    return "size / (ways * line size), the number of sets, must be a power of two";
}

int caches_parse(const char *text, struct cache_geometry *out, struct error *err)
{
    char fields[3][32], rest;
    uint64_t values[3];
    bool good =
        sscanf(text, "%31[^,],%31[^,],%31[^,]%c", fields[0], fields[1], fields[2], &rest) == 3;
    for (int i = 0; good && i < 3; i++)
        good = units_parse_size(fields[i], &values[i], NULL) == 0 && values[i] <= MAX_SIZE;
    if (!good)
        return error_set(err, EINVAL,
                         "'%s' is not a cache geometry; write its size (under 2G), ways and line "
                         "size, like 32768,8,64",
                         text);

    struct cache_geometry g = { values[0], values[1], values[2] }, near = caches_nearest(g);
    if (memcmp(&g, &near, sizeof g) != 0)
        return error_set(err, EINVAL,
                         "%s is impossible: %s; the nearest valid geometry is %u,%u,%u", text,
                         flaw_of(g), near.size, near.ways, near.line_size);
    *out = g;
    return 0;
}

struct cache_geometry caches_fixed(enum cache_level level)
{
    if (level == CACHE_LL)
        return (struct cache_geometry){ 8 << 20, 16, 64 };
    return (struct cache_geometry){ 32 << 10, 8, 64 };
}

static bool read_attribute(int index, const char *name, char word[32])
{
    char path[128];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fscanf(file, "%31s", word) == 1;
    fclose(file);
    return found;
}

static unsigned read_number(int index, const char *name)
{
    char word[32];
    uint64_t value;
    if (!read_attribute(index, name, word) || units_parse_size(word, &value, NULL) < 0)
        return 0;
    return clamp(value, 0, MAX_SIZE);
}

struct cache_geometry caches_of_host(enum cache_level level)
{
    static const char *const types[CACHE_LEVELS] = { "Instruction", "Data", "Unified" };
    struct cache_geometry found = caches_fixed(level);
    unsigned found_depth = 0;
    char type[32];

    for (int index = 0; read_attribute(index, "type", type); index++) {
        if (strcmp(type, types[level]) != 0)
            continue;
        unsigned depth = read_number(index, "level");
        struct cache_geometry g = { read_number(index, "size"),
                                    read_number(index, "ways_of_associativity"),
                                    read_number(index, "coherency_line_size") };
        bool wanted = level == CACHE_LL ? depth > found_depth : depth == 1;
        if (wanted && g.size && g.ways && g.line_size) {
            found = caches_nearest(g);
            found_depth = depth;
        }
    }
    return found;
}
