/* logged.c - a JIT compiler that keeps a perf map, and reaches its functions as .NET does: through
 * stubs that jump to them. Later it aims a stub at another. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    STUB = 0,
    FIRST = 64,
    SECOND = 128,
    THIRD = 256,
    FOURTH = 512,
    JUMP = 0xe9,
    JUMP_BYTES = 5
};

static char *code;
static FILE *map;

static void compile(const char *name, int at, const char *bytes, size_t size)
{
    mprotect(code, PAGE, PROT_READ | PROT_WRITE);
    memcpy(code + at, bytes, size);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    if (name)
        fprintf(map, "%lx %zx %s\n", (unsigned long)(code + at), size, name);
    fflush(map);
}

static void aim_stub(int at)
{
    char jump[JUMP_BYTES] = { (char)JUMP, (char)(at - STUB - JUMP_BYTES) };
    compile("stub", STUB, jump, sizeof jump);
}

__attribute__((noipa)) static int call_stub(int times)
{
    int sum = 0;
    while (times--)
        sum = ((int (*)(int))(code + STUB))(sum);
    return sum;
}

int main(void)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    code = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || !(map = fopen(path, "w")))
        return 1;
    compile("add_one", FIRST, "\x8d\x47\x01\xc3", 4); /* lea 1(%rdi), %eax; ret */
    aim_stub(FIRST);
    int sum = call_stub(300);
    compile("add_two", SECOND, "\xff\xc7\xeb\xbc", 4); /* inc %edi; jmp add_one */
    aim_stub(SECOND);
    fputs("7f 1", map); /* half a line */
    fflush(map);
    sum += call_stub(200);

    /* A small function takes the place of a large one, and jumps to code that is not listed. */
    fputs(" nothing\n", map);
    compile("large", THIRD, "................................\x8d\x47\x01\xc3", 36);
    compile("small", THIRD, "\x48\x8d\x05\x19\0\0\0\xff\xe0",
            9); /* lea 25(%rip), %rax; jmp *%rax */
    for (int i = 0; i < 100; i++)
        sum = ((int (*)(int))(code + THIRD))(sum);

    /* A prologue that is not listed runs on into a function that is. */
    compile(NULL, FOURTH, "\xff\xc7", 2); /* inc %edi */
    compile("body", FOURTH + 2, "\x8d\x47\x01\xc3", 4);
    for (int i = 0; i < 100; i++)
        sum = ((int (*)(int))(code + FOURTH))(sum);
    printf("%d %s\n", sum, path);
    return 0;
}
