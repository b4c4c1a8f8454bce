/* Sweeps over an array with every kind of step: by lines up and down, so that a prefetcher follows,
 * by a few bytes, so that accesses straddle lines, and by more than a page. */
#include "tests/targets/exact/exact.h"

.macro SWEEP instruction, first, step, count
        lea array + \first(%rip), %rdi
        mov $\count, %ecx
1:      \instruction
        add $\step, %rdi
        dec %ecx
        jnz 1b
.endm

FUNCTION _start
        SET_STACK
        SWEEP "mov %rax, (%rdi)", 0, 64, 100
        SWEEP "add (%rdi), %rax", 8192, -64, 120
        SWEEP "mov %eax, (%rdi)", 5, 13, 200
        SWEEP "movups %xmm0, (%rdi)", 9000, -50, 100
        SWEEP "add (%rdi), %al", 0, 4160, 12
        SWEEP "add (%rdi), %rax", 60, 128, 60
        SWEEP "add (%rdi), %ax", 0, 32, 150
        mov %rax, array(%rip)
        jmp 2f
2:      EXIT
END _start

        .bss
        .balign 4096
array:  .skip 65536
