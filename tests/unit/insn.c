/* What agent/model/ makes of an instruction. The expected accesses follow from the processor's
 * manual and from Callgrind's way of counting. */
#include "tests/lib/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/model/insn.h"
#include "common/buffer.h"
#include "common/memory.h"

enum { APP_PC = 0x400000, XSAVE_BYTES = 4096 };

/* rcx is 0x800; the other registers, from rax on, are 0x1000, 0x2000... ymm1 holds the doublewords
 * -2 to 5, and of those of ymm2 the second and the last are negative. An access reads
 * "r" or "w", its size, and its address. */
static const struct {
    const char *text, *bytes, *expected;
} cases[] = {
    { "mov rax, [rbx+rcx*4+8]", "488b448b08", "r8@6008" },
    { "mov [rip+16], eax", "890510000000", "w4@400016" },
    { "mov rax, fs:[0x28]", "64488b042528000000", "r8@70028" },
    { "mov eax, [ebx-0x4001]", "678b83ffbfffff", "r4@ffffffff" },
    { "cmove rax, [rbx]", "480f4403", "r8@4000" },
    { "movups [rbx], xmm0", "0f1103", "w16@4000" },
    { "test [rbx], al", "8403", "r1@4000" },
    { "fld tbyte ptr [rbx]", "db2b", "r10@4000" },
    { "fnsave [rbx]", "dd33", "w64@4000" },
    { "add [rbx], eax", "0103", "w4@4000" },
    { "cmpxchg [rbx], eax", "0fb103", "w4@4000" },
    { "lock add [rbx], eax", "f00103", "r4@4000 w4@4000 locked atomic" },
    { "xchg [rbx], eax", "8703", "r4@4000 w4@4000 locked atomic" },
    { "xchg rbx, rcx", "4887cb", "" },
    { "lock cmpxchg [rbx], eax", "f00fb103", "w4@4000 atomic" },
    { "cmpxchg16b [rbx]", "480fc70b", "w16@4000 atomic" },
    { "push rax", "50", "w8@4ff8" },
    { "push ax", "6650", "w2@4ffe" },
    { "pop rax", "58", "r8@5000" },
    { "push [rsp+8]", "ff742408", "r8@5008 w8@4ff8" },
    { "pop [rsp+8]", "8f442408", "r8@5000 w8@5010" },
    { "leave", "c9", "r8@6000" },
    { "enter 16, 0", "c8100000", "w8@4ff8" },
    { "ret", "c3", "r8@5000" },
    { "call .+5", "e800000000", "w8@4ff8" },
    { "jmp .", "ebfe", "" },
    { "call [rbx]", "ff13", "r8@4000 w8@4ff8 indirect" },
    { "addr32 call rax", "67ffd0", "w8@4ff8 indirect" },
    { "jmp rax", "ffe0", "indirect" },
    { "jrcxz .", "e3fe", "conditional" },
    { "loop .", "e2fe", "conditional" },
    { "xbegin .", "c7f8faffffff", "" },
    { "movsb", "a4", "r1@7000 w1@8000" },
    { "rep stosq", "f348ab", "w8@8000 count" },
    { "repne scasb", "f2ae", "r1@8000 compare" },
    { "repe cmpsb", "f3a6", "r1@8000 r1@7000 compare" },
    { "rep ret", "f3c3", "r8@5000" },
    { "pause", "f390", "" },
    { "lea rax, [rbx]", "488d03", "" },
    { "nop dword ptr [rbx]", "0f1f03", "" },
    { "prefetcht0 [rbx]", "0f180b", "" },
    { "clflush [rbx]", "0fae3b", "" },
    { "bt rax, rbx", "480fa3d8", "" },
    { "bt [rbx], rcx", "480fa30b", "r1@4100" },
    { "lock bts [rbx], ecx", "f00fab0b", "r1@4100 w1@4100 locked atomic" },
    { "xlatb", "d7", "r1@4000" },
    { "vfmadd231ps ymm0, ymm1, [rbx]", "c4e275b803", "r32@4000" },
    { "vmovdqu8 [rbx]{k1}, zmm0", "62f17f497f03", "w64@4000" },
    { "vaddps zmm0, zmm1, [rbx]{1to16}", "62f174585803", "r4@4000" },
    { "vmaskmovps ymm0, ymm2, [rbx]", "c4e26d2c03", "r4@4004 r4@401c" },
    { "vpmaskmovq [rbx], ymm2, ymm0", "c4e2ed8e03", "w8@4000 w8@4018" },
    { "vmaskmovps ymm0, ymm3, [rbx]", "c4e2652c03", "" },
    { "vpgatherdd ymm0, [rbx+ymm1*4], ymm2", "c4e26d90048b", "r4@3ffc r4@4014" },
    { "vpgatherdq ymm0, [rbx+xmm1*8], ymm2", "c4e2ed9004cb", "r8@3ff0 r8@4008" },
    { "vpgatherdd xmm0, [rbx+xmm1*4], xmm2", "c4e26990048b", "r4@3ffc" },
};

