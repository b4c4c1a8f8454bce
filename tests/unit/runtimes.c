/* The readers of language runtimes, on memory of this very process that makes no sense. */
#include "tests/lib/unit.h"

#include <locale.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

#include "agent/symbols/languages/cpython.h"
#include "agent/symbols/languages/hotspot_tables.h"
#include "agent/symbols/languages/jitdump.h"
#include "agent/symbols/languages/v8_heap.h"

enum { WORDS = 1 << 11, ROUNDS = 40, QUESTIONS = 30 };

static uint64_t seed = 1, arena[WORDS];

static uint64_t somewhere(void)
{
    return (uintptr_t)&arena[random_below(&seed, WORDS)];
}

/* Mostly pointers, plain and tagged, so that walks go far and in circles. */
static void scramble(void)
{
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t small = random_below(&seed, 4);
        const uint64_t choices[] = { somewhere(), somewhere(), somewhere() + 1,   somewhere() + 1,
                                     small,       small << 32, random_next(&seed) };
        arena[i] = choices[random_below(&seed, COUNT_OF(choices))];
    }
}

static bool anything_is_generated(UNUSED const void *context, UNUSED uint64_t address)
{
    return true;
}

static void question(struct runtime *rt)
{
    static struct heap_frame frames[MAX_HEAP_FRAMES];
    const struct runtime_kind *kind = rt->kind;
    struct walk walk = { (uintptr_t)arena,      arena, sizeof arena / 2, random_below(&seed, 2),
                         anything_is_generated, NULL };
    struct machine_frame frame = { somewhere(), somewhere(), somewhere(), random_below(&seed, 2),
                                   &walk };
    struct frame_meaning meaning = { 0 };
    struct code_span span;
    struct catalog_function function;
    remote_begin(rt->remote, getpid(), random_below(&seed, 2));
    if (kind->find_code &&
        kind->find_code(rt, frame.pc, (struct entry_hint){ somewhere() + 1, frame.fp }, &span))
        assert_true(frame.pc - span.start < span.size);
    kind->explain(rt, &frame, &meaning);
    assert_in_range(meaning.count, 0, MAX_INLINED);
    for (uint32_t i = 0; i < meaning.count; i++)
        assert_true(catalog_get(rt->catalog, meaning.functions[i], &function));
    kind->step(rt, &frame);
    if (kind->heap_frames)
        assert_in_range(kind->heap_frames(rt, getpid(), frames), 0, MAX_HEAP_FRAMES);
}

static uint64_t find_in_python(UNUSED struct runtime *rt, const char *symbol)
{
    static uint64_t version;
    version = 0x030b00f0 + (random_below(&seed, 2) << 16);
    return strcmp(symbol, "Py_Version") == 0 ? (uintptr_t)&version : somewhere();
}

/* Offsets are small and types are few, so that many checks pass by chance. */
static uint64_t find_in_v8(UNUSED struct runtime *rt, const char *symbol)
{
    static const int32_t offsets[] = { 0, 8, 16 }, majors[] = { 12, 14 }, large = 1 << 16;
    return (uintptr_t)(strstr(symbol, "major_")        ? &majors[random_below(&seed, 2)]
                       : strstr(symbol, "TaggedSize")  ? &offsets[1]
                       : strstr(symbol, "Nonstring")   ? &large
                       : strstr(symbol, "v8dbg_type_") ? &offsets[0]
                                                       : &offsets[random_below(&seed, 3)]);
}

static void open_hotspot(struct runtime *rt)
{
    struct hotspot *vm = rt->state;
    vm->major = 17 + 8 * (int)random_below(&seed, 2);
    for (size_t i = 0; i < HOTSPOT_FACT_COUNT; i++) {
        vm->facts[i].value = 8 + 8 * random_below(&seed, 3);
        vm->facts[i].size = random_below(&seed, 4) ? 8 : 1 << random_below(&seed, 3);
    }
    vm->facts[ONLY_HEAP].value = somewhere();
}

