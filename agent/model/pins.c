#include "agent/model/pins.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "agent/model/processor.h"

enum { A, C, D, B }; /* among the general registers */
enum { CARRY = 1, ARITHMETIC = 0x8d5, CHUNK_WORDS = 64 };
enum { DEVICE_RANDOM = 1 << 8 | 8, DEVICE_URANDOM = 1 << 8 | 9 };

/* The nth word of a stream, by SplitMix64. */
static uint64_t word_of(uint64_t seed, uint64_t nth)
{
    uint64_t word = seed + nth * 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static uint64_t draw_word(const struct pinned *p)
{
    return word_of(p->pins->seed, ++p->state->drawn);
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

struct pins pins_inherit(const struct pins *parent, uint32_t nth)
{
    struct pins pins = *parent;
    if (pins.level)
        pins.seed = word_of(parent->seed, -(uint64_t)nth); /* a word that the parent never draws */
    return pins;
}

void pins_draw(const struct pinned *p, uint64_t address, uint64_t size)
{
    uint64_t words[CHUNK_WORDS];
    for (uint64_t done = 0, part; done < size; done += part) {
        part = smaller(size - done, sizeof words);
        for (uint64_t i = 0; i * sizeof *words < part; i++)
            words[i] = draw_word(p);
        p->write(p->context, address + done, words, part);
    }
}

struct insn_pins pins_of_insn(const struct pins *pins, const ZydisDecodedInstruction *insn)
{
    if (!pins->level)
        return (struct insn_pins){ 0 };
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
    case ZYDIS_MNEMONIC_RDPID:
    case ZYDIS_MNEMONIC_RDTSCP:
        return (struct insn_pins){ .emulated = true };
    case ZYDIS_MNEMONIC_XGETBV:
        return (struct insn_pins){ .emulated = pins->level != CPU_HOST };
    case ZYDIS_MNEMONIC_RDTSC:
        return (struct insn_pins){ .tells = SEEN_CLOCK };
    default:
        break;
    }
    enum cpu_level needed = processor_level_needed(insn);
    return (struct insn_pins){
        .narrowed = pins->level != CPU_HOST && (insn->meta.category == ZYDIS_CATEGORY_XSAVE ||
                                                insn->meta.category == ZYDIS_CATEGORY_XSAVEOPT),
        .tells = needed > pins->level ? sighting_of_level(needed) : 0,
    };
}

/* rdrand, rdseed and rdpid are 0f c7 and a ModRM byte. Only rdpid has the prefix f3. */
static void read_into_register(const struct pinned *p, const uint8_t *bytes, unsigned length,
                               uint64_t general[16], uint64_t *flags)
{
    enum { REX = 0x40, REX_W = 8, REX_B = 1 };
    unsigned prefixes = length - 3;
    unsigned rex = prefixes && (bytes[prefixes - 1] & 0xf0) == REX ? bytes[prefixes - 1] : 0;
    uint64_t *target = &general[(rex & REX_B) << 3 | (bytes[length - 1] & 7)];
    bool narrow = false, is_rdpid = false;
    for (unsigned i = 0; i < prefixes; i++) {
        narrow |= bytes[i] == 0x66;
        is_rdpid |= bytes[i] == 0xf3;
    }
    if (is_rdpid) {
        *target = 0;
        return;
    }
    uint64_t word = draw_word(p);
    *target = rex & REX_W ? word
              : narrow    ? (*target & ~0xffffull) | (uint16_t)word
                          : (uint32_t)word;
    *flags = (*flags & ~(uint64_t)ARITHMETIC) | CARRY;
}

static void set_pair(uint64_t general[16], uint64_t value)
{
    general[A] = (uint32_t)value;
    general[D] = value >> 32;
}

void pins_emulate(const struct pinned *p, uint64_t app_pc, unsigned length, uint64_t general[16],
                  uint64_t *flags, uint64_t fs_base)
{
    enum { CPUID = 0x0fa2, XGETBV = 0x01d0, RDTSCP = 0x01f9 }; /* their last two bytes */
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    if (!p->read(p->context, app_pc, bytes, length))
        return;
    unsigned ending = bytes[length - 2] << 8 | bytes[length - 1];
    if (ending == CPUID) {
        struct cpuid_answer answer =
            processor_cpuid(p->pins->level, (uint32_t)general[A], (uint32_t)general[C]);
        general[A] = answer.eax, general[B] = answer.ebx;
        general[C] = answer.ecx, general[D] = answer.edx;
        /* A C library asks before it sets up thread-local storage. */
        p->state->seen |= fs_base ? SEEN_QUESTION : 0;
    } else if (ending == XGETBV) {
        set_pair(general, processor_state_components(p->pins->level));
    } else if (ending == RDTSCP) {
        set_pair(general, __builtin_ia32_rdtsc());
        general[C] = 0;
        p->state->seen |= SEEN_CLOCK;
    } else {
        read_into_register(p, bytes, length, general, flags);
    }
}

static bool names(const struct pinned *p, uint64_t address, const char *path)
{
    char given[64];
    size_t size = 1;
    while (path[size - 1])
        size++;
    return p->read(p->context, address, given, size) && __builtin_memcmp(given, path, size) == 0;
}

static struct call_pins before_open(const struct pinned *p, uint64_t name, int flags)
{
    static const char *const paths[PINNED_FILES] = {
        [PINNED_ONLINE] = "/sys/devices/system/cpu/online",
        [PINNED_POSSIBLE] = "/sys/devices/system/cpu/possible",
        [PINNED_PRESENT] = "/sys/devices/system/cpu/present",
        [PINNED_MAPS] = "/proc/self/maps",
    };
    if (flags & (O_ACCMODE | O_PATH | O_DIRECTORY))
        return (struct call_pins){ 0 };
    for (enum pinned_file file = PINNED_NONE + 1; file < PINNED_FILES; file++)
        if (names(p, name, paths[file]))
            return (struct call_pins){ .file = file,
                                       .name = name,
                                       .flags = MFD_ALLOW_SEALING |
                                                (flags & O_CLOEXEC ? MFD_CLOEXEC : 0) };
    return (struct call_pins){ 0 };
}

/* The one processor that the program knows of need not be among those that it may really use. */
static long set_affinity(const struct pinned *p, uint32_t size, uint64_t mask)
{
    uint8_t first = 0;
    if (size && !p->read(p->context, mask, &first, sizeof first))
        return -EFAULT;
    return first & 1 ? 0 : -EINVAL;
}

struct call_pins pins_before_call(const struct pinned *p, long number, const uint64_t a[6])
{
    switch (number) {
    case SYS_open:
        return before_open(p, a[0], (int)a[1]);
    case SYS_openat:
        return before_open(p, a[1], (int)a[2]);
    case SYS_sched_setaffinity:
        return (struct call_pins){ .answered = true, .answer = set_affinity(p, a[1], a[2]) };
    case SYS_rseq: /* the kernel would write the real processor's number into the program */
        return (struct call_pins){ .answered = true, .answer = -ENOSYS };
    default:
        return (struct call_pins){ 0 };
    }
}

static bool is_random(const struct pinned *p, uint64_t fd)
{
    uint64_t device = p->device(p->context, (int)fd);
    return device == DEVICE_RANDOM || device == DEVICE_URANDOM;
}

static void draw_scattered(const struct pinned *p, uint64_t vector, uint64_t size)
{
    for (struct iovec part; size && p->read(p->context, vector, &part, sizeof part);
         vector += sizeof part) {
        part.iov_len = smaller(part.iov_len, size);
        pins_draw(p, (uint64_t)part.iov_base, part.iov_len);
        size -= part.iov_len;
    }
}

static void store(const struct pinned *p, uint64_t address, uint64_t value, size_t size)
{
    if (address)
        p->write(p->context, address, &value, size);
}

static void note_thread(const struct pinned *p, long number, uint64_t argument)
{
    uint64_t flags = argument;
    if (number == SYS_clone || p->read(p->context, argument, &flags, sizeof flags))
        p->state->seen |= flags & CLONE_THREAD ? SEEN_THREADS : 0;
}

long pins_after_call(const struct pinned *p, long number, const uint64_t a[6], long result)
{
    if (result < 0)
        return result;
    switch (number) {
    case SYS_getrandom:
        pins_draw(p, a[0], result);
        break;
    case SYS_read:
    case SYS_pread64:
        if (result && is_random(p, a[0]))
            pins_draw(p, a[1], result);
        break;
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
        if (result && is_random(p, a[0]))
            draw_scattered(p, a[1], result);
        break;
    case SYS_sched_getaffinity:
        for (long offset = 0; offset < result; offset += sizeof(uint64_t))
            store(p, a[2] + offset, offset == 0, sizeof(uint64_t));
        return sizeof(uint64_t);
    case SYS_getcpu:
        store(p, a[0], 0, sizeof(uint32_t));
        store(p, a[1], 0, sizeof(uint32_t));
        break;
    case SYS_clock_gettime:
    case SYS_gettimeofday:
    case SYS_time:
    case SYS_times:
        p->state->seen |= SEEN_CLOCK;
        break;
    case SYS_clone:
    case SYS_clone3:
        note_thread(p, number, a[0]);
        break;
    default:
        break;
    }
    return result;
}
