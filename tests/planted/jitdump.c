/* A JIT compiler in small: it logs two functions in a jitdump and moves one, calls them 3 and 5
 * times, and leaves a last record half written. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, RET = 0xc3 };

static FILE *dump;

static void log_record(uint32_t kind, const uint64_t *words, size_t count, const char *text)
{
    size_t text_size = text ? strlen(text) + 1 : 0;
    uint32_t head[6] = { kind, sizeof head + count * sizeof *words + text_size };
    fwrite(head, sizeof head, 1, dump);
    fwrite(words, sizeof *words, count, dump);
    fwrite(text ?: "", 1, text_size, dump);
}

int main(void)
{
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    if (!(dump = fopen(path, "w+")))
        return 1;
    fwrite((uint32_t[10]){ 0x4a695444, 1, 40 }, 40, 1, dump);
    void *marker = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    char *code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (marker == MAP_FAILED || code == MAP_FAILED)
        return 1;
    memset(code, RET, PAGE);
    uint64_t at = (uintptr_t)code;
    log_record(0, (uint64_t[]){ at + 64, at + 64, 1, 1 }, 4, "moved function");
    log_record(1, (uint64_t[]){ at + 128, at + 64, at + 128, 1, 1 }, 5, NULL);
    log_record(0, (uint64_t[]){ at + 64, at + 64, 1, 2 }, 4, "first function");
    fwrite((uint32_t[6]){ 0, 1000 }, 24, 1, dump);
    fflush(dump);
    for (int call = 0; call < 8; call++)
        ((void (*)(void))(code + (call < 3 ? 64 : 128)))();
    return 0;
}
