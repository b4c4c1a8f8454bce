#include "tests/differential/excursions.h"

#include <stdio.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "tests/differential/emit.h"

enum { FIBERS = 3, FIBER_BYTES = 32768, HANDLERS = 5, OPCODES = 40 };

static void define_returns(void)
{
    define("recurse", "sub ecx, 2; js 1f; push rcx; call recurse; pop rcx; 1: ret");
    define("pop_arguments", "mov rax, [rsp+16]; ret 16");
    define("pass_arguments", "nop; jmp pop_arguments");
    define("drop_argument", "pop rcx; pop rax; push rcx; ret");
    define("return_by_jump", "pop rcx; jmp rcx");
    define("skip_caller", "call skipper; ud2");
    define("skipper", "add rsp, 8; ret");
    define("leaf", "add [rip+checksum], rcx; ret");
    /* As longjmp does it. */
    define("escape", "mov rdx, rsp; lea rax, [rip+1f]; call thrower; ud2; 1: ret");
    define("thrower", "push rax; call deeper_thrower; ud2");
    define("deeper_thrower", "mov rsp, rdx; jmp rax");
    /* The same, to one of several frames of one function. */
    define("climb", "push rcx; cmp ecx, 3; cmove rdx, rsp; dec ecx; js 1f; call climb; ud2;"
                    "1: lea rax, [rip+2f]; call deeper_thrower; ud2; 2: pop rcx; call leaf;"
                    "lea rsp, [rsi-8]; ret");
}

static void define_entries(void)
{
    define("falls", "inc rax; test al, 1; jz fallen_into");
    emit(".type fallen_into, @function; fallen_into:");
    emit("call leaf; inc rbx");
    end("fallen_into");
    emit(".type fallen_further, @function; fallen_further:");
    emit("dec rax; .Lmiddle: call leaf; ret");
    end("fallen_further");
    define("to_middle", "nop; jmp .Lmiddle");
    define("to_middle_computed", "lea rax, [rip+.Lmiddle]; jmp rax");
    define("thunk", "call 2f; 1: pause; jmp 1b; 2: mov [rsp], rax; ret");
    define("to_thunk", "nop; jmp thunk");
    define("push_and_return", "push rax; ret");
    define("to_generated", "nop; jmp [rip+generated]");
}

/* ecx counts the rounds. */
static void define_cycles(void)
{
    define("count_down", "dec ecx; jns count_down; ret");
    define("count_down_computed",
           "lea rax, [rip+count_down_computed]; dec ecx; js 1f; jmp rax; 1: ret");
    define("ping", "nop; .Lping: dec ecx; jns pong; ret");
    define("pong", "call leaf; test cl, 2; jz ping; jmp pang");
    define("pang", "test cl, 1; jz .Lping; lea rax, [rip+pong]; dec ecx; js 1f; jmp rax; 1: ret");

    define("deep", "dec ecx; js leaf; test cl, 7; jz 1f; call deep; ret; 1: call deep_too; ret");
    define("deep_too", "test cl, 8; jz deep; call leaf; call deep; ret");
}

/* A threaded interpreter, whose program counter is rsi. The last opcode returns. */
static void define_interpreter(void)
{
    static const char dispatch[] = "add rsi, 8; jmp [rsi-8]";
    static const char *const work[HANDLERS] = { "nop", "call leaf", "jmp opcode0", "inc rax",
                                                "test al, 1; jz opcode1" };
    begin("interpret");
    emit(dispatch);
    end("interpret");
    for (unsigned i = 0; i < HANDLERS; i++) {
        char name[16];
        snprintf(name, sizeof(name), "opcode%u", i);
        begin(name);
        emit(work[i]);
        emit(dispatch);
        end(name);
    }
    emit(".data; .balign 8; opcodes:");
    for (unsigned i = 1; i < OPCODES; i++)
        emitf(".quad opcode%u", pick(HANDLERS));
    emit(".quad leaf; .text");
}

/* Each waits in one of two hand-written switches, which save rsp at rdi and load it from rsi. The
 * last of the saved values is the scheduler's. */
