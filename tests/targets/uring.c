/* io_uring: a read that a kernel worker thread completes, and a timeout. Each io_uring_enter
 * submits once and returns only when its completion is there. */
#include "check.h"
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static struct io_uring_params params;
static struct io_uring_sqe *entries;
static char *rings;
static int ring, file;

#define RING(offset) ((_Atomic unsigned *)(rings + params.offset))

static int submit_and_wait(struct io_uring_sqe entry)
{
    entries[0] = entry;
    RING(sq_off.array)[*RING(sq_off.tail) & *RING(sq_off.ring_mask)] = 0;
    ++*RING(sq_off.tail);
    CHECK_EQ(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0), 1);
    CHECK_EQ(syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0), 0);
    CHECK_EQ(*RING(cq_off.tail) - *RING(cq_off.head), 1);
    struct io_uring_cqe *completions = (void *)(rings + params.cq_off.cqes);
    int result = completions[*RING(cq_off.head) & *RING(cq_off.ring_mask)].res;
    ++*RING(cq_off.head);
    return result;
}

static void one_round(void)
{
    static uint64_t seed;
    uint64_t written = next_pattern(&seed), got = 0;
    CHECK_EQ(pwrite(file, &written, 8, 0), 8);
    struct io_uring_sqe reading = {
        .opcode = IORING_OP_READ, .flags = IOSQE_ASYNC, .fd = file, .addr = (long)&got, .len = 8
    };
    CHECK_EQ(submit_and_wait(reading), 8);
    CHECK_EQ(got, written);

    struct __kernel_timespec delay = { 0, 10000000 };
    struct io_uring_sqe timeout = { .opcode = IORING_OP_TIMEOUT, .addr = (long)&delay, .len = 1 };
    CHECK_EQ(submit_and_wait(timeout), -ETIME);
}

int main(int argc, char **argv)
{
    ring = syscall(SYS_io_uring_setup, 4, &params);
    if (ring < 0 || !(params.features & IORING_FEAT_SINGLE_MMAP))
        return skip();
    rings = map_pages(4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    entries = map_pages(4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    CHECK((file = memfd_create("data", 0)) >= 0);
    return run(argc, argv, one_round);
}
