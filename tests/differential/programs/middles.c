/* Indirect jumps into the middle of other functions, as JITs and threaded code make them, often
 * enough to be recompiled. The same jump comes at several depths of the stack, and carries flags.
 */
#include <stdio.h>

enum { ROUNDS = 900 };

#define FUNCTION(name, body)                                                      \
    __asm__(".pushsection .text\n.type " name ",@function\n" name ":\n" body "\n" \
            ".size " name ", . - " name "\n.popsection")

/* Goes round three functions so many times, and counts the odd turns by the carry flag. */
long circle(long turns);
FUNCTION("circle", "xor %eax, %eax\n"
                   "circle_again: lea first_middle(%rip), %rdx\n"
                   "bt $0, %rdi\n"
                   "jmp *%rdx\n"
                   "circle_end: ret");
FUNCTION("first", "ud2\n"
                  "first_middle: adc $0, %rax\n"
                  "lea second_middle(%rip), %rdx\n"
                  "jmp *%rdx");
FUNCTION("second", "ud2\n"
                   "second_middle: lea circle_again(%rip), %rdx\n"
                   "lea circle_end(%rip), %rcx\n"
                   "dec %rdi\n"
                   "cmovz %rcx, %rdx\n"
                   "jmp *%rdx");

/* One site goes to one target from `depth` bytes down its frame. At -8 that has ended its call. */
long leap_from(long depth);
FUNCTION("leap_from", "push %rbx\n"
                      "mov %rsp, %rbx\n"
                      "call leap\n"
                      "ud2");
FUNCTION("leap", "sub %rdi, %rsp\n"
                 "lea arrival_middle(%rip), %rdx\n"
                 "jmp *%rdx");
FUNCTION("arrival", "ud2\n"
                    "arrival_middle: mov %rbx, %rax\n"
                    "sub %rsp, %rax\n"
                    "add %rax, %rsp\n"
                    "pop %rbx\n"
                    "ret");

/* The same, where the jump follows a load of rsp, to either of two targets. */
long load_from(long depth, long other);
FUNCTION("load_from", "push %rbx\n"
                      "mov %rsp, %rbx\n"
                      "call load\n"
                      "ud2");
FUNCTION("load", "lea arrival_middle(%rip), %rdx\n"
                 "lea detour_middle(%rip), %rcx\n"
                 "test %rsi, %rsi\n"
                 "cmovnz %rcx, %rdx\n"
                 "mov %rsp, %rax\n"
                 "sub %rdi, %rax\n"
                 "mov %rax, %rsp\n"
                 "stc\n"
                 "jmp *%rdx");
FUNCTION("detour", "ud2\n"
                   "detour_middle: jc arrival_middle\n"
                   "ud2");

/* A third tail call in a row takes the place of the second. The flags go with it. */
long hop_with_carry(long number);
FUNCTION("hop_with_carry", "lea hop_once(%rip), %rdx\n"
                           "jmp *%rdx");
FUNCTION("hop_once", "lea hop_twice(%rip), %rdx\n"
                     "jmp *%rdx");
FUNCTION("hop_twice", "lea add_carry(%rip), %rdx\n"
                      "xor %eax, %eax\n"
                      "bt $0, %rdi\n"
                      "jmp *%rdx");
FUNCTION("add_carry", "adc $0, %rax\n"
                      "ret");

/* Once flags are seen to cross functions they are kept everywhere, so this comes in a run apart. */
static long hop(void)
{
    long odd = 0;
    for (int i = 0; i < ROUNDS; i++)
        odd += hop_with_carry(i);
    return odd;
}

int main(int argc, char **argv)
{
    static const long depths[] = { 0, 0, 0, -8, -8, 64, 4096, 4096, -8, 0 };
    long odd = 0, distance = 0;
    if (argc > 1)
        return printf("%s %ld\n", argv[1], hop()) < 0;
    for (int i = 0; i < ROUNDS; i++) {
        odd += circle(1 + i % 4);
        distance += leap_from(depths[i % (sizeof depths / sizeof *depths)]);
        distance += load_from(i % 7 ? 32 : -8, i % 3);
    }
    return printf("%ld %ld\n", odd, distance) < 0;
}
