/* control.h - the part of the runtime that stays in a process once it has been loaded, and through
 * which an agent hands it threads. The agent reads and writes it with the rights of a tracer.
 *
 *   image:   descriptor | Zydis | the runtime's code | its data, which holds struct control
 *   a berth: arrival | stack for the runtime | stack for its signal handler | struct thread
 *
 * Each translated thread owns one berth. Berths are private memory, and are kept for reuse. */
#ifndef AGENT_ABI_CONTROL_H
#define AGENT_ABI_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

#include "agent/abi/registers.h"

enum {
    PAGE_BYTES = 4096,
    RUNTIME_MAX_THREADS = 4096,
    BERTH_STACK_END = 64 * 1024,
    BERTH_THREAD = 112 * 1024,
    BERTH_BYTES = 144 * 1024,
};

#define SIGNAL_BIT(signal) (1ull << ((signal)-1))
/* Those that an instruction can raise. */
#define FAULT_SIGNALS                                                                     \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) | \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

/* A thread as its tracer found it. The tracer points rdi here, rsp at the end of the berth's stack
 * and rip at `enter`, and blocks all signals. */
struct thread_arrival {
    struct registers registers;
    uint64_t signal_mask;
    int64_t syscall;       /* the system call that the stop may have cut short, or -1 */
    uint32_t stay;         /* the number of this stay; 0 to finish that call and leave at once */
    uint32_t thread_count; /* that arrive together */
    uint32_t berth;
    uint64_t rseq_address; /* of the struct rseq that it has registered, or 0 */
};

/* How the kernel lays out the floating-point state in a signal frame. */
struct xsave_format {
    uint64_t features;
    uint32_t size, size_with_tiles; /* AMX's tiles are there only for a thread that uses them */
};

/* Where a process maps its arena, and the code in it. */
struct arena_home {
    uint64_t arena, code;
};

/* A process that has room for a used arena. */
struct arena_offer {
    struct arena_home home; /* of its last one, or of its parent's */
    int32_t socket;         /* plus one; 0 unless it waits for its agent */
};

struct control {
    /* Written by the agent. */
    struct xsave_format xsave;
    int32_t pid;       /* as the agent sees it; in a copy made by fork it is the parent's */
    int32_t owner_pid; /* of the agent, while it has not let go */
    uint64_t owner_start;
    uint32_t extras_denied; /* a seccomp filter forbids the system calls that we can do without */
    uint32_t berth_count;

    /* Written by the runtime. */
    _Atomic uint32_t opening; /* a lock, held while the first thread of a stay opens it */
    _Atomic uint32_t stay;
    _Atomic uint32_t translated; /* futex: threads that have not yet left */
    _Atomic int32_t arena_fd;    /* plus one, while the process waits for its agent */
    _Atomic int32_t failure;     /* the errno that kept the last stay from starting */
    struct arena_offer offer;

    /* Written by both. */
    _Atomic bool berth_taken[RUNTIME_MAX_THREADS];
    uint64_t berths[RUNTIME_MAX_THREADS];
};

/* At the start of the image, to which its addresses are relative. */
#define RUNTIME_MAGIC "livegrind image"
#define RUNTIME_FILE_NAME "livegrind-runtime" /* where it is a memfd and not anonymous */
enum { SCRATCH_CODE_BYTES = 160 };

struct runtime_descriptor {
    char magic[16];
    uint64_t build; /* a hash of the image: a runtime of another build is left alone */
    uint64_t size, code_size;
    struct xsave_format xsave; /* for struct control */
    uint64_t control, enter, enter_directly;
    uint64_t gate_check, gate_done, gate_refused, gate_kicked, resume_done;
    uint8_t scratch_code[SCRATCH_CODE_BYTES]; /* for the tracer's system calls */
};

#endif
