/* Processes come and go at random, between harvests. Adding up those that have ended bounds the
 * parts, and changes no program's sums. */
#include "tests/lib/unit.h"

#include "agent/tracer/tally.h"

enum { PROCESSES = 6000, ALIVE = 5, PLACES = 50, MOST_PARTS = 1100 };

static const char *const commands[] = { "cc a.c", "cc b.c", "cc1 a.c", "as" };
static const char *const programs[] = { "cc", "cc", "cc1", "as" };

static uint64_t seed = 1;

struct sums {
    int64_t instructions, live_bytes;
};

static int64_t some_cost(void)
{
    return (int64_t)random_below(&seed, 1000);
}

static size_t program_of(const char *command)
{
    size_t i = 0, length = strcspn(command, " ");
    while (strlen(programs[i]) != length || strncmp(programs[i], command, length) != 0)
        i++;
    return i;
}

/* As an engine reports a process: what it has run since the last time, and its present level. */
static struct tally_part *report(struct tally *t, pid_t pid, struct sums now)
{
    tally_set_columns(t, NULL, 0, EVENT_BIT(EVENT_IR));
    tally_renew_levels(t, pid);
    struct tally_part *part = tally_part(t, pid, 0, commands[pid % COUNT_OF(commands)]);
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
        struct sums *sums = &by_program[program_of(part->command)];
        for (uint32_t row = 0; row < part->self.count; row++)
            sums->instructions += *(int64_t *)table_value(&part->self, row);
        for (uint32_t row = 0; row < part->watched.charges.count; row++)
            sums->live_bytes +=
                ((int64_t *)table_value(&part->watched.charges, row))[WATCHED_LIVE_BYTES];
    }
}

static void check_with_harvests_every(pid_t period)
{
    struct tally kept = { 0 }, all = { 0 };
    struct sums expected[COUNT_OF(programs)] = { 0 }, found[COUNT_OF(programs)] = { 0 };
    for (pid_t pid = 1; pid <= PROCESSES; pid++) {
        struct sums last = { some_cost(), some_cost() };
        struct sums *sums = &expected[program_of(commands[pid % COUNT_OF(commands)])];
        sums->instructions += last.instructions;
        sums->live_bytes += last.live_bytes;
        report(&kept, pid, last)->ended = true;
        tally_fold_ended(&kept);
        assert_in_range(kept.parts.count, 1, MOST_PARTS);
        if (pid % period)
            continue;
        tally_take(&all, &kept, 0);
        /* Their last reports come late in the next period, and replace these levels. */
        for (pid_t alive = pid + period; alive > pid + period - ALIVE && alive <= PROCESSES;
             alive--)
            report(&all, alive, (struct sums){ 0, some_cost() });
        tally_fold_ended(&all);
        assert_in_range(all.parts.count, 1, MOST_PARTS);
    }
    add_up(&all, found);
    assert_memory_equal(found, expected, sizeof expected);
    assert_string_equal(all.parts.items[0]->command, commands[1]);
    assert_int_equal(all.remarks.count, 1);
    tally_free(&all);
}

static void ended_processes_add_up_by_program(UNUSED void **state)
{
    check_with_harvests_every(PROCESSES / 60);
    check_with_harvests_every(PROCESSES / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(ended_processes_add_up_by_program) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
