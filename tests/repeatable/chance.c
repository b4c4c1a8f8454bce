/* Prints a line from each source of chance, and spends a time that depends on them all. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void show(const char *source, uint64_t word)
{
    printf("%s %016" PRIx64 "\n", source, word);
    fflush(stdout);
    for (volatile unsigned i = 0; i < word % 100; i++)
        ;
}

static uint64_t from_kernel(void)
{
    uint64_t words[1000];
    if (getrandom(words, sizeof words, 0) != sizeof words)
        abort();
    return words[0] ^ words[999];
}

static uint64_t from_file(int fd)
{
    uint32_t halves[3];
    struct iovec parts[] = { { halves, 4 }, { halves + 1, 4 } };
    if (readv(fd, parts, 2) != 8 || read(fd, halves + 2, 4) != 4)
        abort();
    return (uint64_t)halves[0] << 32 | (halves[1] ^ halves[2]);
}

/* Each width has its own rule for the rest of the register, and only the carry flag is set. */
static void from_processor(void)
{
    register uint64_t word __asm__("r9") = UINT64_MAX;
    uint64_t half = UINT64_MAX, quarter = UINT64_MAX;
    _Bool carry, zero;
    __asm__ volatile("xor %%ecx, %%ecx; rdrand %k0; rdseed %w1; rdrand %2"
                     : "+r"(half), "+r"(quarter), "+r"(word), "=@ccc"(carry), "=@ccz"(zero)
                     :
                     : "rcx");
    uint64_t whole = word;
    if (!carry || zero || half >> 32 || quarter >> 16 != UINT64_MAX >> 16)
        abort();
    show("rdrand", whole);
    show("narrow", half << 16 | (uint16_t)quarter);
}

int main(int argc, char **argv)
{
    uint64_t word;
    memcpy(&word, (void *)getauxval(AT_RANDOM), sizeof word);
    show("AT_RANDOM", word);
    show("getrandom", from_kernel());
    show("urandom", from_file(dup(open("/dev/urandom", O_RDONLY))));
    show("random", from_file(open("/dev/../dev/random", O_RDONLY)));
    from_processor();
    if (argc > 1)
        return 0;
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) {
            show("child", from_kernel());
            execl(argv[0], argv[0], "again", NULL);
        }
        wait(NULL);
    }
    show("parent", from_kernel());
}
