/* harvest.c - hands the step engine's counts over. Its own tally holds only what has happened
 * since. */
#include "agent/tracer/step/stepper.h"

/* Each profile that a native process is missing from says so. */
static void repeat_gaps(struct stepper *s, pid_t only)
{
    for (size_t i = 0; i < s->processes.count; i++) {
        const struct stepped_process *process = s->processes.items[i];
        if (process->gap && (!only || process->pid == only) && !stepper_process_has_ended(process))
            tally_gap(&s->tally, "%s", process->gap);
    }
}

void stepper_harvest(struct stepper *s, pid_t only, struct tally *into)
{
    uint32_t events = s->tally.events;
    if (!events)
        return;
    for (size_t i = 0; i < s->threads.count; i++) {
        struct stepped_thread *t = s->threads.items[i];
        if (only && t->process->pid != only)
            continue;
        simulator_flush(t->simulator, &t->graph);
        graph_flush(&t->graph);
    }
    repeat_gaps(s, only);
    if (into)
        tally_set_columns(into, NULL, 0, events);
    tally_take(into, &s->tally, only);
    tally_set_columns(&s->tally, NULL, 0, events);
}
