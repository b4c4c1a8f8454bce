/* A signal handler, a thread, a fork child and an exec, each of which calls `work` once:
 *   work = 1 + 2 * 100 + 1 = 202      4 calls = 808
 * With SIGTRAP blocked throughout, it exits with 0 only if SIGTRAP is still blocked, and still has
 * its handler, at the end. */
#include <asm/unistd.h>

#include "tests/targets/exact/exact.h"

.macro SYSTEM number, a=$0, b=$0, c=$0, d=$0
        mov $\number, %eax
        mov \a, %rdi
        mov \b, %rsi
        mov \c, %rdx
        mov \d, %r10
        syscall
.endm

FUNCTION _start
        cmpq $1, (%rsp)
        jne after_exec
        mov 8(%rsp), %rax
        mov %rax, arguments
        SYSTEM __NR_rt_sigaction, $5, $action, $0, $8
        SYSTEM __NR_rt_sigaction, $10, $action, $0, $8
        SYSTEM __NR_rt_sigprocmask, $0, $only_trap, $0, $8
        SYSTEM __NR_getpid
        mov %rax, %rbx
        SYSTEM __NR_kill, %rbx, $10

        SYSTEM __NR_clone, $0x250f00, $stack_top, $0, $running /* a thread, which clears `running` */
        test %eax, %eax
        jz thread
1:      SYSTEM __NR_futex, $running, $0, $1
        cmpl $0, running
        jne 1b

        SYSTEM __NR_fork
        test %eax, %eax
        jz child
        SYSTEM __NR_wait4, $-1, $status

        SYSTEM __NR_rt_sigprocmask, $0, $0, $seen, $8
        mov seen, %ebx
        xor only_trap, %ebx
        SYSTEM __NR_rt_sigaction, $5, $0, $seen, $8
        cmpq $handler, seen
        setne %al
        or %al, %bl
        or status + 1, %bl
        SYSTEM __NR_exit_group, %rbx
END _start

FUNCTION handler
        call work
        ret
END handler

FUNCTION restorer
        SYSTEM __NR_rt_sigreturn
END restorer

FUNCTION thread
        call work
        EXIT
END thread

FUNCTION child
        call work
        SYSTEM __NR_execve, arguments, $arguments
        ud2
END child

FUNCTION after_exec
        call work
        EXIT
END after_exec

FUNCTION work
        mov $100, %ecx
1:      dec %ecx
        jnz 1b
        ret
END work

        .data
action: .quad handler, 0x04000000, restorer, 0
only_trap: .quad 1 << 4
arguments: .quad 0, seen, 0
running: .long 1
status: .long -1
seen:   .skip 32
