#include "agent/runtime/sys/app_memory.h"

#include <signal.h>

#include "agent/abi/control.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

/* rt_sigprocmask copies its argument in before it rejects an unknown operation. */
static bool word_is_readable(uint64_t address)
{
    return kernel(rt_sigprocmask, -1, address & -8ull, 0, 8) == -EINVAL;
}

static bool word_is_writable(uint64_t address)
{
    return kernel(rt_sigprocmask, SIG_BLOCK, 0, address, 8) == 0;
}

bool app_readable(uint64_t address, size_t size)
{
    if (address < PAGE_BYTES || address + size < address)
        return false;
    for (uint64_t at = address; at < address + size; at = (at | (PAGE_BYTES - 1)) + 1)
        if (!word_is_readable(at))
            return false;
    return true;
}

bool app_writable(uint64_t address, size_t size)
{
    if (address < PAGE_BYTES || address + size < address || size < 8)
        return false;
    uint64_t last = address + size - 8;
    for (uint64_t at = address; at < last; at += PAGE_BYTES)
        if (!word_is_writable(at))
            return false;
    return word_is_writable(last);
}

bool app_read(void *into, uint64_t address, size_t size)
{
    return app_readable(address, size) && memcpy(into, (const void *)address, size);
}

bool app_write(uint64_t address, const void *from, size_t size)
{
    return app_writable(address, size) && memcpy((void *)address, from, size);
}
