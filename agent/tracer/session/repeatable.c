/* repeatable.c - what a profile that was recorded with --repeatable says of its limits. */
#include "agent/model/pins.h"
#include "agent/tracer/session/session.h"

enum { STATUS_OF_LOADER = 127 };

static enum cpu_level level_needed(unsigned seen)
{
    enum cpu_level level = CPU_HOST;
    while (level >= CPU_V2 && !(seen & sighting_of_level(level)))
        level--;
    return level;
}

/* Only the program knows why it failed. It may have been for the processor if it asked about that,
 * or if the dynamic linker, which checks the level of each object, would not start it. */
static bool may_have_refused(struct profile_ending ending, unsigned seen)
{
    if (ending.kind == ENDING_EXIT && ending.code == STATUS_OF_LOADER)
        return true;
    return ending.kind != ENDING_UNKNOWN && ending.code != 0 && seen & SEEN_QUESTION;
}

char *repeatable_advice(const struct session *s)
{
    enum cpu_level level = options_cpu(s->options), needed = level_needed(s->tally.seen);
    if (s->origin != ORIGIN_LAUNCH || level == CPU_UNPINNED || level == CPU_HOST)
        return NULL;
    if (needed > level)
        return xasprintf("The program ran instructions beyond %s, the processor that it was shown. "
                         "If it was built for more, give --cpu=%s.",
                         cpu_level_name(level), cpu_level_name(needed));
    if (may_have_refused(s->ending, s->tally.seen))
        return xasprintf("The program was shown an %s processor. If it failed because it needs "
                         "more, give --cpu=%s%s.",
                         cpu_level_name(level), cpu_level_name(level + 1),
                         level < CPU_V4 ? " or --cpu=host" : "");
    return NULL;
}

void repeatable_describe(const struct session *s, struct profile *p)
{
    enum cpu_level level = options_cpu(s->options);
    if (s->origin != ORIGIN_LAUNCH || level == CPU_UNPINNED)
        return;
    if (level != CPU_HOST)
        p->meta.cpu_model = profile_string(p, cpu_level_name(level));
    char *advice = repeatable_advice(s);
    if (advice)
        profile_remark(p, advice);
    free(advice);
    if (s->tally.seen & SEEN_CLOCK)
        profile_remark(p,
                       "The program read a clock. Counts that depend on the time do not repeat.");
    if (s->tally.seen & SEEN_THREADS)
        profile_remark(p, "The program had threads. Counts that depend on how they take turns do "
                          "not repeat.");
    if (s->tally.seen & SEEN_LAPSE)
        profile_remark(p, "Not all of the run was pinned, so its counts may not repeat: counting "
                          "was switched off or restarted, or a sandbox was in the way.");
}
