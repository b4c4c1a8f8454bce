#include "agent/abi/filter.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/memfd.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

/* Every system call of the runtime's own, in each form that a filter is likely to tell apart. */
#define NEEDED(name, ...)         \
    {                             \
#name, SYS_##name, false, \
        {                         \
            __VA_ARGS__           \
        }                         \
    }
#define EXTRA(name, ...)         \
    {                            \
#name, SYS_##name, true, \
        {                        \
            __VA_ARGS__          \
        }                        \
    }
#define POINTER 0x7f0012345000
static const struct own_call {
    const char *name;
    int number;
    bool extra;
    uint64_t arguments[6];
} own_calls[] = {
    NEEDED(mmap, 0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1ull),
    NEEDED(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
           -1ull),
    NEEDED(mmap, POINTER, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
           -1ull),
    NEEDED(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, 3),
    NEEDED(mmap, POINTER, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, 3, 4096),
    NEEDED(mremap, POINTER, 4096, 8192, MREMAP_MAYMOVE),
    NEEDED(munmap, POINTER, 4096),
    NEEDED(madvise, POINTER, 4096, MADV_DONTFORK),
    NEEDED(madvise, POINTER, 4096, MADV_DONTDUMP),
    NEEDED(madvise, POINTER, 4096, MADV_REMOVE),
    NEEDED(memfd_create, POINTER, MFD_CLOEXEC | MFD_ALLOW_SEALING),
    NEEDED(close, 3),
    NEEDED(futex, POINTER, FUTEX_WAIT, 0, POINTER),
    NEEDED(futex, POINTER, FUTEX_WAKE, 1),
    NEEDED(futex, POINTER, FUTEX_WAIT_PRIVATE),
    NEEDED(futex, POINTER, FUTEX_WAKE_PRIVATE, 1),
    NEEDED(ppoll, 0, 0, POINTER),
    NEEDED(restart_syscall, 0),
    NEEDED(clock_gettime, CLOCK_MONOTONIC, POINTER),
    NEEDED(gettid, 0),
    NEEDED(arch_prctl, ARCH_SET_GS, POINTER),
    NEEDED(arch_prctl, ARCH_GET_FS, POINTER),
    NEEDED(rt_sigaction, SIGSEGV, POINTER, POINTER, 8),
    NEEDED(rt_sigprocmask, SIG_SETMASK, POINTER, POINTER, 8),
    NEEDED(rt_sigprocmask, SIG_BLOCK, 0, POINTER, 8),
    NEEDED(rt_sigprocmask, -1ull, POINTER, 0, 8),
    NEEDED(rt_sigpending, POINTER, 8),
    NEEDED(rt_sigreturn, 0),
    NEEDED(sigaltstack, POINTER, POINTER),
    EXTRA(munlock, POINTER, 4096),
    EXTRA(getsockopt, 3, SOL_SOCKET, SO_TYPE, POINTER, POINTER),
    EXTRA(fstat, 3, POINTER),
    EXTRA(fcntl, 3, F_GETFL),
    EXTRA(mmap, POINTER, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1ull),
    EXTRA(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, POINTER),
    EXTRA(recvmsg, 3, POINTER, MSG_DONTWAIT | MSG_CMSG_CLOEXEC),
    EXTRA(getpid, 0),
    EXTRA(getrusage, RUSAGE_THREAD, POINTER),
    EXTRA(prctl, PR_GET_TSC, POINTER),
    EXTRA(rt_tgsigqueueinfo, 2, 2, SIGSEGV, POINTER),
    EXTRA(prctl, PR_SET_PTRACER, 2),
};

static const struct own_call pinning_calls[] = {
    EXTRA(newfstatat, 3, POINTER, POINTER, AT_EMPTY_PATH),
    EXTRA(mmap, POINTER, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1ull),
    EXTRA(mremap, POINTER, 4096, 8192, MREMAP_MAYMOVE | MREMAP_FIXED, POINTER),
    EXTRA(memfd_create, POINTER, MFD_ALLOW_SEALING),
};

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
    struct seccomp_data data;
};

static uint32_t compute(uint16_t code, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(code)) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return operand ? a / operand : 0;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << (operand & 31);
    case BPF_RSH:
        return a >> (operand & 31);
    default:
        return -a;
    }
}

static uint32_t jump_distance(struct sock_filter step, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(step.code)) {
    case BPF_JA:
        return step.k;
    case BPF_JEQ:
        return a == operand ? step.jt : step.jf;
    case BPF_JGT:
        return a > operand ? step.jt : step.jf;
    case BPF_JGE:
        return a >= operand ? step.jt : step.jf;
    default:
        return a & operand ? step.jt : step.jf;
    }
}

static uint32_t load(const struct machine *m, struct sock_filter step)
{
    uint32_t word = 0;
    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        if (step.k <= sizeof m->data - sizeof word)
            __builtin_memcpy(&word, (const char *)&m->data + step.k, sizeof word);
        return word;
    case BPF_MEM:
        return m->memory[step.k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof m->data;
    default:
        return step.k;
    }
}

static bool allows(const struct sock_filter *program, size_t length, const struct own_call *call)
{
    struct machine m = { .data = { .nr = call->number, .arch = AUDIT_ARCH_X86_64 } };
    for (int i = 0; i < 6; i++)
        m.data.args[i] = call->arguments[i];

    for (size_t at = 0; at < length; at++) {
        struct sock_filter step = program[at];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? m.x : step.k;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            m.a = load(&m, step);
            break;
        case BPF_LDX:
            m.x = load(&m, step);
            break;
        case BPF_ST:
        case BPF_STX:
            m.memory[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? m.a : m.x;
            break;
        case BPF_ALU:
            m.a = compute(step.code, m.a, operand);
            break;
        case BPF_JMP:
            at += jump_distance(step, m.a, operand);
            break;
        case BPF_RET: {
            uint32_t action =
                (BPF_RVAL(step.code) == BPF_A ? m.a : step.k) & SECCOMP_RET_ACTION_FULL;
            return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
        }
        default:
            if (BPF_MISCOP(step.code) == BPF_TAX)
                m.x = m.a;
            else
                m.a = m.x;
        }
    }
    return false;
}

void filter_judge(const struct sock_filter *program, size_t length, struct filter_verdict *verdict)
{
    for (size_t at = 0; at < length; at++)
        if (program[at].code == (BPF_LD | BPF_W | BPF_ABS) &&
            program[at].k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t))
            verdict->forbidden = "any call from another address";

    for (size_t i = 0; i < sizeof pinning_calls / sizeof *pinning_calls; i++)
        verdict->pins_denied |= !allows(program, length, &pinning_calls[i]);
    for (size_t i = 0; i < sizeof own_calls / sizeof *own_calls; i++) {
        if (allows(program, length, &own_calls[i]))
            continue;
        if (own_calls[i].extra)
            verdict->extras_denied = true;
        else if (!verdict->forbidden)
            verdict->forbidden = own_calls[i].name;
    }
}
