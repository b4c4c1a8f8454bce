/* The program reserves 256 GiB, and all the free space within 4 GiB of its own code, as language
 * runtimes do. It then runs code from pages scattered over the reservation. */
#include "check.h"
#include <sys/mman.h>

#define GIB (1L << 30)
enum { PAGE = 4096, RESERVE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, STEP = 16 << 20 };
static char *range;

static void one_round(void)
{
    static uint64_t seed;
    char *page = range + next_pattern(&seed) % (256 * GIB / PAGE) * PAGE;
    uint64_t value = next_pattern(&seed);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
    CHECK_EQ(page[0], 0);
    const uint8_t load_next_word[8] = { 0x48, 0x8b, 0x05, 1, 0, 0, 0, 0xc3 };
    memcpy(page, load_next_word, 8);
    memcpy(page + 8, &value, 8);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    CHECK_EQ(((uint64_t(*)(void))page)(), value);
    CHECK(mmap(page, PAGE, PROT_NONE, RESERVE | MAP_FIXED, -1, 0) == page);
}

int main(int argc, char **argv)
{
    long code = (long)one_round & -STEP;
    for (long at = code - 4 * GIB; at < code + 4 * GIB; at += STEP)
        (void)mmap((void *)at, STEP, PROT_NONE, RESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    range = map_pages(256 * GIB, PROT_NONE, RESERVE, -1, 0);
    return run(argc, argv, one_round);
}
