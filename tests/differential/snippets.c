#include "tests/differential/snippets.h"

#include "common/memory.h"

#define AVX2 NEED_AVX2
#define AVX512 (NEED_AVX512 | NEED_NO_CALLGRIND)
#define OURS NEED_NO_CALLGRIND
#define STRINGS "lea rsi, [rip+data+%i]; lea rdi, [rip+data+4096+%i]; movzx ecx, %b; and ecx, 15; "
#define ZEROES "lea rsi, [rip+zeroes+%i]; lea rdi, [rip+zeroes+%i]; movzx ecx, %b; and ecx, 15; "

const struct snippet snippets[] = {
    /* Integer. */
    { 0, "mov %r, %r" },
    { 0, "mov %e, %I" },
    { 0, "movabs %r, 0x1234567%i" },
    { 0, "mov %r, %m" },
    { 0, "mov %w, %m" },
    { 0, "mov %m, %r" },
    { 0, "mov %m, %b" },
    { 0, "mov dword ptr %m, %I" },
    { 0, "mov ah, [rip+data+%i]; xchg bh, cl" },
    { 0, "movsx %r, word ptr %m" },
    { 0, "lea %r, [%r+%r*4+%I]" },
    { 0, "lea %e, [rip+data+%i]" },
    { 0, "add %r, %r; adc %e, %m" },
    { 0, "sub %m, %e; sbb %b, %b" },
    { 0, "xor %r, %m" },
    { 0, "or byte ptr %m, %i" },
    { 0, "cmp %m, %r" },
    { 0, "test %m, %e" },
    { 0, "inc %r" },
    { 0, "dec word ptr %m" },
    { 0, "neg %e; not qword ptr %m" },
    { 0, "imul %r, %m, %I" },
    { 0, "mul qword ptr %m" },
    { 0, "xor edx, edx; mov ecx, %e; or ecx, 1; div ecx" },
    { 0, "shl %r, cl" },
    { 0, "xor ecx, ecx; stc; sar %e, cl; adc %r, 0" },
    { 0, "ror dword ptr %m, 3" },
    { 0, "rcl %r, 1" },
    { 0, "shld %r, %r, %n" },
    { 0, "bswap %r; cqo" },
    { 0, "popcnt %r, %m" },
    { OURS, "bsf %r, [rip+zeroes]; bsr %e, %e" },
    { 0, "set%c %b" },
    { 0, "set%c byte ptr %m" },
    { 0, "cmov%c %r, %m" },
    { 0, "cmc" },
    { OURS, "lahf" },
    { 0, "sahf" },
    { OURS, "btc %r, %r" },
    { 0, "bts dword ptr %m, %n" },
    { 0, "movsx %R, %b; btc [rip+data+64], %R" },
    { OURS, "lea rbx, [rip+data]; xlatb" },
    { 0, "xchg %r, %r" },
    { 0, "xadd %m, %e" },
    { 0, "cmpxchg %m, %r" },
    { 0, "prefetcht0 %m; nop dword ptr [rax]; pause; endbr64; mfence" },
    { 0, "movnti %m, %r" },
    { AVX2, "andn %r, %r, %m; shlx %e, %e, %e" },
    { AVX2, "mulx rax, r11, %m" },

    /* Atomic. */
    { 0, "lock add %a, %e" },
    { 0, "lock xadd %a, %r" },
    { 0, "xchg %a, %r" },
    { 0, "lock cmpxchg %a, %e" },
    { 0, "lock cmpxchg16b %a" },
    { 0, "movzx %E, %b; lock bts [rip+data+64], %R" },

    /* The stack, its red zone and the flags. */
    { 0, "push %r; push %I; pop %r; pop %r" },
    { 0, "push qword ptr %m; pop qword ptr [rip+data+%i]" },
    { 0, "push %r; push %r; pop qword ptr [rsp]; pop %r" },
    { 0, "mov [rsp-8], %r; mov [rsp-128], %r; jmp 1f; 1: add %r, [rsp-8]; sub %r, [rsp-128]" },
    { 0, "enter 32, 0; mov [rbp-8], %r; leave" },
    { 0, "pushfq; add %r, %r; popfq" },
    { OURS, "pushfq; pop %R; add [rip+checksum], %R; rol qword ptr [rip+checksum], 9" },
    { OURS, "pushfq; xor qword ptr [rsp], 0x8d5; popfq" },
    { OURS,
      "pushfq; pushfq; xor qword ptr [rsp], 0x40000; popfq; pushfq; pop %R; jz 1f; nop; 1: popfq;"
      "add [rip+checksum], %R" },
    { 0, "mov eax, 24; syscall; mov r11d, 0" },
    { OURS, "mov eax, 24; syscall" },

    /* Strings. */
    { 0, STRINGS "rep movsb" },
    { 0, STRINGS "rep movsq" },
    { 0, STRINGS "rep stosd" },
    { OURS, STRINGS "rep lodsw" },
    { 0, STRINGS "add rsi, 256; std; rep movsd; cld" },
    { 0, STRINGS "repne scasb" },
    { 0, STRINGS "repe cmpsb" },
    { OURS, STRINGS "repne cmpsw" },
    { 0, STRINGS "movsq; stosb; scasd" },
    { OURS, STRINGS "lodsd; cmpsb" },
    { 0, ZEROES "repe cmpsq" },
    { 0, ZEROES "xor eax, eax; repe scasw" },

    /* x87. */
    { 0, "fild dword ptr %m; faddp; fld1; fxch; fstp st(1)" },
    { 0, "fild word ptr %m; fmul st, st(1); fstp tbyte ptr %s" },
    { 0, "fld qword ptr %m; fabs; fsqrt; fstp dword ptr %s" },
    { 0, "fld tbyte ptr %m; fstp st(0)" },
    { OURS, "fldpi; fcomip st, st(1); fcmovb st, st(1)" },
    { OURS, "fist dword ptr %m; fnstsw ax" },
    { 0, "fnstcw [rsp-2]; fldcw [rsp-2]" },
    { 0, "fnstenv [rip+state]; fldenv [rip+state]" },
    { 0, "fxsave [rip+state]; fxrstor [rip+state]" },
    { AVX2, "mov eax, 7; xor edx, edx; xsave [rip+state]; xrstor [rip+state]" },

    /* SSE. */
    { 0, "movups %x, %m" },
    { 0, "movaps %x, %a; paddd %x, %a" },
    { 0, "movdqu %s, %x" },
    { 0, "movq %x, %r; pshufd %x, %x, %i" },
    { OURS, "movq %r, %x; pmovmskb %e, %x" },
    { 0, "cvtsi2sd %x, %r; mulsd %x, %m" },
    { 0, "addps %x, %x; divss %x, %m" },
    { OURS, "ucomisd %x, %m" },
    { 0, "pinsrw %x, %m, 3; movhps %s, %x" },
    { OURS, "pcmpistri %x, %m, 12" },
    { OURS, "cvtps2pd %x, %m; stmxcsr %m" },
    { OURS, "lea rdi, [rip+sink+%i]; maskmovdqu %x, %x" },

    /* AVX2. */
    { AVX2, "vmovdqu %y, %m" },
    { AVX2, "vmovdqu %s, %y" },
    { AVX2, "vpaddq %y, %y, %m; vpermq %y, %y, %i" },
    { AVX2, "vpbroadcastb %y, byte ptr %m" },
    { AVX2, "vextracti128 %s, %y, 1" },
    { AVX2 | OURS, "vfmadd231pd %y, %y, %m" },
    { AVX2 | OURS, "vptest %y, %y; vpmovmskb %e, %y" },
    { AVX2, "vzeroupper" },
    { AVX2 | OURS, "vmaskmovps %y, %y, %m" },
    { AVX2 | OURS, "vpmaskmovq %m, %y, %y" },
    { AVX2 | OURS, "vmovdqu ymm1, %m; vpsrad ymm1, ymm1, 22; vmovdqu ymm2, [rip+data+%i]; "
                   "lea %R, [rip+data+4096]; vpgatherdd ymm0, [%R+ymm1*4], ymm2" },
    { AVX2, "vmovdqu ymm9, %m; vpsrlq ymm9, ymm9, 54; vpcmpeqd xmm4, xmm4, xmm4; "
            "lea %R, [rip+data]; vgatherqps xmm3, [%R+ymm9*8], xmm4" },

    /* AVX-512. */
    { AVX512, "vmovdqu64 %z, %m" },
    { AVX512, "kmovq %k, %r; vmovdqu8 %m{%k}, %z" },
    { AVX512, "vpternlogd %z{%k}{z}, %z, %z, %i" },
    { AVX512, "vaddps %z, %z, %m{1to16}" },
    { AVX512, "vpcmpub %k, %z, %m, 1; kortestq %k, %k; kmovd %e, %k" },
    { AVX512, "vpcompressd %m{%k}, %z" },
    { AVX512, "vmovdqu32 zmm17, %m; vpsrad zmm17, zmm17, 22; kmovw k1, %e; "
              "lea %R, [rip+data+4096]; vpgatherdd zmm0{k1}, [%R+zmm17*4]" },
    { AVX512, "vmovdqu64 zmm5, %m; vpsrlq zmm5, zmm5, 54; kmovw k2, %e; "
              "lea %R, [rip+data]; vpscatterqq [%R+zmm5*8]{k2}, %z" },

    /* Short flows of control. Local labels are 1 to 3. */
    { 0, "j%c 1f; add %r, %m; 1:" },
    { OURS, "j%c 1f; 1:" },
    { 0, "movzx ecx, %b; and ecx, 1; jrcxz 1f; inc %r; 1:" },
    { OURS, "movzx ecx, %b; shl rcx, 31; jecxz 1f; inc %r; 1:" },
    { 0, "movzx ecx, %b; and ecx, 7; inc ecx; 1: add rax, rdx; loop 1b" },
    { 0, "movzx ecx, %b; and ecx, 7; inc ecx; 1: shr rdx, 1; test dl, 3; loopne 1b" },
    { OURS, "call 1f; 1: pop %r" },
    { OURS, "lea %R, [rip+1f]; push %R; ret; 1:" },
    { OURS, "jmp 1f+1; 1: .byte 0xb8, 0xff, 0xc0, 0xff, 0xc0" }, /* into a mov, as two incs */

    /* Faults. The handler goes on at r15. */
    { OURS, "lea r15, [rip+1f]; inc rax; ud2; inc rbx; 1:" },
    { OURS, "lea r15, [rip+1f]; xor eax, eax; add rbx, [rip+data]; mov [rax], rbx; inc rbx; 1:" },
    { OURS, "lea r15, [rip+1f]; xor ecx, ecx; div ecx; 1:" },
    { OURS, "lea r15, [rip+1f]; int3; 1:" },
};
const size_t snippet_count = COUNT_OF(snippets);
