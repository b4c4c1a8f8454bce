#include "agent/loader/selfstart.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/loader/image.h"

typedef int entry_point(struct thread_arrival *arrival, void (*announce)(int fd, void *context),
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

/* glibc has registered one for each thread since 2.35, and says where. */
static uint64_t rseq_address(void)
{
    extern const ptrdiff_t __rseq_offset __attribute__((weak));
    extern const unsigned __rseq_size __attribute__((weak));
    return &__rseq_size && __rseq_size ? (uint64_t)__builtin_thread_pointer() + __rseq_offset : 0;
}

int runtime_selfstart(void (*announce)(int arena_fd, void *context), void *context)
{
    struct image image;
    struct error ignored;
    int rc = image_build(&image, &ignored);
    if (rc < 0)
        return rc;
    struct runtime_descriptor d = image.descriptor;
    uint8_t *base = mmap(NULL, d.size + BERTH_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    bool loaded = base != MAP_FAILED && fill(base, &image);
    image_free(&image);
    if (!loaded && base != MAP_FAILED)
        munmap(base, d.size + BERTH_BYTES);
    if (!loaded)
        return -ENOMEM;

    struct control *control = (struct control *)(base + d.control);
    struct thread_arrival *arrival = (struct thread_arrival *)(base + d.size);
    control->xsave = d.xsave;
    control->berth_taken[0] = true;
    control->berths[control->berth_count++] = (uint64_t)arrival;
    *arrival = (struct thread_arrival){
        .syscall = -1, .stay = 1, .thread_count = 1, .rseq_address = rseq_address()
    };
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, &arrival->signal_mask,
            sizeof(uint64_t));
    return ((entry_point *)(base + d.enter_directly))(arrival, announce, context);
}
