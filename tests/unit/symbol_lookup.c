/* Symbols by name, variables by address, and probes, in this very process. Every test runs twice:
 * with an empty cache, and then with what the first run left there and no reader. */
#include "tests/lib/unit.h"

#include <dlfcn.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/symbols/unwind.h"
#include "common/linux/proc.h"
#include "tests/lib/own_process.h"

static long counters[100];
static unsigned short semaphore;
static _Thread_local int per_thread[3];
int mangled_variable[2] __asm__("_ZN2ns5tableE") = { 1, 2 };

/* What <sys/sdt.h> expands to. */
#define PROBE(label, semaphore, texts)                                                 \
    ".pushsection .text\n" label ": nop\n.popsection\n"                                \
    ".pushsection .note.stapsdt,\"\",@note\n.balign 4\n.4byte 2f - 1f, 4f - 3f, 3\n"   \
    "1: .asciz \"stapsdt\"\n2: .balign 4\n3: .8byte " label ", probe_base, " semaphore \
    "\n.asciz " texts "\n4: .balign 4\n.popsection\n"
__asm__(".pushsection .stapsdt.base,\"a\"\nprobe_base: .space 1\n.popsection\n");
__asm__(PROBE("first_probe", "semaphore", "\"shop\", \"query__start\", \"8@%rdi -4@20(%rsp)\"")
            PROBE("second_probe", "0", "\"shop\", \"idle\", \"\""));
extern const char first_probe[], second_probe[];

static char folder[] = "/tmp/livegrind-cache.XXXXXX";
static bool warm;
static struct symbols *symbols;
static struct unwinder *unwinder;
static const struct object *own, *libc;
static uint64_t own_bias, libc_bias;

static const struct object *object_of(const void *code, uint64_t *bias)
{
    const struct object *object = NULL;
    struct place place = { 0 };
    unwinder_place(unwinder, (uintptr_t)code, &object, &place);
    *bias = (uintptr_t)code - place.address;
    return object;
}

static void *in_libc(const char *name)
{
    return dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name);
}

static int set_up(UNUSED void **state)
{
    struct maps maps;
    maps_read(getpid(), &maps, NULL);
    symbols = own_symbols(cache_open(folder, CACHE_DEFAULT_BYTES));
    unwinder = unwinder_new(symbols, getpid(), &maps);
    maps_free(&maps);
    own = object_of(first_probe, &own_bias);
    libc = object_of(in_libc("abs"), &libc_bias);
    return !own || !libc;
}

/* A reader has a thread to keep it. */
static int tear_down(UNUSED void **state)
{
    bool has_reader = proc_status_number(getpid(), "Threads", 10, 0) > 1;
    unwinder_free(unwinder);
    symbols_free(symbols);
    return warm && has_reader;
}

static struct symbol find(const struct object *object, const char *name, enum symbol_kind kind)
{
    struct symbol found;
    assert_true(symbols_find(symbols, object, name, &found));
    assert_int_equal(found.kind, kind);
    return found;
}

static void a_symbol_is_found_by_its_exact_name(UNUSED void **state)
{
    assert_int_equal(find(own, "set_up", SYMBOL_FUNCTION).address + own_bias, (uintptr_t)set_up);
    assert_int_equal(find(own, "counters", SYMBOL_DATA).address + own_bias, (uintptr_t)counters);
    assert_int_equal(find(own, "counters", SYMBOL_DATA).size, sizeof counters);
    assert_int_equal(find(own, "_ZN2ns5tableE", SYMBOL_DATA).address + own_bias,
                     (uintptr_t)mangled_variable);
    __asm__("" : : "r"(per_thread));
    assert_int_equal(find(own, "per_thread", SYMBOL_THREAD_LOCAL).size, sizeof per_thread);

    /* An alias that is not the displayed name, and the current one of two versions. */
    const char *const names[] = { "__libc_free", "pthread_cond_wait", "sched_getaffinity" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(find(libc, names[i], SYMBOL_FUNCTION).address + libc_bias,
                         (uintptr_t)in_libc(names[i]));

    const char *const missing[] = { "counter", "counters2", "", "ns::table", "dlopen", ".plt" };
    for (size_t i = 0; i < COUNT_OF(missing); i++)
        assert_false(symbols_find(symbols, own, missing[i], &(struct symbol){ 0 }));
}

static void expect_variable(const void *data, const char *name, uint64_t expected_offset)
{
    const struct object *object;
    struct place place;
    uint64_t offset;
    assert_true(unwinder_data_place(unwinder, (uintptr_t)data, &object, &place));
    assert_string_equal(symbols_variable(symbols, object, place.address, &offset), name);
    assert_int_equal(offset, expected_offset);
}

static void a_data_address_is_a_variable_and_an_offset(UNUSED void **state)
{
    expect_variable(counters, "counters", 0);
    expect_variable(&counters[99], "counters", 99 * sizeof(long));
    expect_variable(&mangled_variable[1], "ns::table", sizeof(int));
    expect_variable((char *)in_libc("_IO_2_1_stdin_") + 9, "_IO_2_1_stdin_", 9);

    const struct object *object;
    struct place place;
    uint64_t offset;
    assert_null(symbols_variable(symbols, own, (uintptr_t)set_up - own_bias, &offset));
    assert_false(unwinder_data_place(unwinder, (uintptr_t)&offset, &object, &place));
}

static void probes_are_listed(UNUSED void **state)
{
    struct usdt_probe *probes;
    assert_int_equal(symbols_probes(symbols, own, &probes), 2);
    assert_string_equal(probes[0].provider, "shop");
    assert_string_equal(probes[0].name, "query__start");
    assert_string_equal(probes[0].arguments, "8@%rdi -4@20(%rsp)");
    assert_int_equal(probes[0].address + own_bias, (uintptr_t)first_probe);
    assert_int_equal(probes[0].semaphore + own_bias, (uintptr_t)&semaphore);
    assert_string_equal(probes[1].name, "idle");
    assert_string_equal(probes[1].arguments, "");
    assert_int_equal(probes[1].address + own_bias, (uintptr_t)second_probe);
    assert_int_equal(probes[1].semaphore, 0);
    free(probes);
}

static int remove_file(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                       UNUSED struct FTW *where)
{
    return remove(path);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_symbol_is_found_by_its_exact_name),
        TEST(a_data_address_is_a_variable_and_an_offset),
        TEST(probes_are_listed),
    };
    if (!mkdtemp(folder))
        return 1;
    int failures = cmocka_run_group_tests_name("cold", tests, NULL, NULL);
    warm = true;
    failures += cmocka_run_group_tests_name("warm", tests, NULL, NULL);
    nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
    return failures;
}
