/* 100 rounds through three lines of 64 bytes, which all miss in a cache of two. The last two are
 * joined by an instruction whose accesses are worked out as it runs. */
#include "tests/targets/exact/exact.h"

        .text
        .balign 64
FUNCTION _start
        mov $100, %ebx
1:      jmp 2f
        .balign 64
        .skip 56
2:      xor %eax, %eax
        xor %edx, %edx
        xsave state(%rip)
        dec %ebx
        jnz 1b
        EXIT
END _start

        .bss
        .balign 64
state:  .skip 1024
