/* Code that rewrites a later instruction of the straight line that it is running. */
#include "check.h"

/* Each stores its argument in the immediate of the mov that gives its result. */
ASM(".intel_syntax noprefix\n"
    "first:\n"
    "by_address: mov [rip + 1f + 1], edi\n"
    "1: mov eax, 0x7fffffff\n ret\n"
    "by_pointer: lea rdx, [rip + 1f + 1]\n mov [rdx], edi\n nop\n nop\n"
    "1: mov eax, 0x7fffffff\n ret\n"
    "by_string: mov eax, edi\n lea rdi, [rip + 1f + 1]\n stosd\n"
    "1: mov eax, 0x7fffffff\n ret\n"
    "in_loop: mov ecx, 3\n"
    "2: lea edx, [rdi + rcx - 1]\n mov [rip + 1f + 1], edx\n"
    "1: mov eax, 0x7fffffff\n loop 2b\n ret\n"
    "last:\n"
    ".att_syntax");
extern const char first[], by_address[], by_pointer[], by_string[], in_loop[], last[];

static char *copy;

static void one_round(void)
{
    static int value;
    const char *const entries[] = { by_address, by_pointer, by_string, in_loop };
    for (int i = 0; i < 200; i++) {
        value++;
        CHECK_EQ(((int (*)(int))(copy + (entries[i % COUNT(entries)] - first)))(value), value);
    }
}

int main(int argc, char **argv)
{
    copy = map_pages(4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, first, last - first);
    return run(argc, argv, one_round);
}
