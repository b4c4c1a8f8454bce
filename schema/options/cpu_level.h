/* cpu_level.h - the processors that --repeatable can show to a program: the levels of the x86-64
 * psABI, each of which has all of the one before. */
#ifndef SCHEMA_OPTIONS_CPU_LEVEL_H
#define SCHEMA_OPTIONS_CPU_LEVEL_H

enum cpu_level { CPU_UNPINNED, CPU_V1, CPU_V2, CPU_V3, CPU_V4, CPU_HOST };

static inline const char *cpu_level_name(enum cpu_level level)
{
    static const char *const names[] = {
        "", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "host"
    };
    return names[level];
}

#endif
