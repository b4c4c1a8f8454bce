/* generate-program SEED [callgrind] prints a random program in assembly. It needs no library,
 * always ends, and writes its registers and memory to standard output. A program with an odd seed
 * may be linked at any address; the others only below 2 GiB. With "callgrind" it keeps to what
 * Callgrind runs and counts as livegrind does.
 *
 * Function n calls only those before it, and loops count on the stack, so every register is free.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/memory.h"
#include "tests/differential/emit.h"
#include "tests/differential/excursions.h"
#include "tests/differential/snippets.h"

enum { FUNCTIONS = 10, STATEMENTS = 24, MAX_NESTING = 3, CALL_BUDGET = 1500, CASES = 4 };
enum { SAVED_RIP = 168, SAVED_R15 = 96 }; /* in a ucontext_t */

static const char *const general[] = { "rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8",
                                       "r9",  "r10", "r11", "r12", "r13", "r14", "r15" };
static unsigned available;       /* enum need */
static unsigned cost[FUNCTIONS]; /* about how many instructions one call runs */
static unsigned function, labels;

static bool for_callgrind(void)
{
    return !(available & NEED_NO_CALLGRIND);
}

static unsigned block(unsigned statements, unsigned nesting, unsigned repeats);

static unsigned snippet(void)
{
    const struct snippet *chosen;
    do
        chosen = &snippets[pick(snippet_count)];
    while (chosen->needs & ~available);
    puts("# {"); /* a program still works without any of these pieces, so it can be cut down */
    unsigned count = emit(chosen->text);
    /* Callgrind gives undefined flags other values than the processor does. */
    if (for_callgrind())
        count += emit("cmp %r, %r");
    if (pick(4) == 0) /* or most mistakes would be overwritten before the end */
        count += emit("add [rip+checksum], %r");
    puts("# }");
    return count;
}

static unsigned choice(unsigned nesting, unsigned repeats)
{
    unsigned label = labels++;
    emitf("j%%c .Lelse%u", label);
    unsigned count = block(1 + pick(4), nesting, repeats);
    emitf("jmp .Lend%u; .Lelse%u:", label, label);
    count += block(pick(4), nesting, repeats);
    emitf(".Lend%u:", label);
    return count;
}

static unsigned loop(unsigned nesting, unsigned repeats)
{
    unsigned label = labels++, rounds = 2 + pick(repeats > 1 ? 3 : 12);
    emitf("push %u; .Lloop%u:", rounds, label);
    unsigned count = rounds * (2 + block(1 + pick(5), nesting, repeats * rounds));
    emitf("dec qword ptr [rsp]; jnz .Lloop%u; lea rsp, [rsp+8]", label);
    return count;
}

static unsigned jump_table(unsigned nesting, unsigned repeats)
{
    unsigned label = labels++, count = 0;
    emitf("movzx eax, %%b; and eax, %u; lea r11, [rip+.Ltable%u]", CASES - 1, label);
    emit(pick(2) ? "jmp [r11+rax*8]" : "mov %R, [r11+rax*8]; notrack jmp %R");
    emitf(".data; .balign 8; .Ltable%u:", label);
    for (unsigned i = 0; i < CASES; i++)
        emitf(".quad .Lcase%u_%u", label, i);
    emit(".text");
    for (unsigned i = 0; i < CASES; i++) {
        emitf(".Lcase%u_%u:", label, i);
        count += block(pick(3), nesting, repeats);
    }
    return count;
}

/* `how` is "call" or "jmp". Returns 0 if the callee that was drawn would take too long. */
static unsigned transfer(const char *how, unsigned repeats)
{
    unsigned callee = function ? pick(function) : 0;
    if (!function || cost[callee] * repeats > CALL_BUDGET)
        return 0;
    unsigned form = pick(4);
    if (form == 0)
        emitf("mov %%R, [rip+functions+%u]; %s %%R", 8 * callee, how);
    else if (form == 1)
        emitf("%s [rip+functions+%u]", how, 8 * callee);
    else
        emitf("%s f%u", how, callee);
    return cost[callee];
}

static unsigned statement(unsigned nesting, unsigned repeats)
{
    switch (pick(nesting < MAX_NESTING ? 24 : 20)) {
    case 0:
    case 1:
        return transfer("call", repeats);
    case 2:
    case 3:
        return repeats < 8 ? excursions_emit(for_callgrind()) : 0;
    case 20:
    case 21:
        return choice(nesting + 1, repeats);
    case 22:
        return loop(nesting + 1, repeats);
    case 23:
        return jump_table(nesting + 1, repeats);
    default:
        return snippet();
    }
}

