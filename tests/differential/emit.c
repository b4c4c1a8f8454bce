#include "tests/differential/emit.h"

#include <stdio.h>

#include "common/buffer.h"
#include "common/memory.h"
#include "tests/lib/unit.h"

enum width { QUAD, DOUBLE, WORD, BYTE };

static const char *const registers[][4] = {
    { "rax", "eax", "ax", "al" },      { "rcx", "ecx", "cx", "cl" },
    { "rdx", "edx", "dx", "dl" },      { "rbx", "ebx", "bx", "bl" },
    { "rbp", "ebp", "bp", "bpl" },     { "rsi", "esi", "si", "sil" },
    { "rdi", "edi", "di", "dil" },     { "r8", "r8d", "r8w", "r8b" },
    { "r9", "r9d", "r9w", "r9b" },     { "r10", "r10d", "r10w", "r10b" },
    { "r11", "r11d", "r11w", "r11b" }, { "r12", "r12d", "r12w", "r12b" },
    { "r13", "r13d", "r13w", "r13b" }, { "r14", "r14d", "r14w", "r14b" },
    { "r15", "r15d", "r15w", "r15b" },
};
static const char *const conditions[] = { "o", "no", "b", "ae", "e", "ne", "be", "a",
                                          "s", "ns", "p", "np", "l", "ge", "le", "g" };

static uint64_t random_state;
static bool linked_low; /* so that absolute and 32-bit addresses can be used */

void emit_start(uint64_t seed, bool low_addresses)
{
    random_state = seed;
    linked_low = low_addresses;
}

unsigned pick(unsigned limit)
{
    return (unsigned)random_below(&random_state, limit);
}

static const char *any_register(enum width width)
{
    return registers[pick(COUNT_OF(registers))][width];
}

/* Prints what sets the registers up, none of which changes a flag, and appends the operand. */
static void add_address(struct buffer *line, const char *region, unsigned alignment)
{
    unsigned offset = pick(DATA_BYTES - OPERAND_REACH) / alignment * alignment;
    unsigned first = pick(COUNT_OF(registers)), second = pick(COUNT_OF(registers) - 1);
    const char *const *base = registers[first];
    const char *const *index = registers[second + (second >= first)];
    unsigned mode = pick(linked_low ? 6 : 4), displacement = pick(3) * 64;
    if (mode == 0) {
        buffer_printf(line, "[rip+%s+%u]", region, offset);
    } else if (mode == 1) {
        buffer_printf(line, "fs:[%s-data+%u]", region, offset);
    } else if (mode == 4) {
        buffer_printf(line, "[%s+%u]", region, offset);
    } else if (mode == 2 && alignment == 1) {
        printf("\tmovzx %s, %s\n", index[DOUBLE], any_register(BYTE));
        printf("\tlea %s, [rip+%s+%u]\n", base[QUAD], region, offset);
        buffer_printf(line, "[%s+%s*%u+%u]", base[QUAD], index[QUAD], 1u << pick(4), displacement);
    } else {
        printf("\tlea %s, [rip+%s+%u]\n", base[QUAD], region, offset);
        buffer_printf(line, "[%s+%u]", base[mode == 5 ? DOUBLE : QUAD], displacement);
    }
}

static void add_operand(struct buffer *line, char letter, const char *const *chosen)
{
    static const char widths[] = "rewb";
    if (strchr(widths, letter))
        buffer_printf(line, "%s", any_register((enum width)(strchr(widths, letter) - widths)));
    else if (letter == 'R' || letter == 'E')
        buffer_printf(line, "%s", chosen[letter == 'R' ? QUAD : DOUBLE]);
    else if (strchr("mas", letter))
        add_address(line, letter == 's' ? "sink" : "data", letter == 'a' ? 64 : 1);
    else if (strchr("xyz", letter))
        buffer_printf(line, "%cmm%u", letter, pick(letter == 'z' ? 32 : 16));
    else if (letter == 'k')
        buffer_printf(line, "k%u", 1 + pick(7));
    else if (letter == 'c')
        buffer_printf(line, "%s", conditions[pick(COUNT_OF(conditions))]);
    else
        buffer_printf(line, "%u", pick(letter == 'I' ? 1u << 31 : letter == 'i' ? 128 : 32));
}

unsigned emit(const char *snippet)
{
    const char *const *chosen = registers[pick(COUNT_OF(registers))];
    struct buffer line = { 0 };
    unsigned count = 0;
    do {
        snippet += strspn(snippet, "; ");
        for (line.size = 0; *snippet && *snippet != ';'; snippet++) {
            if (*snippet == '%')
                add_operand(&line, *++snippet, chosen);
            else
                buffer_append(&line, snippet, 1);
        }
        printf("\t%s\n", line.data);
        count++;
    } while (*snippet);
    buffer_free(&line);
    return count;
}

unsigned emitf(const char *format, ...)
{
    char snippet[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(snippet, sizeof(snippet), format, arguments);
    va_end(arguments);
    return emit(snippet);
}

void begin(const char *name)
{
    emitf(".skip %u, 0xcc; .type %s, @function; %s:", 1 + pick(200), name, name);
}

void end(const char *name)
{
    emitf(".size %s, . - %s", name, name);
}

void define(const char *name, const char *body)
{
    begin(name);
    emit(body);
    end(name);
}
