/* Every switch between the program's registers and the runtime's. The prototypes are in gates.h. */
#include "agent/runtime/x86/offsets.h"
#include <sys/syscall.h>

        .intel_syntax noprefix
        .text

.macro GLOBAL name
        .globl \name
        .hidden \name
\name:
.endm

.macro PUSH_CALLEE_SAVED
        .irp r, rbx, rbp, r12, r13, r14, r15
        push \r
        .endr
.endm

.macro POP_CALLEE_SAVED
        .irp r, r15, r14, r13, r12, rbp, rbx
        pop \r
        .endr
.endm

/* The six arguments of a system call, from the array at \from. */
.macro LOAD_ARGUMENTS from
        mov rdi, [\from]
        mov rdx, [\from + 16]
        mov r10, [\from + 24]
        mov r8, [\from + 32]
        mov r9, [\from + 40]
        mov rsi, [\from + 8]
.endm

/* Signals go to a stack of their own, so rsp is free to walk over struct registers. popfq is slow,
 * and is needed only where other flags than the arithmetic ones differ. */
GLOBAL gate_run
        PUSH_CALLEE_SAVED
        mov gs:[AREA_HOST_SP], rsp
        mov gs:[AREA_NEXT], rsi
        mov eax, [rdi + REGISTERS_FLAGS]
        pushfq
        pop rcx
        xor ecx, eax
        test ecx, ~0x8d5
        jnz 2f
        mov ecx, eax
        mov ah, al
        bt ecx, 11
        setc al
        add al, 127
        sahf
1:      mov rsp, rdi
        .irp r, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        pop \r
        .endr
        mov rsp, [rsp - REGISTERS_FLAGS + REGISTERS_RSP]
        jmp gs:[AREA_NEXT]
2:      push rax
        popfq
        jmp 1b

GLOBAL gate_exit
        mov gs:[AREA_APP_SP], rsp
        mov rsp, gs:[AREA_LIVE]
        lea rsp, [rsp + REGISTERS_APP_PC]
        pushfq
        .irp r, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp
        push \r
        .endr
        push gs:[AREA_APP_SP]
        .irp r, rbx, rdx, rcx, rax
        push \r
        .endr
/* A fault handler that has filled in the registers comes here. */
GLOBAL gate_abandon
        cld
        mov rsp, gs:[AREA_HOST_SP]
        POP_CALLEE_SAVED
        ret

/* iretq is the one serialising instruction that every processor has and no hypervisor traps. */
GLOBAL gate_serialise
        mov rax, rsp
        mov ecx, ss
        push rcx
        push rax
        push 0x202                      /* with the nested task flag it would fault */
        popfq
        pushfq
        mov ecx, cs
        push rcx
        lea rax, [rip + 1f]
        push rax
        iretq
1:      ret

/* A signal between gate_check and the system call, or one that restarts the call, is sent to
 * gate_refused by its handler. The agent sends a call that it cut short to gate_kicked. */
GLOBAL gate_syscall
        mov rax, rdi
        LOAD_ARGUMENTS rsi
GLOBAL gate_check
        cmp byte ptr gs:[AREA_ATTENTION], 0
        jne gate_refused
        syscall
GLOBAL gate_done
        xor edx, edx
        ret
GLOBAL gate_refused
        mov edx, 1
        ret
GLOBAL gate_kicked
        mov edx, 2
        ret

/* The child uses no stack but its own: after vfork, the one it starts on is its parent's. */
GLOBAL gate_clone
        PUSH_CALLEE_SAVED
        mov r12, rdx
        mov r13, rcx
        mov r14, r8
        mov rbx, rsp
        mov rax, rdi
        LOAD_ARGUMENTS rsi
        syscall
        test rax, rax
        jz 1f
        POP_CALLEE_SAVED
        ret
1:      cmp rsp, rbx
        je 2f
        mov [r12 + REGISTERS_RSP], rsp     /* the program gave it a stack */
2:      mov rsp, r14
        mov rdi, r12
        call r13