static void define_fibers(void)
{
    define("switch_by_return", "mov [rdi], rsp; mov rsp, [rsi]; ret");
    define("switch_by_jump", "mov [rdi], rsp; mov rsp, [rsi]; pop rax; jmp rax");
    begin("yield");
    emitf("mov rdi, [rip+running]; lea rsi, [rip+saved+%u]; test cl, 1; jz switch_by_return;"
          "call switch_by_jump; ret",
          8 * FIBERS);
    end("yield");
    define("yield_deeper", "dec ecx; js yield; push rcx; call yield_deeper; pop rcx; jmp leaf");
    define("fiber0", "nop; 1: call f0; call yield; jmp 1b");
    define("fiber1", "nop; 1: mov ecx, 3; call yield_deeper; call leaf; jmp 1b");
    define("fiber2", "call yield; call f1; 1: mov ecx, 1; call yield_deeper; jmp 1b");
    emitf(".bss; .balign 16; running: .skip 8; saved: .skip %u; fiber_stacks: .skip %u; .text",
          8 * (FIBERS + 1), FIBERS * FIBER_BYTES);
}

/* Copied to memory that has no symbols. One of its functions is both called and jumped to, and
 * another goes on beyond that. */
static void define_generated_code(void)
{
    emit(".data; generated: .quad 0; template: inc rax; call 2f; test al, 1; jz 2f; jmp 1f; nop;"
         "1: jmp 3f; 2: add rax, 2; ret; 3: inc rcx; jmp rdx; template_end:; .text");
}

void excursions_define(void)
{
    define_returns();
    define_entries();
    define_cycles();
    define_interpreter();
    define_fibers();
    define_generated_code();
}

static void start_fiber(unsigned stack, unsigned fiber)
{
    emitf("lea rax, [rip+fiber_stacks+%u]; lea rcx, [rip+fiber%u]; mov [rax], rcx; mov "
          "[rip+saved+%u], rax",
          (stack + 1) * FIBER_BYTES - 64, fiber, 8 * stack);
}

void excursions_set_up(void)
{
    emitf("mov eax, 9; mov edi, 0x70000000; mov esi, 4096; mov edx, %u; mov r10d, %u; mov r8, -1;"
          "xor r9d, r9d; syscall; mov [rip+generated], rax",
          PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
    emit("mov rdi, rax; lea rsi, [rip+template]; mov ecx, template_end - template; rep movsb");
    emitf("mov rdi, rax; mov eax, 10; mov esi, 4096; mov edx, %u; syscall", PROT_READ | PROT_EXEC);
    for (unsigned i = 0; i < FIBERS; i++)
        start_fiber(i, i);
}

unsigned excursions_emit(bool for_callgrind)
{
    enum { COUNTED_ALIKE = 2 };
    static const char *const excursions[] = {
        "mov ecx, %n; call recurse",
        "push %r; push %r; call pop_arguments",
        "push %r; push %r; call pass_arguments",
        "push %r; call drop_argument",
        "call return_by_jump",
        "call skip_caller",
        "call escape",
        "mov ecx, 5; mov rsi, rsp; call climb",
        "call falls",
        "call .Lmiddle",
        "call to_middle",
        "call to_middle_computed",
        "lea rax, [rip+falls]; call thunk",
        "lea rax, [rip+leaf]; call to_thunk",
        "lea rax, [rip+1f]; jmp thunk; ud2; 1:",
        "lea rax, [rip+leaf]; call push_and_return",
        "lea rdx, [rip+leaf]; call to_generated",
        "lea rdx, [rip+falls]; call [rip+generated]",
        "mov ecx, %n; call count_down",
        "mov ecx, %n; call count_down_computed",
        "mov ecx, %n; call ping",
        "lea rsi, [rip+opcodes+8*%n]; call interpret",
    };
    puts("# {");
    unsigned count = emit(excursions[pick(for_callgrind ? COUNTED_ALIKE : COUNT_OF(excursions))]);
    puts("# }");
    return 60 + count;
}

void excursions_emit_outermost(void)
{
    if (pick(4) == 0)
        emitf("mov ecx, %u; call deep", 240 + pick(80));
    for (unsigned turns = pick(3); turns > 0; turns--) {
        unsigned fiber = pick(FIBERS);
        if (pick(5) == 0)
            start_fiber(fiber, pick(FIBERS));
        emitf("lea rsi, [rip+saved+%u]; mov [rip+running], rsi; lea rdi, [rip+saved+%u]; call %s",
              8 * fiber, 8 * FIBERS, pick(2) ? "switch_by_return" : "switch_by_jump");
    }
}