static struct model_cpu test_cpu(void)
{
    static uint8_t xsave[XSAVE_BYTES];
    const int32_t vectors[2][8] = { { -2, -1, 0, 1, 2, 3, 4, 5 }, { 0, -1, 0, 0, 0, 0, 0, -1 } };
    for (int i = 0; i < 2; i++) {
        memcpy(xsave + 160 + 16 * (i + 1), vectors[i], 16);
        memcpy(xsave + 576 + 16 * (i + 1), vectors[i] + 4, 16);
    }
    xsave[512] = 7;
    struct model_cpu cpu = { .fs_base = 0x70000, .xsave = xsave };
    for (int i = 0; i < 16; i++)
        cpu.general[i] = i == 1 ? 0x800 : 0x1000 * (i + 1);
    return cpu;
}

/* Returns the number of accesses, or -1 if the bytes are no instruction. */
static int run_model(const uint8_t *bytes, struct model_insn *insn, struct model_touch *touches)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH,
                                             &decoded, operands)))
        return -1;
    struct model_cpu cpu = test_cpu();
    model_describe(&decoded, operands, APP_PC, insn);
    if (insn->dynamic)
        return (int)model_dynamic_accesses(&decoded, operands, APP_PC, &cpu, touches);
    for (unsigned i = 0; i < insn->access_count; i++) {
        const struct model_access *access = &insn->accesses[i];
        touches[i] =
            (struct model_touch){ model_address(access, &cpu), access->size, access->write };
    }
    return insn->access_count;
}

static void instructions_cost_what_they_should(void **state UNUSED)
{
    static const char *const branches[] = { "", " conditional", " indirect", " locked" };
    static const char *const repeats[] = { "", " count", " compare" };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH] = { 0 };
        for (size_t i = 0; cases[c].bytes[2 * i]; i++)
            assert_int_equal(sscanf(cases[c].bytes + 2 * i, "%2hhx", &bytes[i]), 1);
        struct model_insn insn = { 0 };
        struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES];
        int count = run_model(bytes, &insn, touches);
        assert_true(count >= 0);

        struct buffer got = { 0 };
        for (int i = 0; i < count; i++)
            buffer_printf(&got, " %c%u@%" PRIx64, touches[i].write ? 'w' : 'r', touches[i].size,
                          touches[i].address);
        buffer_printf(&got, "%s%s%s", branches[insn.branch], repeats[insn.repeat],
                      insn.atomic ? " atomic" : "");
        if (strcmp(got.data + (got.size > 0), cases[c].expected) != 0)
            fail_msg("%s:%s instead of %s", cases[c].text, got.data, cases[c].expected);
        buffer_free(&got);
    }
}

static void any_instruction_gets_a_sound_description(void **state UNUSED)
{
    static const uint8_t openings[] = { 0x0f, 0x48, 0x66, 0x67, 0xc4, 0xc5, 0x62, 0xf0, 0xf3 };
    uint64_t random = 1;
    int accesses = 0;
    for (int round = 0; round < 200000; round++) {
        uint64_t words[] = { random_next(&random), random_next(&random) };
        uint8_t *bytes = (uint8_t *)words;
        if (round % 4)
            bytes[0] = openings[random_below(&random, COUNT_OF(openings))];
        struct model_insn insn;
        struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES];
        int count = run_model(bytes, &insn, touches);
        for (int i = 0; i < count; i++, accesses++) {
            assert_in_range(touches[i].size, 1, 64);
            assert_false(i > 0 && touches[i - 1].write && !touches[i].write);
        }
    }
    assert_true(accesses > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_cost_what_they_should),
        cmocka_unit_test(any_instruction_gets_a_sound_description),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
