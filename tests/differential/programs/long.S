/* Twenty million instructions of recursion, indirect calls and tail calls that miss in the caches:
 * enough to fill every lane of the ledger many times, with frames open at all depths. */
#include "tests/targets/exact/exact.h"

FUNCTION _start
        SET_STACK
        mov $26, %edi
        call tree
        call sweep
        EXIT
END _start

FUNCTION tree
        cmp $2, %edi
        jb 1f
        push %rdi
        dec %edi
        call tree
        mov (%rsp), %edi
        sub $2, %edi
        call tree
        pop %rdi
        ret
1:      call *leaves(, %rdi, 8)
        ret
END tree

FUNCTION forward
        inc %r10
        jmp scatter
END forward

FUNCTION scatter
        imul $69069, %r11d, %r11d
        inc %r11d
        mov %r11d, %r8d
        shr $12, %r8d
        incb field(%r8)
        test $0x100000, %r11d
        jz 1f
        mov %al, field + 4096(%r8)
1:      ret
END scatter

/* One call that outlasts many settlements. */
FUNCTION sweep
        mov $3000000, %ecx
1:      movzwl %cx, %r9d
        mov %rcx, field(, %r9, 8)
        add field + 8(, %r9, 8), %rax
        dec %ecx
        jnz 1b
        ret
END sweep

        .data
leaves: .quad scatter, forward
        .bss
field:  .skip 2 << 20
