/* Processes come and go at random, between harvests, and their pids come round again. Adding up
 * those that have ended bounds the parts, and changes no program's sums. */
#include "tests/lib/unit.h"

#include "agent/tracer/tally.h"

enum { PROCESSES = 6000, PIDS = 2503, ALIVE = 5, PLACES = 50, MOST_PARTS = 1100 };

static const char *const programs[] = { "cc", "cc1", "my tools/as", "my tools/ld" };

static uint64_t seed = 1;

struct sums {
    int64_t instructions, live_bytes;
};

static int64_t some_cost(void)
{
    return (int64_t)random_below(&seed, 1000);
}

static size_t program_of(const struct tally_part *part)
{
    size_t i = 0;
    while (strcmp(programs[i], part->command) != 0)
        i++;
    return i;
}

/* As an engine reports a process: what it has run since the last time, and its present level. */
static struct tally_part *report(struct tally *t, int process, struct sums now)
{
    const char *program = programs[process % COUNT_OF(programs)];
    pid_t pid = 1 + process % PIDS;
    tally_set_columns(t, NULL, 0, EVENT_BIT(EVENT_IR));
    tally_renew_levels(t, pid);
    struct tally_part *part = tally_part(t, pid, 0, program);
    tally_set_program(part, program);
    struct place place = { 1, random_below(&seed, PLACES) };
    struct tally_step step = { PROFILE_NO_PARENT, .function = place };
    struct tally_charge charge = { table_intern(&part->watched.steps, &step), place };
    *(int64_t *)table_at(&part->self, &place) += now.instructions;
    ((int64_t *)table_at(&part->watched.charges, &charge))[WATCHED_LIVE_BYTES] += now.live_bytes;
    part->watched.has_levels = true;
    return part;
}

static void add_up(const struct tally *t, struct sums *by_program)
{
    for (size_t i = 0; i < t->parts.count; i++) {
        const struct tally_part *part = t->parts.items[i];
        struct sums *sums = &by_program[program_of(part)];
        for (uint32_t row = 0; row < part->self.count; row++)
            sums->instructions += *(int64_t *)table_value(&part->self, row);
        for (uint32_t row = 0; row < part->watched.charges.count; row++)
            sums->live_bytes +=
                ((int64_t *)table_value(&part->watched.charges, row))[WATCHED_LIVE_BYTES];
    }
}

static void check_with_harvests_every(int period)
{
    struct tally kept = { 0 }, all = { 0 };
    struct sums expected[COUNT_OF(programs)] = { 0 }, found[COUNT_OF(programs)] = { 0 };
    for (int process = 1; process <= PROCESSES; process++) {
        struct sums last = { some_cost(), some_cost() };
        struct sums *sums = &expected[process % COUNT_OF(programs)];
        sums->instructions += last.instructions;
        sums->live_bytes += last.live_bytes;
        report(&kept, process, last)->ended = true;
        tally_fold_ended(&kept);
        assert_in_range(kept.parts.count, 1, MOST_PARTS);
        if (process % period)
            continue;
        tally_take(&all, &kept, 0);
        /* Their last reports come late in the next period, and replace these levels. */
        for (int alive = process + period; alive > process + period - ALIVE && alive <= PROCESSES;
             alive--)
            report(&all, alive, (struct sums){ 0, some_cost() });
        tally_fold_ended(&all);
        assert_in_range(all.parts.count, 1, MOST_PARTS);
    }
    add_up(&all, found);
    assert_memory_equal(found, expected, sizeof expected);
    assert_string_equal(all.parts.items[0]->command, programs[1]);
    assert_int_equal(all.remarks.count, 1);
    tally_free(&all);
}

static void ended_processes_add_up_by_program(UNUSED void **state)
{
    check_with_harvests_every(PROCESSES / 60);
    check_with_harvests_every(PROCESSES / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(ended_processes_add_up_by_program) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