GLOBAL gate_sigreturn_here
        PUSH_CALLEE_SAVED
        mov [rdi + CONTEXT_RSP], rsp
        lea rax, [rip + 1f]
        mov [rdi + CONTEXT_RIP], rax
GLOBAL gate_sigreturn
        mov rsp, rdi
/* Unwinders know a signal frame by these very bytes. */
GLOBAL gate_restorer
        .byte 0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0
        syscall
1:      POP_CALLEE_SAVED
        ret

/* Signals are unblocked only on the handler's stack. */
GLOBAL gate_enter_handler
        lea rsp, [rdx - 8]
        mov r8, rdi
        mov r9, rsi
        mov [rsp - 8], rcx
        mov eax, SYS_rt_sigprocmask
        mov edi, 2                      /* SIG_SETMASK */
        lea rsi, [rsp - 8]
        xor edx, edx
        mov r10d, 8
        syscall
        mov rsi, r9
        mov edi, [rsi]
        lea rdx, [rsp + 8]
        jmp r8

/* Once the berth is given up, its stack may be another thread's. */
GLOBAL gate_exit_thread
        mov byte ptr [rdi], 0
        mov rdi, rsi
        mov eax, SYS_exit
        syscall

GLOBAL gate_resume_directly
        push rdx
        popfq
        mov rsp, rsi
        mov rbx, rdi
        mov rbp, [rbx + RESUME_GENERAL + 8 * 5]
        .irp n, 12, 13, 14, 15
        mov r\n, [rbx + RESUME_GENERAL + 8 * \n]
        .endr
        mov eax, SYS_rt_sigprocmask
        mov edi, 2                      /* SIG_SETMASK */
        lea rsi, [rbx + RESUME_MASK]
        mov edx, 0
        mov r10d, 8
/* The resume stub: the last of a wait that is finished in a native thread. It needs no stack, and
 * nothing but the struct resume at rbx, which its last load gives up. */
GLOBAL resume_call
        syscall
GLOBAL resume_done
        lea rsi, [rbx + RESUME_OUTCOMES]
        test rax, rax
        js 1f
        lea rsi, [rsi + RESUME_OUTCOME_BYTES]
        jz 1f
        lea rsi, [rsi + RESUME_OUTCOME_BYTES]
1:      and rax, [rsi]
        add rax, [rsi + 8]
        mov rcx, [rsi + 16]
        mov rdx, rax
        mov eax, [rbx + RESUME_FLAGS_AX]
        add al, 127
        sahf
        mov rax, rdx
        mov rdx, [rbx + RESUME_GENERAL + 8 * 2]
        mov rsi, [rbx + RESUME_GENERAL + 8 * 6]
        mov rdi, [rbx + RESUME_GENERAL + 8 * 7]
        .irp n, 8, 9, 10
        mov r\n, [rbx + RESUME_GENERAL + 8 * \n]
        .endr
        mov r11, rbx
        mov rbx, [r11 + RESUME_GENERAL + 8 * 3]
        xchg r11, [r11 + RESUME_STATE]
        jmp rcx

/* int enter_directly(struct thread_arrival *, announce, context), from the preloaded library: the caller
 * becomes the arrival, about to return. */
GLOBAL enter_directly
        .set n, 0
        .irp r, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        mov [rdi + 8 * n], \r
        .set n, n + 1
        .endr
        pushfq
        pop [rdi + REGISTERS_FLAGS]
        pop [rdi + REGISTERS_APP_PC]
        mov [rdi + REGISTERS_RSP], rsp
        lea rsp, [rdi + STACK_END]
        call runtime_enter_announcing

/* What the loader copies into the descriptor, in its order. */
        .data
        .globl runtime_addresses
runtime_addresses:
        .quad control, runtime_enter, enter_directly
        .quad gate_check, gate_done, gate_refused, gate_kicked, resume_done

/* What Zydis imports, in the loader's order. */
        .quad memcpy, memset, never_called
        .text
never_called:
        ud2

        .section .note.GNU-stack, "", @progbits
