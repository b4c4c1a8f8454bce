/* Names, lines and tallies, for the code of this very process. */
#include "tests/lib/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "agent/tracer/tally.h"
#include "common/file.h"
#include "tests/lib/own_process.h"

#define ASSEMBLE(text) __asm__(".pushsection .text\n" text "\n.popsection")
#define FUNCTION(name, body) \
    ASSEMBLE(".type " name ",@function\n" name ": " body "\n.size " name ", . - " name)
#define ALIAS(name, of) ASSEMBLE(".globl " name "\n.set " name ", " of)

FUNCTION("with_fragment", "ret");
FUNCTION("with_fragment.cold", "fragment: nop; ud2");
FUNCTION("__internal_name", "aliased: ret");
ALIAS("_short", "__internal_name");
ALIAS("public_name", "__internal_name");
ALIAS("longer_public_name", "__internal_name");
FUNCTION("_ZN2ns3VecIiEixEm", "in_cpp: ret");
FUNCTION("_ZN4core3fmt5write17h0123456789abcdefE", "in_old_rust: ret");
FUNCTION("_RNvCs1234_7mycrate4main", "in_new_rust: ret");
extern const char with_fragment[], fragment[], aliased[], in_cpp[], in_old_rust[], in_new_rust[];

static struct symbols *symbols;
static struct tally tally;
static struct tally_part *part;
static struct profile *profile;

static int set_up(UNUSED void **state)
{
    symbols = own_symbols(NULL);
    tally_set_columns(&tally, NULL, 0, EVENT_BIT(EVENT_IR));
    part = tally_part(&tally, 1, 0, "test");
    return 0;
}

static int tear_down(UNUSED void **state)
{
    profile_free(profile);
    profile = NULL;
    tally_free(&tally);
    symbols_free(symbols);
    return 0;
}

static const struct object *object_at(const void *code, struct place *place)
{
    struct maps maps;
    assert_int_equal(maps_read(getpid(), &maps, NULL), 0);
    uint64_t bias;
    const struct object *object =
        symbols_open(symbols, getpid(), maps_find(&maps, (uintptr_t)code), &bias);
    maps_free(&maps);
    *place = (struct place){ object->number, (uintptr_t)code - bias };
    return object;
}

static struct place place_of(const void *code)
{
    struct place place;
    object_at(code, &place);
    return place;
}

static void make_profile(void)
{
    profile_free(profile);
    profile = tally_to_profile(&tally, symbols, true);
}

static const struct profile_position *position_of(const void *code)
{
    struct place place = place_of(code);
    uint32_t row = table_intern(&part->self, &place);
    make_profile();
    return table_key(&profile->parts.items[0]->self, row);
}

static const char *name_of(const void *code)
{
    uint32_t function = position_of(code)->function;
    return profile->functions.items[function].name;
}

static void names_are_the_ones_people_wrote(UNUSED void **state)
{
    assert_string_equal(name_of(aliased), "public_name");
    assert_string_equal(name_of(in_cpp), "ns::Vec<int>::operator[](unsigned long)");
    assert_string_equal(name_of(in_old_rust), "core::fmt::write");
    assert_string_equal(name_of(in_new_rust), "mycrate::main");
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    assert_string_equal(name_of(dlsym(libc, "free")), "free");
    assert_string_equal(name_of(dlsym(libc, "pthread_create")), "pthread_create");
    assert_string_equal(name_of(dlsym(vdso, "__vdso_time")), "time");
}

static void a_fragment_belongs_to_its_function(UNUSED void **state)
{
    struct place place;
    const struct object *object = object_at(fragment + 1, &place);
    assert_int_equal(object_find_extent(object, place.address)->kind, EXTENT_FRAGMENT);
    assert_int_equal(object_function_start(object, place.address), place_of(with_fragment).address);
    assert_string_equal(name_of(fragment + 1), "with_fragment");
}

