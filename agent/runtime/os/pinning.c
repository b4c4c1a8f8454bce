#include "agent/runtime/os/pinning.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "agent/runtime/cache/units.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

/* Within what the sanitizers leave to a program, and 1.5 TB below its first mapping. */
#define FAR_AWAY 0x7e8000000000

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)context;
    return app_read(bytes, address, size);
}

static void write_memory(void *context, uint64_t address, const void *bytes, size_t size)
{
    (void)context;
    memcpy((void *)address, bytes, size);
}

/* A descriptor may have been inherited, copied or received, so the kernel is asked each time. */
static uint64_t device_of(void *context, int fd)
{
    struct stat status = { 0 };
    (void)context;
    if (control.extras_denied)
        process.header->pins.seen |= SEEN_LAPSE;
    else
        kernel(newfstatat, fd, "", &status, AT_EMPTY_PATH);
    return S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

static struct pinned this_process(void)
{
    return (struct pinned){ .pins = &process.config.pins,
                            .state = &process.header->pins,
                            .read = read_memory,
                            .write = write_memory,
                            .device = device_of };
}

/* The agent writes the text, since RLIMIT_FSIZE could kill the target for that. */
static long open_pinned_file(struct thread *t, const struct call_pins *call)
{
    long fd = kernel(memfd_create, call->name, call->flags);
    if (fd < 0 || (agent_ask(t->area, ASK_FILE, fd, call->file) && t->area->result))
        return fd;
    kernel(close, fd);
    return -EIO;
}

struct gate_result pinning_syscall(struct thread *t, long number, const uint64_t a[6],
                                   syscall_maker *make)
{
    struct pinned pinned = this_process();
    struct call_pins call = pins_before_call(&pinned, number, a);
    if (call.answered)
        return syscall_result(call.answer);
    if (call.file) {
        long fd = control.extras_denied ? -EPERM : open_pinned_file(t, &call);
        if (fd >= 0)
            return syscall_result(fd);
        pinned.state->seen |= SEEN_LAPSE;
    }
    struct gate_result result = make(t, number, a);
    if (result.outcome != GATE_REFUSED)
        result.value = pins_after_call(&pinned, number, a, result.value);
    return result;
}

void pinning_emulate(struct thread *t, uint32_t block)
{
    const struct arena_block *record = block_record(block);
    unsigned length = insn_record(record->first_insn + record->insn_count - 1)->advance;
    struct pinned pinned = this_process();
    struct registers *r = &t->registers;
    pins_emulate(&pinned, r->app_pc - length, length, r->general, &r->flags, t->area->fs_base);
}

static long reserve(uint64_t hint, uint64_t size)
{
    return kernel(mmap, hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

long pinning_remap(uint64_t address, uint64_t size, uint64_t new_size)
{
    static uint64_t used;
    bool moves =
        process_is_pinned() && !control.extras_denied && address != process.config.home_hint.code;
    long place = moves ? reserve(FAR_AWAY + used, new_size) : -EINVAL;
    if (kernel_failed(place))
        return kernel(mremap, address, size, new_size, MREMAP_MAYMOVE);
    used += new_size;
    return kernel(mremap, address, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, place);
}

void pinning_fill_room(void)
{
    const struct pins *pins = &process.config.pins;
    if (!pins->floor || control.extras_denied)
        return;
    for (uint64_t size = 1ull << (63 - __builtin_clzll(pins->ceiling - pins->floor));
         size >= PAGE_BYTES;) {
        long place = reserve(0, size);
        if (!kernel_failed(place) && (uint64_t)place - pins->floor < pins->ceiling - pins->floor)
            continue;
        if (!kernel_failed(place))
            kernel(munmap, place, size);
        size /= 2;
    }
}
