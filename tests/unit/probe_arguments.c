/* The arguments of static probes, as compilers write them. */
#include "agent/abi/registers.h"
#include "agent/tracer/translate/probe_argument.h"
#include "common/buffer.h"
#include "common/memory.h"
#include "tests/lib/unit.h"

static void each_form_is_understood(UNUSED void **state)
{
    static const char arguments[] = "8@%rbx -4@%r10d 1@%sil -2@-20(%rbp) 8@0x10(%rax,%r9,8) "
                                    "-4@$-7 8@16+table.1(%rip) 4@(,%rdx,4) %rdi";
    static const struct {
        int64_t displacement;
        uint8_t size, base, index, scale;
        bool is_signed, in_memory;
        const char *symbol;
    } expected[] = {
        { 0, 8, RBX, REG_NONE, 1, false, false, "" },
        { 0, 4, R10, REG_NONE, 1, true, false, "" },
        { 0, 1, RSI, REG_NONE, 1, false, false, "" },
        { -20, 2, RBP, REG_NONE, 1, true, true, "" },
        { 16, 8, RAX, R9, 8, false, true, "" },
        { -7, 4, REG_NONE, REG_NONE, 1, true, false, "" },
        { 16, 8, REG_NONE, REG_NONE, 1, false, true, "table.1" },
        { 0, 4, REG_NONE, RDX, 4, false, true, "" },
        { 0, 8, RDI, REG_NONE, 1, false, false, "" },
    };
    for (unsigned i = 0; i < COUNT_OF(expected); i++) {
        struct key_site site = { 0 };
        char symbol[PROBE_SYMBOL_BYTES];
        assert_true(probe_parse_argument(arguments, i + 1, &site, symbol));
        assert_int_equal(site.displacement, expected[i].displacement);
        assert_int_equal(site.size, expected[i].size);
        assert_int_equal(site.base, expected[i].base);
        assert_int_equal(site.index, expected[i].index);
        assert_int_equal(site.scale, expected[i].scale);
        assert_int_equal(site.is_signed, expected[i].is_signed);
        assert_int_equal(site.in_memory, expected[i].in_memory);
        assert_string_equal(symbol, expected[i].symbol);
    }
}

static void other_forms_are_refused(UNUSED void **state)
{
    static const char *const refused[] = { "",          "8f@%xmm0", "3@%rax",
                                           "8@%fs:8",   "1@%ah",    "8@8(%rip)",
                                           "8@x(%rax)", "8@8(%rax", "8@a+b(%rip)" };
    char symbol[PROBE_SYMBOL_BYTES];
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(probe_parse_argument(refused[i], 1, &(struct key_site){ 0 }, symbol));
    assert_false(probe_parse_argument("8@%rax", 2, &(struct key_site){ 0 }, symbol));
}

static void any_text_gives_a_site_that_is_safe_to_read(UNUSED void **state)
{
    static const char *const pieces[] = { "8@", "-", "%", "rax", "r8", "(", ")",
                                          ",",  "4", "$", "+",   "x",  " " };
    for (uint64_t round = 0, seed = 1; round < 20000; round++) {
        struct buffer text = { 0 };
        for (uint64_t n = 1 + random_below(&seed, 9); n; n--)
            buffer_printf(&text, "%s", pieces[random_below(&seed, COUNT_OF(pieces))]);
        char symbol[PROBE_SYMBOL_BYTES], *exact = xstrdup(text.data);
        struct key_site site = { 0 };
        if (probe_parse_argument(exact, 1 + round % 2, &site, symbol)) {
            assert_in_range(site.size, 1, 8);
            assert_true(site.base <= R15 || site.base == REG_NONE);
        }
        free(exact);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_understood),
        cmocka_unit_test(other_forms_are_refused),
        cmocka_unit_test(any_text_gives_a_site_that_is_safe_to_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
