/* Code at the edge of its mapping: a function that ends on the last byte before a hole, one that
 * falls into the hole, a call with no stack to push on, and code that rewrites its next block. */
#include "check.h"
#include <setjmp.h>
#include <sys/mman.h>

enum { PAGE = 4096 };
static uint8_t *page, *hole;
static sigjmp_buf escape;
static volatile greg_t fault_rip, fault_rax, fault_rsp, fault_address;

void call_without_stack(void *rsp);
extern char failing_call[];

ASM("call_without_stack:\n"
    "        mov %rdi, %rsp\n"
    "failing_call:\n"
    "        call call_without_stack\n");

static void on_fault(int sig, siginfo_t *info, void *context)
{
    fault_rip = REG(context, RIP);
    fault_rax = REG(context, RAX);
    fault_rsp = REG(context, RSP);
    fault_address = (greg_t)info->si_addr;
    siglongjmp(escape, 1);
}

/* Runs code whose last byte is the last of the page. Returns -1 if it faults. */
static int run_at_edge(const char *code, size_t size)
{
    memcpy(hole - size, code, size);
    return sigsetjmp(escape, 1) ? -1 : ((int (*)(void))(hole - size))();
}

static void one_round(void)
{
    CHECK_EQ(run_at_edge("\xb8\x07\0\0\0\xc3", 6), 7); /* mov $7, %eax; ret */

    CHECK_EQ(run_at_edge("\xb8\x08\0\0\0\x90", 6), -1); /* mov $8, %eax; nop */
    CHECK(fault_rip == (greg_t)hole && fault_address == (greg_t)hole && fault_rax == 8);

    CHECK_EQ(run_at_edge("\xb8\x09\0\0\0\xb8\x01", 7), -1); /* and then half of a mov */
    CHECK(fault_rip == (greg_t)hole - 2 && fault_address == (greg_t)hole && fault_rax == 9);

    /* movb $5, 3(%rip); jmp 1f; 1: mov $0, %eax; ret */
    CHECK_EQ(run_at_edge("\xc6\x05\x03\0\0\0\x05\xeb\x00\xb8\0\0\0\0\xc3", 15), 5);

    if (!sigsetjmp(escape, 1))
        call_without_stack(hole + 64);
    CHECK(fault_rip == (greg_t)failing_call && fault_rsp == (greg_t)hole + 64);
}

int main(int argc, char **argv)
{
    static char memory[1 << 16];
    CHECK(sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof memory }, NULL) == 0);
    handle(SIGSEGV, on_fault, SA_ONSTACK);
    page =
        map_pages(2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hole = page + PAGE;
    CHECK(mprotect(hole, PAGE, PROT_NONE) == 0);
    return run(argc, argv, one_round);
}