static void any_memory_gets_a_bounded_answer(UNUSED void **state)
{
    const struct runtime_kind *kinds[] = { &cpython_kind, &v8_kind, &hotspot_kind };
    for (size_t round = 0; round < ROUNDS * COUNT_OF(kinds); round++) {
        const struct runtime_kind *kind = kinds[round % COUNT_OF(kinds)];
        struct catalog catalog;
        struct runtime rt = { kind, remote_new(), &catalog,
                              kind == &v8_kind ? find_in_v8 : find_in_python,
                              .state = xcalloc(1, kind->state_size) };
        catalog_init(&catalog);
        scramble();
        remote_begin(rt.remote, getpid(), false);
        if (kind == &hotspot_kind)
            open_hotspot(&rt);
        else
            assert_int_equal(kind->open(&rt, NULL), 0);
        for (int i = 0; i < QUESTIONS; i++) {
            question(&rt);
            (kind == &v8_kind        ? v8_function
             : kind == &hotspot_kind ? hotspot_function
                                     : cpython_function)(&rt, somewhere() + (kind == &v8_kind));
        }
        if (kind->close)
            kind->close(&rt);
        free(rt.state);
        remote_free(rt.remote);
        catalog_free(&catalog);
    }
}

/* The two forms of Python/asm_trampoline.S. */
__asm__(".text\n"
        "plain: endbr64\n"
        "plain_1: sub $8, %rsp\n"
        "plain_2: call *%rcx\n"
        "plain_3: add $8, %rsp\n"
        "plain_4: ret\n"
        "framed: endbr64\n"
        "framed_1: push %rbp\n"
        "framed_2: mov %rsp, %rbp\n"
        "framed_3: call *%rcx\n"
        "framed_4: pop %rbp\n"
        "framed_5: ret\n"
        "beyond: int3\n");
extern const char plain[], plain_1[], plain_2[], plain_3[], plain_4[], framed[], framed_1[],
    framed_2[], framed_3[], framed_4[], framed_5[], beyond[];

static void a_sample_anywhere_in_a_python_trampoline_finds_its_caller(UNUSED void **state)
{
    enum { CALLER = 0x1234, CALLERS_RBP = 0x5678, OTHER = 0x9abc };
    const struct {
        const char *pc;
        bool has_word;
        uint64_t word, rbp;
    } stops[] = {
        { plain, false, 0, CALLERS_RBP },       { plain_1, false, 0, CALLERS_RBP },
        { plain_2, true, OTHER, CALLERS_RBP },  { plain_3, true, OTHER, CALLERS_RBP },
        { plain_4, false, 0, CALLERS_RBP },     { framed, false, 0, CALLERS_RBP },
        { framed_1, false, 0, CALLERS_RBP },    { framed_2, true, CALLERS_RBP, CALLERS_RBP },
        { framed_3, true, CALLERS_RBP, OTHER }, { framed_4, true, CALLERS_RBP, OTHER },
        { framed_5, false, 0, CALLERS_RBP },
    };
    struct runtime rt = { .kind = &cpython_kind, .remote = remote_new() };
    remote_begin(rt.remote, getpid(), false);
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        const uint64_t stack[] = { stops[i].word, CALLER };
        struct walk walk = { (uintptr_t)stack,      stack, sizeof stack, true,
                             anything_is_generated, NULL };
        struct machine_frame frame = { (uintptr_t)stops[i].pc,
                                       (uintptr_t)&stack[!stops[i].has_word], stops[i].rbp, true,
                                       &walk };
        struct frame_meaning meaning = { 0 };
        cpython_kind.explain(&rt, &frame, &meaning);
        assert_true(meaning.replaces && !meaning.count);
        assert_true(cpython_kind.step(&rt, &frame));
        assert_int_equal(frame.pc, CALLER);
        assert_int_equal(frame.sp, (uintptr_t)(stack + COUNT_OF(stack)));
        assert_int_equal(frame.fp, CALLERS_RBP);
        frame.pc = (uintptr_t)beyond;
        assert_false(cpython_kind.step(&rt, &frame));
    }
    remote_free(rt.remote);
}