static void rules_match_displayed_names(UNUSED void **state)
{
    struct options options = { 0 };
    vector_push(&options.rules, (struct function_rule){ "ns::*[](*", FUNCTION_DUMP_BEFORE });
    vector_push(&options.rules, (struct function_rule){ "?s::Vec*", FUNCTION_SKIP });
    struct place place;
    const struct object *object = object_at(in_cpp, &place);
    uint8_t *actions = xcalloc(object->extent_count, 1);
    symbols_match(symbols, object, &options, actions);
    for (size_t i = 0; i < object->extent_count; i++)
        assert_int_equal(actions[i], object->extents[i].start == place.address
                                         ? FUNCTION_DUMP_BEFORE | FUNCTION_SKIP
                                         : 0);
    free(actions);
    vector_free(&options.rules);
}

static __attribute__((noinline)) const char *call_site(void)
{
    return (const char *)__builtin_return_address(0) - 1;
}

static inline __attribute__((always_inline)) const char *inlined(unsigned *line)
{
    return *line = __LINE__, call_site();
}

static void lines_and_inlined_calls_are_found(UNUSED void **state)
{
    unsigned inner_line, outer_line = __LINE__ + 1;
    const struct profile_position *position = position_of(inlined(&inner_line));
    assert_string_equal(profile->functions.items[position->function].name, __func__);
    assert_non_null(strstr(profile->files.items[position->file].path, __FILE__));
    assert_int_equal(position->line, inner_line);
    const struct profile_inline *call = table_key(&profile->inlines, position->inlined);
    assert_string_equal(profile->functions.items[call->function].name, "inlined");
    assert_int_equal(call->line, outer_line);
    assert_int_equal(call->parent, 0);
}

static void generated_code_is_named_by_its_map_or_its_callers(UNUSED void **state)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64], expected[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 100 replaced\n\nnonsense\n0x%lX 0x20 JS:*work a.js:1\r\n%lx", (uintptr_t)code,
            (uintptr_t)code, (uintptr_t)code);
    fclose(map);
    struct tally_call call = { place_of(in_cpp), place_of(code + 0x200) };
    ((struct profile_inclusive *)table_at(&part->calls, &call))->calls = 1;
    snprintf(expected, sizeof expected, "[generated]+0x%lx", (uintptr_t)code + 0x200);

    assert_string_equal(name_of(code + 0x1f), "JS:*work a.js:1");
    assert_string_equal(name_of(code + 0x20), "replaced");
    unlink(path);
    assert_string_equal(name_of(code + 0x210), expected);
    assert_string_equal(name_of(code + 0x1ff), "[generated]");
    munmap(code, 4096);
}

static void inclusive_cost_lies_between_self_and_total(UNUSED void **state)
{
    struct place places[] = { place_of(with_fragment),
                              place_of(fragment),
                              place_of(aliased),
                              place_of(in_cpp),
                              { 12345, 1 } };
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        int64_t total = 0;
        table_free(&part->self);
        table_free(&part->inclusive);
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            total += *(int64_t *)table_at(&part->self, &places[i]) =
                (int64_t)random_below(&seed, 100);
            if (random_below(&seed, 2))
                ((struct profile_inclusive *)table_at(&part->inclusive, &places[i]))->cost[0] =
                    (int64_t)random_below(&seed, 400);
        }
        make_profile();
        struct profile_part *named = profile->parts.items[0];
        int64_t self[16] = { 0 };
        for (uint32_t row = 0; row < named->self.count; row++)
            self[((struct profile_position *)table_key(&named->self, row))->function] +=
                *(int64_t *)table_value(&named->self, row);
        for (uint64_t function = 1; function < profile->functions.count; function++) {
            const struct profile_inclusive *inclusive = table_at(&named->inclusive, &function);
            assert_in_range(inclusive->cost[0], self[function], total);
        }
    }
}

static uint32_t add_path(uint32_t parent, const void *function, int64_t cost)
{
    uint32_t row = table_intern(&part->paths, &(struct tally_path){ parent, place_of(function) });
    ((struct profile_inclusive *)table_value(&part->paths, row))->cost[0] = cost;
    return row;
}

