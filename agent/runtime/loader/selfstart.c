#include "agent/runtime/loader/selfstart.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/loader/image.h"

typedef int entry_point(struct arrival *arrival, void (*announce)(int fd, void *context),
                        void *context);

/* Through a memfd, since a hardened process may not make executable what it has written. */
static bool fill(uint8_t *base, struct image *image)
{
    const struct runtime_descriptor *d = &image->descriptor;
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < d->code_size)
        return false;
    image_move(image, (uint64_t)base);
    memcpy(base + d->code_size, image->bytes + d->code_size, image->filled - d->code_size);
    int fd = memfd_create(RUNTIME_FILE_NAME, MFD_CLOEXEC);
    bool mapped =
        fd >= 0 && write(fd, image->bytes, d->code_size) == (ssize_t)d->code_size &&
        mmap(base, d->code_size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) == base;
    if (fd >= 0)
        close(fd);
    return mapped;
}

int runtime_selfstart(void (*announce)(int arena_fd, void *context), void *context)
{
    struct image image;
    struct error ignored;
    int rc = image_build(&image, &ignored);
    if (rc < 0)
        return rc;
    struct runtime_descriptor d = image.descriptor;
    uint8_t *base = mmap(NULL, d.size + BLOCK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    bool loaded = base != MAP_FAILED && fill(base, &image);
    image_free(&image);
    if (!loaded && base != MAP_FAILED)
        munmap(base, d.size + BLOCK_BYTES);
    if (!loaded)
        return -ENOMEM;

    struct control *control = (struct control *)(base + d.control);
    struct arrival *arrival = (struct arrival *)(base + d.size);
    control->xsave = d.xsave;
    control->blocks[control->block_count++] = (uint64_t)arrival;
    *arrival = (struct arrival){ .syscall = -1, .stay = 1, .thread_count = 1 };
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, &arrival->signal_mask,
            sizeof(uint64_t));
    return ((entry_point *)(base + d.enter_directly))(arrival, announce, context);
}
