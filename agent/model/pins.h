/* pins.h - what --repeatable answers in place of the processor and the kernel: chance, the
 * processor's model, and the number of processors. Both engines take their answers from here.
 * Freestanding. */
#ifndef AGENT_MODEL_PINS_H
#define AGENT_MODEL_PINS_H

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/options/cpu_level.h"

/* Fixed for as long as a process runs one program. All zeroes pins nothing. */
struct pins {
    uint64_t seed;
    uint64_t loader; /* code from here up is the dynamic linker's */
    /* From the floor to the ceiling lies the vDSO, and whatever else differs in size between hosts.
     * The program's own mappings begin below it. */
    uint64_t floor, ceiling;
    uint64_t level; /* enum cpu_level */
};

/* What the program has done that its profile should mention. */
enum sighting {
    SEEN_CLOCK = 1 << 0,
    SEEN_THREADS = 1 << 1,
    SEEN_QUESTION = 1 << 2, /* it has used cpuid itself, after its C library had started */
    SEEN_LAPSE = 1 << 3,    /* some of it ran without the pins */
    SEEN_V2 = 1 << 4,       /* an instruction beyond its level; a bit for each up to CPU_HOST */
};

static inline unsigned sighting_of_level(enum cpu_level level)
{
    return SEEN_V2 << (level - CPU_V2);
}

struct pins_state {
    _Atomic uint64_t drawn; /* words of chance */
    _Atomic uint32_t seen;
};

/* A process, as its engine reaches it. Only memory that the kernel has just written is written. */
struct pinned {
    const struct pins *pins;
    struct pins_state *state;
    void *context;
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void (*write)(void *context, uint64_t address, const void *bytes, size_t size);
    /* The number of the character device that is open as fd, or 0. */
    uint64_t (*device)(void *context, int fd);
};

static inline struct pins pins_first(enum cpu_level level)
{
    return (struct pins){ .seed = level != CPU_UNPINNED, .level = level };
}

/* For the nth child or new program of a process. Each has chance of its own. */
struct pins pins_inherit(const struct pins *parent, uint32_t nth);
void pins_draw(const struct pinned *p, uint64_t address, uint64_t size);

struct insn_pins {
    bool emulated; /* by pins_emulate() */
    bool narrowed; /* an xsave or xrstor, which is to run with only the low byte of rax */
    uint8_t tells; /* enum sighting */
};

struct insn_pins pins_of_insn(const struct pins *pins, const ZydisDecodedInstruction *insn);
/* Does the work of the instruction at app_pc. `general` is in the order of the encoding. */
void pins_emulate(const struct pinned *p, uint64_t app_pc, unsigned length, uint64_t general[16],
                  uint64_t *flags, uint64_t fs_base);

/* What an instruction that `tells` adds to what has been seen. The dynamic linker always times
 * itself, and does nothing with the result. */
static inline unsigned pins_news(const struct pins *pins, const struct pins_state *state,
                                 unsigned tells, uint64_t app_pc)
{
    return tells & ~state->seen & ~(app_pc >= pins->loader ? SEEN_CLOCK : 0);
}

enum pinned_file {
    PINNED_NONE,
    PINNED_ONLINE,
    PINNED_POSSIBLE,
    PINNED_PRESENT,
    PINNED_MAPS,
    PINNED_FILES
};

/* What is to become of a system call. With neither `answered` nor a file, it is made as it is. */
struct call_pins {
    bool answered;
    long answer;
    /* It opens this file, and gets memfd_create(name, flags) with the pinned text instead. */
    enum pinned_file file;
    uint64_t name, flags;
};

struct call_pins pins_before_call(const struct pinned *p, long number, const uint64_t a[6]);
/* Replaces what a call has delivered. Returns its new result. */
long pins_after_call(const struct pinned *p, long number, const uint64_t a[6], long result);

#endif