static unsigned block(unsigned statements, unsigned nesting, unsigned repeats)
{
    unsigned count = 0;
    while (statements--)
        count += statement(nesting, repeats);
    return count;
}

static void random_function(void)
{
    char name[16];
    snprintf(name, sizeof(name), "f%u", function);
    begin(name);
    emit("nop"); /* so that no loop begins at the entry */
    unsigned count = block(STATEMENTS, 0, 1);
    if (function && pick(3) == 0) {
        emit("j%c f0");
        count += cost[0];
    }
    if (pick(3) == 0)
        count += transfer("jmp", 1);
    emit(pick(4) ? "ret" : "rep ret");
    end(name);
    cost[function] = count;
}

static void helpers(void)
{
    excursions_define();
    begin("handler");
    emitf("mov rax, [rdx+%u]; add [rip+checksum], rax", SAVED_RIP);
    emitf("mov rax, [rdx+%u]; mov [rdx+%u], rax; ret", SAVED_R15, SAVED_RIP);
    end("handler");
    define("restorer", "mov eax, 15; syscall");
}

static void set_up(void)
{
    static const int faults[] = { SIGILL, SIGTRAP, SIGFPE, SIGSEGV };
    emit("lea rsp, [rip+stack_top]; mov eax, 158; mov edi, 0x1002; lea rsi, [rip+data]; syscall");
    for (size_t i = 0; i < COUNT_OF(faults) && !for_callgrind(); i++)
        emitf("mov eax, 13; mov edi, %d; lea rsi, [rip+action]; xor edx, edx; mov r10d, 8; syscall",
              faults[i]);
    if (!for_callgrind())
        excursions_set_up();
    for (size_t i = 0; i < COUNT_OF(general); i++)
        emitf("mov %s, [rip+data+%zu]", general[i], 8 * i);
    emit("fld1; fldpi; cmp rax, rbx");
}

static void write_state(void)
{
    emit("pushfq");
    for (size_t i = 0; i < COUNT_OF(general); i++)
        emitf("push %s", general[i]);
    emit("push rsp; sub rsp, 32; fnstsw [rsp+10]; stmxcsr [rsp+12]");
    emit("fstp tbyte ptr [rsp]; fstp tbyte ptr [rsp+16]; and dword ptr [rsp+26], 0");
    emit("and word ptr [rsp+30], 0");
    for (unsigned i = 0; i < 16; i++)
        if (available & NEED_AVX2)
            emitf("sub rsp, 32; vmovdqu [rsp], ymm%u", i);
        else
            emitf("sub rsp, 16; movdqu [rsp], xmm%u", i);
    for (unsigned i = 0; i < 32 && (available & NEED_AVX512); i++)
        emitf("sub rsp, 64; vmovdqu64 [rsp], zmm%u; kmovq rax, k%u; push rax", i, i % 8);
    emit("mov eax, 1; mov edi, 1; mov rsi, rsp; lea rdx, [rip+stack_top]; sub rdx, rsp; syscall");
    emit("mov eax, 1; lea rsi, [rip+data]; lea rdx, [rip+data_end]; sub rdx, rsi; syscall");
}

static void memory(void)
{
    emit(".data; .balign 4096; data:");
    for (unsigned i = 0; i < DATA_BYTES / 4; i++)
        emitf(".long %u", pick(UINT32_MAX));
    emitf("sink: .skip %u; checksum: .quad 0; data_end:", DATA_BYTES);
    emitf("action: .quad handler, %d, restorer, 0; functions:", SA_SIGINFO | 0x04000000);
    for (unsigned i = 0; i < FUNCTIONS; i++)
        emitf(".quad f%u", i);
    emit(".bss; .balign 4096; state: .skip 4096; zeroes: .skip 4096; .skip 65536; stack_top:");
    emit(".section .note.GNU-stack, \"\", @progbits; .text");
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: generate-program SEED [callgrind]\n", stderr);
        return 2;
    }
    uint64_t seed = strtoull(argv[1], NULL, 10);
    emit_start(seed, seed % 2 == 0);
    if (argc < 3)
        available |= NEED_NO_CALLGRIND;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        available |= NEED_AVX2;
    if (argc < 3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        available |= NEED_AVX512;

    emit(".intel_syntax noprefix; .globl _start");
    memory();
    helpers();
    for (function = 0; function < FUNCTIONS; function++)
        random_function();
    begin("_start");
    set_up();
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        emitf("call f%u", i);
        if (!for_callgrind())
            excursions_emit_outermost();
    }
    write_state();
    emit("mov eax, 60; xor edi, edi; syscall");
    end("_start");
    return 0;
}