static void characters_become_what_the_c_library_makes_of_them(UNUSED void **state)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    struct remote *r = remote_new();
    for (int round = 0; round < 2000; round++) {
        wchar_t wide[2] = { 1 + (wchar_t)random_below(&seed, 0x10ffff >> random_below(&seed, 16)) };
        uint32_t above = wide[0] - 0x10000;
        uint16_t pair[2] = { 0xd800 + (above >> 10), 0xdc00 + (above & 0x3ff) };
        char expected[8];
        if (wcstombs(expected, wide, sizeof expected) == (size_t)-1)
            continue;
        struct buffer text = { 0 };
        remote_begin(r, getpid(), false);
        if (wide[0] > 0xffff && round % 2)
            remote_characters(r, (uintptr_t)pair, 2, sizeof *pair, &text);
        else
            remote_characters(r, (uintptr_t)wide, 1, sizeof *wide, &text);
        assert_string_equal(text.data, expected);
        buffer_free(&text);
    }
    remote_free(r);
}

static void a_memo_lasts_as_long_as_its_witness(UNUSED void **state)
{
    struct remote *r = remote_new();
    struct memo_key key = { 1, 2 };
    int answer = 0;
    remote_begin(r, getpid(), true);
    remote_remember(r, key, (uintptr_t)arena, 16, &(int){ 7 }, sizeof answer);
    arena[2]++;
    remote_begin(r, getpid(), true);
    assert_true(remote_recall(r, key, &answer, sizeof answer));
    assert_int_equal(answer, 7);
    arena[1]++;
    remote_begin(r, getpid(), true);
    assert_false(remote_recall(r, key, &answer, sizeof answer));
    remote_free(r);
}

static void the_catalog_grows_with_the_source_and_not_with_time(UNUSED void **state)
{
    struct catalog c;
    struct catalog_function f;
    catalog_init(&c);
    for (uint32_t i = 0; i < 10000; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i % 10);
        f = (struct catalog_function){ LANGUAGE_JAVA, name, "F.java", i % 20 };
        assert_int_equal(catalog_add(&c, f), 1 + i % 20);
    }
    assert_int_equal(c.texts.count, 11);
    assert_true(catalog_get(&c, 3, &f) && catalog_has_namesake(&c, &f));
    for (f.line = 100; f.line < 100 + CATALOG_MAX_FUNCTIONS + 1000; f.line++)
        catalog_add(&c, f);
    assert_int_equal(c.functions.count, CATALOG_MAX_FUNCTIONS + 1);
    f.line = 2;
    assert_int_equal(catalog_add(&c, f), 3);
    catalog_free(&c);
}

static void count_entry(void *count, UNUSED uint64_t start, UNUSED uint64_t size, const char *name)
{
    assert_in_range(strlen(name), 0, 16);
    ++*(size_t *)count;
}

static void a_cut_jitdump_gives_its_whole_records(UNUSED void **state)
{
    enum { HEADER = 40, RECORD = 72, RECORDS = 5 };
    uint32_t words[(HEADER + RECORDS * RECORD) / 4];
    memset(words, 'x', sizeof words); /* so no name ends within its record */
    memcpy(words, (uint32_t[]){ 0x4a695444, 1, HEADER }, 12);
    for (size_t i = 0; i < RECORDS; i++)
        memcpy(&words[(HEADER + i * RECORD) / 4], (uint32_t[]){ i % 2, RECORD }, 8);
    int fd = memfd_create("dump", 0);
    assert_int_equal(write(fd, words, sizeof words), sizeof words);
    for (size_t size = sizeof words; size >= HEADER; size--) {
        size_t count = 0;
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        assert_true(jitdump_read(fd, &(off_t){ 0 }, count_entry, &count));
        assert_int_equal(count, (size - HEADER) / RECORD);
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_memory_gets_a_bounded_answer),
        cmocka_unit_test(a_sample_anywhere_in_a_python_trampoline_finds_its_caller),
        cmocka_unit_test(characters_become_what_the_c_library_makes_of_them),
        cmocka_unit_test(a_memo_lasts_as_long_as_its_witness),
        cmocka_unit_test(the_catalog_grows_with_the_source_and_not_with_time),
        cmocka_unit_test(a_cut_jitdump_gives_its_whole_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
