#include "agent/tracer/pinning.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/abi/arena.h"
#include "agent/model/processor.h"
#include "common/buffer.h"
#include "common/fault.h"
#include "common/linux/maps.h"
#include "common/linux/proc.h"

enum { ROOM_BYTES = 16 << 20, RANDOM_BYTES = 16, MOST_AUXILIARY_BYTES = 1024 };

typedef VECTOR(uint64_t) word_table;

int pinning_check_host(enum cpu_level level, struct error *err)
{
    if (level == CPU_UNPINNED || level == CPU_HOST)
        return 0;
    enum cpu_level highest =
        processor_highest_level(fault_is_chosen("old-processor") ? CPU_V2 : CPU_HOST);
    if (level <= highest)
        return 0;
    return error_set(err, ENOTSUP,
                     "--repeatable: this host's processor lacks features of %s; give --cpu=%s "
                     "here, and wherever the counts are to be the same",
                     cpu_level_name(level), cpu_level_name(highest));
}

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    return pread(((struct remote *)context)->memory_fd, bytes, size, (off_t)address) ==
           (ssize_t)size;
}

static bool put_memory(const struct remote *remote, uint64_t address, const void *bytes,
                       size_t size)
{
    return pwrite(remote->memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

static void write_memory(void *context, uint64_t address, const void *bytes, size_t size)
{
    put_memory(context, address, bytes, size);
}

static uint64_t device_of(void *context, int fd)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ((struct remote *)context)->tid, fd);
    return stat(path, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

struct pinned pinning_reach(struct remote *remote, const struct pins *pins,
                            struct pins_state *state)
{
    return (struct pinned){ pins, state, remote, read_memory, write_memory, device_of };
}

/* The kernel maps the vDSO and its data last, just below the dynamic linker. */
static void find_room(pid_t tid, struct pins *pins)
{
    struct maps maps;
    struct error ignored;
    pins->floor = pins->ceiling = 0;
    maps_read(tid, &maps, &ignored);
    for (const struct mapping *m = maps.list.items; m < maps.list.items + maps.list.count; m++)
        if (strcmp(m->path, "[vdso]") == 0 || strncmp(m->path, "[vvar", strlen("[vvar")) == 0)
            pins->ceiling = m->end;
    if (pins->ceiling > 2ull * ROOM_BYTES)
        pins->floor = (pins->ceiling - ROOM_BYTES / 2) & -(uint64_t)ROOM_BYTES;
    maps_free(&maps);
}

/* Reads argc, the two lists of pointers, and the auxiliary vector. Returns the position of that, or
 * 0. */
static size_t read_tables(struct remote *remote, uint64_t sp, word_table *table)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    size_t auxiliary = 0, lists = 0;
    for (;;) {
        uint64_t address = sp + table->count * sizeof *words;
        size_t size = PAGE_BYTES - address % PAGE_BYTES;
        if (!read_memory(remote, address, words, size))
            return 0;
        for (size_t i = 0; i < size / sizeof *words; i++) {
            size_t position = table->count;
            vector_push(table, words[i]);
            if (auxiliary && (position - auxiliary) % 2 && table->items[position - 1] == AT_NULL)
                return auxiliary;
            if (!auxiliary && position && !words[i] && ++lists == 2)
                auxiliary = position + 1;
        }
    }
}

static const uint64_t *find_entry(const uint64_t *entries, uint64_t type)
{
    for (; entries[0] != AT_NULL; entries += 2)
        if (entries[0] == type)
            return &entries[1];
    return NULL;
}

static uint64_t entry_value(const uint64_t *entries, uint64_t type)
{
    const uint64_t *value = find_entry(entries, type);
    return value ? *value : 0;
}

static void add_entry(word_table *table, uint64_t type, uint64_t value)
{
    vector_push(table, type);
    vector_push(table, value);
}

/* It has no vDSO, whose code is the kernel's and which has chance and a processor's number of its
 * own. The C library then makes system calls. */
static void add_auxiliary_vector(word_table *table, const uint64_t *real, enum cpu_level level)
{
    static const uint64_t kept[] = { AT_PAGESZ, AT_CLKTCK, AT_PHDR,   AT_PHENT,  AT_PHNUM,
                                     AT_BASE,   AT_FLAGS,  AT_ENTRY,  AT_UID,    AT_EUID,
                                     AT_GID,    AT_EGID,   AT_SECURE, AT_RANDOM, AT_PLATFORM,
                                     AT_EXECFN, AT_EXECFD };
    uint64_t signal_stack = entry_value(real, AT_MINSIGSTKSZ);
    add_entry(table, AT_MINSIGSTKSZ,
              signal_stack > PROCESSOR_SIGNAL_STACK_BYTES ? signal_stack
                                                          : PROCESSOR_SIGNAL_STACK_BYTES);
    add_entry(table, AT_HWCAP, processor_cpuid(level, 1, 0).edx);
    add_entry(table, AT_HWCAP2, level == CPU_HOST ? entry_value(real, AT_HWCAP2) : 0);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (find_entry(real, kept[i]))
            add_entry(table, kept[i], entry_value(real, kept[i]));
    add_entry(table, AT_NULL, 0);
}

/* `top` is where the tables would begin without an auxiliary vector. The copy goes below the
 * original, so that the program has a whole one at every moment, unless it is so large that the
 * stack does not yet reach that far. */
static void move_tables(const struct remote *remote, const word_table *table, uint64_t top,
                        struct user_regs_struct *regs)
{
    size_t size = table->count * sizeof *table->items;
    uint64_t below = (size + MOST_AUXILIARY_BYTES + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
    if (put_memory(remote, top - below, table->items, size))
        regs->rsp = top - below;
    else if (put_memory(remote, top - MOST_AUXILIARY_BYTES, table->items, size))
        regs->rsp = top - MOST_AUXILIARY_BYTES;
    ptrace(PTRACE_POKEUSER, remote->tid, offsetof(struct user, regs.rsp), regs->rsp);
}

void pinning_begin_program(struct remote *remote, struct pins *pins, struct user_regs_struct *regs)
{
    word_table real = { 0 }, table = { 0 };
    find_room(remote->tid, pins);
    size_t auxiliary = read_tables(remote, regs->rsp, &real);
    if (auxiliary) {
        const uint64_t *entries = real.items + auxiliary;
        struct pins first = pins_inherit(pins, 0);
        struct pinned pinned = pinning_reach(remote, &first, &(struct pins_state){ 0 });
        pins_draw(&pinned, entry_value(entries, AT_RANDOM), RANDOM_BYTES);
        pins->loader = entry_value(entries, AT_BASE) ?: UINT64_MAX;
        for (size_t i = 0; i < auxiliary; i++)
            vector_push(&table, real.items[i]);
        add_auxiliary_vector(&table, entries, pins->level);
        move_tables(remote, &table, regs->rsp + (real.count - auxiliary) * sizeof *entries, regs);
    }
    vector_free(&real);
    vector_free(&table);
}

static bool differs_by_host(const char *line, uint64_t start, const struct pins *pins)
{
    return (start >= pins->floor && start < pins->ceiling) ||
           strstr(line, " /memfd:" ARENA_NAME " (deleted)");
}

/* glibc parses this file for a stack's bounds, which every Rust program asks for. Each run of
 * mappings that differ by host becomes one line with round bounds, and so still looks taken. */
static void describe_mappings(pid_t tid, const struct pins *pins, struct buffer *text)
{
    struct buffer real = { 0 };
    uint64_t shown_end = 0, hidden_start = 0;
    proc_read(tid, "maps", &real);
    for (char *rest = real.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        char *dash;
        uint64_t start = strtoull(line, &dash, 16), round = start & ~(uint64_t)UINT32_MAX;
        if (differs_by_host(line, start, pins)) {
            hidden_start = hidden_start ?: round > shown_end ? round : shown_end ?: start;
            continue;
        }
        if (hidden_start)
            buffer_printf(text, "%08" PRIx64 "-%08" PRIx64 " ---p 00000000 00:00 0 \n",
                          hidden_start, start);
        buffer_printf(text, "%s\n", line);
        hidden_start = 0;
        shown_end = strtoull(dash + 1, NULL, 16);
    }
    buffer_free(&real);
}

/* The process names the descriptor, and must not get the agent to change some other file. */
static int open_empty_memfd(pid_t tid, int number)
{
    static const char expected[] = "/memfd:";
    char path[64], target[sizeof expected] = "";
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, number);
    bool named = readlink(path, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
    int fd = named ? open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_size == 0 && status.st_nlink == 0 &&
                   fcntl(fd, F_GET_SEALS) >= 0))
        return fd;
    close(fd);
    return -1;
}

/* Threads still run side by side, so a second processor is there but offline: Java 8 leaves the
 * lock prefix out on a machine that can have only one. */
bool pinning_fill_file(pid_t tid, int number, enum pinned_file file, const struct pins *pins)
{
    struct buffer text = { 0 };
    int fd = open_empty_memfd(tid, number);
    if (fd < 0)
        return false;
    if (file == PINNED_MAPS)
        describe_mappings(tid, pins, &text);
    else
        buffer_printf(&text, "%s\n", file == PINNED_ONLINE ? "0" : "0-1");
    bool filled = text.size && write(fd, text.data, text.size) == (ssize_t)text.size;
    close(fd);
    buffer_free(&text);
    return filled;
}
