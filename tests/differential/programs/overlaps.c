/* overlaps.c - a JIT compiler whose perf map has entries that overlap, and that rewrites the code
 * in them. It prints the path of the map once it has got through. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, NOP = 0x90, RETURN = 0xc3, END = 0x200, PATCH_BYTES = 7 };

static const char system_call[] = "\xb8\x27\0\0\0\x0f\x05"; /* mov $SYS_getpid, %eax; syscall */
static const char early_return[] = "\x90\x90\x90\x90\x90\x90\xc3";

static char *code;
static FILE *map;

static void list(int at, int size)
{
    fprintf(map, "%lx %x at_%x\n", (unsigned long)(code + at), size, at);
    fflush(map);
}

static void patch(int at, const char *bytes)
{
    memcpy(code + at, bytes, PATCH_BYTES);
}

static void call(int at)
{
    ((void (*)(void))(code + at))();
}

int main(void)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || !(map = fopen(path, "w")))
        return 1;
    memset(code, NOP, END);
    code[END] = (char)RETURN;
    list(0, 0x20);
    list(0x10, 0x30);
    list(0x30, 0x40);
    patch(0x39, early_return);
    patch(0x29, system_call);
    patch(0x09, system_call);
    call(0x30);
    call(0x20);
    patch(0x39, system_call);
    call(0x30);
    call(0);
    call(0x30);
    patch(0x39, early_return);
    call(0x30);
    puts(path);
    return 0;
}