static void paths_through_one_function_are_added_up(UNUSED void **state)
{
    uint32_t root = add_path(PROFILE_NO_PARENT, aliased, 100);
    add_path(add_path(root, with_fragment, 60), in_cpp, 50);
    add_path(add_path(root, fragment, 30), in_cpp, 20);
    make_profile();
    const struct table *paths = &profile->parts.items[0]->paths;
    const int64_t expected[] = { 100, 90, 70 };
    assert_int_equal(paths->count, COUNT_OF(expected));
    for (uint32_t row = 0; row < COUNT_OF(expected); row++) {
        assert_int_equal(((struct profile_path *)table_key(paths, row))->parent, row - 1);
        assert_int_equal(((struct profile_inclusive *)table_value(paths, row))->cost[0],
                         expected[row]);
    }
}

/* Maps bytes as a file of code, and names some of its addresses. */
static void name_file(const struct buffer *bytes, uint64_t *seed)
{
    int fd = memfd_create("damaged", 0);
    assert_int_equal(write(fd, bytes->data, bytes->size), bytes->size);
    char *code = mmap(NULL, bytes->size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    close(fd);
    struct place place;
    const struct object *object = object_at(code, &place);
    for (size_t i = 1; i < object->extent_count; i++)
        assert_true(object->extents[i - 1].start + object->extents[i - 1].size <=
                    object->extents[i].start);
    table_free(&part->self);
    for (int i = 0; i < 50; i++)
        ++*(int64_t *)table_at(&part->self,
                               &(struct place){ place.object, random_below(seed, 0x3000) });
    make_profile();
    int64_t total;
    profile_totals(profile, &total);
    assert_int_equal(total, 50);
    munmap(code, bytes->size);
}

static void a_damaged_file_costs_only_its_own_names(UNUSED void **state)
{
    char *path = own_build_path("tests/helpers/shares");
    for (uint64_t round = 0, seed = 1; round < 150; round++) {
        struct buffer bytes = { 0 };
        assert_int_equal(file_read(path, 1 << 24, &bytes, NULL), 0);
        for (uint64_t left = 1 << random_below(&seed, 10); left; left--)
            bytes.data[random_below(&seed, left % 4 ? bytes.size : 1024)] =
                (char)random_next(&seed);
        if (round % 8 == 0)
            bytes.size = 1 + random_below(&seed, bytes.size);
        name_file(&bytes, &seed);
        buffer_free(&bytes);
    }
    free(path);
    table_free(&part->self);
    assert_string_equal(name_of(aliased), "public_name");
}

static void a_reader_that_dies_costs_only_names(UNUSED void **state)
{
    symbols_free(symbols);
    symbols = symbols_new_with_reader("/bin/false", NULL);
    assert_string_equal(name_of(aliased), "[generated]");
    assert_non_null(strstr(profile->meta.remarks.items[0], "could not read"));
}

static void no_other_thread_can_wait_for_the_reader(UNUSED void **state)
{
    place_of(aliased);
    assert_int_equal(waitpid(-1, NULL, __WALL | __WNOTHREAD | WNOHANG), -1);
}

static void addresses_are_sorted_stably(UNUSED void **state)
{
    uint64_t records[500][2], seed = 1;
    for (int bits = 0; bits < 64; bits++) {
        for (size_t i = 0; i < COUNT_OF(records); i++) {
            records[i][0] = random_next(&seed) >> bits;
            records[i][1] = i;
        }
        addresses_sort(records, COUNT_OF(records), sizeof *records);
        for (size_t i = 1; i < COUNT_OF(records); i++)
            assert_true(records[i - 1][0] < records[i][0] ||
                        (records[i - 1][0] == records[i][0] && records[i - 1][1] < records[i][1]));
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(names_are_the_ones_people_wrote),
        TEST(a_fragment_belongs_to_its_function),
        TEST(rules_match_displayed_names),
        TEST(lines_and_inlined_calls_are_found),
        TEST(generated_code_is_named_by_its_map_or_its_callers),
        TEST(inclusive_cost_lies_between_self_and_total),
        TEST(paths_through_one_function_are_added_up),
        TEST(a_damaged_file_costs_only_its_own_names),
        TEST(a_reader_that_dies_costs_only_names),
        TEST(no_other_thread_can_wait_for_the_reader),
        cmocka_unit_test(addresses_are_sorted_stably),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
