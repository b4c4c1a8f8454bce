/* restores.c - iretq as runtimes use it: to serialise, to catch an exception further up the stack,
 * and to switch to another stack and back. It also replaces a call in progress, as .NET does for a
 * long loop. With the argument "trap", "selector" or "address", one iretq raises a signal, whose
 * context is printed. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum { ROUNDS = 100, ARITHMETIC_AND_DIRECTION = 0xcd5, STACK_WORDS = 8192 };
enum { TRAP = 0x100, ALIGNMENT = 0x40000, ID = 0x200000 };

struct context {
    uint64_t rip, cs, flags, rsp, ss, rbx, rbp, r12, r13, r14, r15;
};

/* save() returns 0, and 1 after restore(). */
__attribute__((returns_twice)) uint64_t save(struct context *context);
_Noreturn void restore(const struct context *context);
uint64_t serialise(uint64_t flags);
/* From far down the stack, it goes on in replacement() as if that had been called in its place. */
void replace_call(void);
/* It begins where restore() ends, and runs on into the next function after a system call. */
void neighbour(void);
extern const char at_iretq[];

__asm__(".text\n"
        ".type save, @function\n"
        "save: mov (%rsp), %rax; mov %rax, (%rdi); mov %cs, %eax; mov %rax, 8(%rdi)\n"
        "lea 8(%rsp), %rax; mov %rax, 24(%rdi); mov %ss, %eax; mov %rax, 32(%rdi)\n"
        "mov %rbx, 40(%rdi); mov %rbp, 48(%rdi); mov %r12, 56(%rdi)\n"
        "mov %r13, 64(%rdi); mov %r14, 72(%rdi); mov %r15, 80(%rdi)\n"
        "xor %eax, %eax; ret\n"
        ".size save, . - save\n"
        ".type restore, @function\n"
        "restore: mov 40(%rdi), %rbx; mov 48(%rdi), %rbp; mov 56(%rdi), %r12\n"
        "mov 64(%rdi), %r13; mov 72(%rdi), %r14; mov 80(%rdi), %r15\n"
        "push 32(%rdi); push 24(%rdi); push 16(%rdi); push 8(%rdi); push (%rdi)\n"
        "mov $1, %eax; cmp $2, %eax\n"
        "at_iretq: iretq\n"
        ".size restore, . - restore\n"
        ".type neighbour, @function\n"
        "neighbour: mov $39, %eax; syscall\n" /* getpid */
        ".size neighbour, . - neighbour\n"
        ".type run_into, @function\n"
        "run_into: nop; ret\n"
        ".size run_into, . - run_into\n"
        ".type serialise, @function\n"
        "serialise: mov %rsp, %rcx; mov %ss, %eax; push %rax; push %rcx; push %rdi\n"
        "mov %cs, %eax; push %rax; lea 1f(%rip), %rax; push %rax; iretq\n"
        "1: mov (%rsp), %rcx; pushfq; pop %rax; cld; ret\n"
        ".size serialise, . - serialise\n"
        ".type replace_call, @function\n"
        "replace_call: mov %rsp, %rdi; sub $4096, %rsp; call leap; ud2\n"
        ".size replace_call, . - replace_call\n"
        ".type leap, @function\n"
        "leap: lea replacement(%rip), %rax; mov %rdi, %rsp; jmp *%rax\n"
        ".size leap, . - leap\n");

static struct context catcher, home, away;
static volatile uint64_t sum;

APART static void caught(void)
{
    sum += 3;
}

APART static void thrower(int depth)
{
    if (!depth)
        restore(&catcher);
    thrower(depth - 1);
    sum++;
}

APART static void try_once(int depth)
{
    if (save(&catcher))
        caught();
    else
        thrower(depth);
    sum++;
}

APART static void switch_to(struct context *from, const struct context *to)
{
    if (!save(from))
        restore(to);
}

APART static void visited(void)
{
    sum += 5;
}

APART static void fiber(void)
{
    for (;;) {
        visited();
        switch_to(&away, &home);
    }
}

APART __attribute__((used)) static void replacement(void)
{
    sum += 7;
}

/* Returns the flags that it landed with, and leaves none of them set. */
static uint64_t serialise_and_clear(uint64_t flags)
{
    flags = serialise(flags);
    serialise(0);
    return flags;
}

static void report(int signal, siginfo_t *info, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    dprintf(STDOUT_FILENO, "%d %d %d %llx\n", signal, info->si_code,
            registers[REG_RIP] == (greg_t)at_iretq, registers[REG_EFL] & ARITHMETIC_AND_DIRECTION);
    _exit(0);
}

static void fail(const char *how)
{
    struct sigaction action = { .sa_sigaction = report, .sa_flags = SA_SIGINFO };
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    if (save(&catcher))
        return;
    catcher.flags |= strcmp(how, "trap") == 0 ? TRAP : 0;
    catcher.cs = strcmp(how, "selector") == 0 ? 0 : catcher.cs;
    catcher.rip = strcmp(how, "address") == 0 ? 16 : catcher.rip;
    restore(&catcher);
}

int main(int argc, char **argv)
{
    _Alignas(16) static uint64_t stack[STACK_WORDS];
    if (argc > 1 && strcmp(argv[1], "alignment") == 0) /* the ID flag must outlast going native */
        return printf("%llx\n", (unsigned long long)serialise_and_clear(ID | ALIGNMENT)) < 0;
    if (argc > 1)
        fail(argv[1]);
    save(&away);
    away.rip = (uintptr_t)fiber;
    away.rsp = (uintptr_t)&stack[STACK_WORDS - 1];
    for (uint64_t i = 0; i < ROUNDS; i++) {
        /* Bits that user code cannot change are offered too: IOPL, and the lack of IF. */
        sum = sum * 31 + serialise((i * 0x9e37 & ARITHMETIC_AND_DIRECTION) | (i & 3) << 12);
        try_once((int)i % 4);
        switch_to(&home, &away);
        replace_call();
        neighbour();
    }
    printf("%llx\n", (unsigned long long)sum);
    return 0;
}
