/* Generated code runs on one thread while another changes the protection of its page and of the
 * next, and both run code that is replaced between rounds. */
#include "check.h"

enum { PAGE = 4096, ALL = PROT_READ | PROT_WRITE | PROT_EXEC, STEPS = 300, CALLS = 50 };

static unsigned char *pages, *steps;
static _Atomic int busy;
static pthread_barrier_t both;

static int call(const unsigned char *code)
{
    return ((int (*)(void))code)();
}

/* mov eax, value; ret, in the last bytes of the first page. */
static unsigned char *write_constant(int value)
{
    unsigned char *code = pages + PAGE - 6;
    code[0] = 0xb8;
    memcpy(code + 1, &value, sizeof value);
    code[5] = 0xc3;
    return code;
}

/* Adds `by` so many times, with a block for each, at offsets that differ from round to round. */
static void write_steps(int by)
{
    static uint64_t state;
    CHECK(mmap(steps, PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == steps);
    unsigned char *at = mempcpy(steps, "\x31\xc0", 2); /* xor eax, eax */
    for (int i = 0; i < STEPS; i++) {
        at = mempcpy(at, "\x90\x90\x90\x90\x90\x90\x90", next_pattern(&state) % 7);
        at = mempcpy(at, (unsigned char[]){ 0x83, 0xc0, by, 0x75, 1, 0xcc }, 6); /* add; jnz */
    }
    *at = 0xc3;
}

static void *protect(void *by)
{
    pthread_barrier_wait(&both);
    CHECK_EQ(call(steps), STEPS * (long)by);
    do {
        CHECK(mprotect(pages + PAGE, PAGE, PROT_NONE) == 0);
        CHECK(mprotect(pages, 2 * PAGE, ALL) == 0);
        CHECK(mprotect(steps, PAGE, ALL) == 0);
    } while (busy);
    return NULL;
}

static void one_round(void)
{
    static int round;
    int by = 1 + round++ % 100;
    write_steps(by);
    busy = 1;
    pthread_t other = start_thread(protect, by);
    pthread_barrier_wait(&both);
    for (int i = 0; i < CALLS; i++) {
        if (i % 10 == 0)
            CHECK_EQ(call(steps), STEPS * by);
        const unsigned char *code = write_constant(round * CALLS + i);
        for (int again = 0; again < 100; again++)
            CHECK_EQ(call(code), round * CALLS + i);
    }
    busy = 0;
    join_thread(other);
}

int main(int argc, char **argv)
{
    pages = map_pages(2 * PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    steps = map_pages(PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_barrier_init(&both, NULL, 2);
    return run(argc, argv, one_round);
}
