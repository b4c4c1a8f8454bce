#include "schema/analysis/kept.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/buffer.h"
#include "common/flags.h"
#include "common/numbers.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/metric.h"
#include "schema/analysis/names.h"

enum { NAMES_LISTED = 8, OUTER_FRAMES = 3, INNER_FRAMES = 9, BRIEF_NAME = 60 };

int measured_require(const struct profile *p, struct error *err)
{
    if (p->measured.count)
        return 0;
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        if (strncmp(p->meta.remarks.items[i], "--each-call", strlen("--each-call")) == 0)
            return error_set(err, ENODATA, "this profile has no measured calls: %s",
                             p->meta.remarks.items[i]);
    return error_set(err, ENODATA,
                     "this profile has no measured calls; record it with --each-call FUNCTION");
}

/* The higher the better; 0 if it does not fit. */
static int fit_of(const char *name, const char *typed)
{
    if (!typed || strcmp(name, typed) == 0)
        return 3;
    char *stable = name_stable(name);
    struct name_parts parts = name_split(stable);
    stable[parts.end - stable] = '\0';
    bool named = strcmp(parts.scope, typed) == 0 || strcmp(parts.own, typed) == 0 ||
                 strcmp(name_after_dots(parts), typed) == 0;
    free(stable);
    return named ? 2 : name_contains(name, typed);
}

int measured_find(const struct profile *p, const char *typed, const struct measured **out,
                  struct error *err)
{
    int rc = measured_require(p, err), best = 0;
    size_t count = 0;
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < p->measured.count; i++)
        best = MAX(best, fit_of(p->measured.items[i]->name, typed));
    struct buffer names = { 0 };
    for (size_t i = 0; i < p->measured.count; i++) {
        if (fit_of(p->measured.items[i]->name, typed) != best)
            continue;
        *out = p->measured.items[i];
        if (count++ < NAMES_LISTED)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", (*out)->name);
    }
    if (!best)
        rc = error_set(err, ENOENT, "no calls of '%s' were measured, only those of %s", typed,
                       names.data);
    else if (count > 1)
        rc = error_set(err, EEXIST, "name one of the measured functions: %s", names.data);
    buffer_free(&names);
    return rc;
}

void measured_gather(const struct profile *p, const char *name, struct distribution *time_ns,
                     struct distribution *ir)
{
    char *wanted = name_stable(name);
    bool found = false;
    for (int pieces = 0; pieces < 2 && !found; pieces++) {
        for (size_t i = 0; i < p->measured.count; i++) {
            const struct measured *m = p->measured.items[i];
            char *stable = name_stable(m->name);
            if (strcmp(stable, wanted) == 0 && (pieces || !strstr(m->name, ".part."))) {
                distribution_add(time_ns, &m->time_ns);
                distribution_add(ir, &m->ir);
                found = true;
            }
            free(stable);
        }
    }
    free(wanted);
}

static uint64_t less(uint64_t value, uint64_t part)
{
    return value > part ? value - part : 0;
}

const struct kept_call *measured_typical(const struct measured *m)
{
    uint64_t median = distribution_percentile(&m->time_ns, 50), least = 0;
    const struct kept_call *best = NULL;
    for (size_t i = 0; i < m->drawn.count; i++) {
        const struct kept_call *call = &m->drawn.items[i];
        uint64_t distance = less(call->time_ns, median) + less(median, call->time_ns);
        if (!best || distance < least) {
            best = call;
            least = distance;
        }
    }
    return best;
}

int kept_find(const struct profile *p, const char *typed, struct kept_choice *out,
              struct error *err)
{
    const char *colon = strrchr(typed, ':'), *which = colon ? colon + 1 : typed;
    int64_t rank = 0;
    if (strcasecmp(which, "typical") != 0 && (flag_count(&rank, which, NULL) < 0 || rank == 0))
        return error_set(err, ERROR_USAGE,
                         "'%s' names no call; give 1 for the slowest, 2 for the next, or typical, "
                         "after FUNCTION: if several were measured",
                         typed);
    char *name = colon ? xasprintf("%.*s", (int)(colon - typed), typed) : NULL;
    int rc = measured_find(p, name, &out->measured, err);
    free(name);
    if (rc == -EEXIST)
        error_prefix(err, "write FUNCTION:%s", which);
    if (rc < 0)
        return rc;
    const struct measured *m = out->measured;
    out->rank = rank;
    out->call = !rank                             ? measured_typical(m)
                : (size_t)rank > m->slowest.count ? NULL
                                                  : &m->slowest.items[rank - 1];
    if (!out->call)
        return error_set(err, ENOENT, "there is no call %s of %s: %zu slow calls were kept", which,
                         m->name, m->slowest.count);
    return 0;
}

char *kept_title(struct kept_choice choice)
{
    return choice.rank ? xasprintf("Slow call %u of %s", choice.rank, choice.measured->name)
                       : xasprintf("A typical call of %s", choice.measured->name);
}

bool kept_has_whole_timeline(const struct kept_call *call)
{
    return (call->flags & (KEPT_TIMELINE | KEPT_WRAPPED)) == KEPT_TIMELINE;
}

uint64_t kept_wait_ns(const struct kept_call *call)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < call->waits.count; i++)
        sum += call->waits.items[i].time_ns;
    return sum;
}

uint64_t kept_busy_ns(const struct kept_call *call)
{
    return less(less(call->time_ns, kept_wait_ns(call)), call->runnable_ns);
}

static void time_by_spans(const struct kept_call *call, struct own_cost *costs)
{
    uint64_t *in_callees = xcalloc(call->paths.count, sizeof *in_callees);
    for (size_t i = 0; i < call->spans.count; i++)
        costs[call->spans.items[i].path].busy_ns += call->spans.items[i].time_ns;
    costs[0].busy_ns = call->time_ns;
    for (size_t i = call->paths.count; i-- > 0;) {
        if (i)
            in_callees[call->paths.items[i].parent] += MAX(costs[i].busy_ns, in_callees[i]);
        costs[i].busy_ns = less(less(costs[i].busy_ns, in_callees[i]), costs[i].wait_ns);
    }
    free(in_callees);
}

struct own_cost *kept_own_costs(const struct kept_call *call)
{
    struct own_cost *costs = xcalloc(call->paths.count, sizeof *costs);
    for (size_t i = 0; i < call->waits.count; i++)
        costs[call->waits.items[i].path].wait_ns += call->waits.items[i].time_ns;
    bool timed = kept_has_whole_timeline(call);
    uint64_t busy_ns = timed ? 0 : kept_busy_ns(call);
    for (size_t i = 0; i < call->paths.count; i++) {
        costs[i].ir = call->paths.items[i].ir;
        costs[i].busy_ns = (unsigned __int128)busy_ns * costs[i].ir / (call->ir ?: 1);
    }
    if (timed)
        time_by_spans(call, costs);
    return costs;
}

uint32_t *kept_merge_paths(const struct kept_call *call, struct table *paths)
{
    uint32_t *rows = xcalloc(call->paths.count, sizeof *rows);
    for (size_t i = 0; i < call->paths.count; i++) {
        const struct call_path *path = &call->paths.items[i];
        if (i || !paths->count) /* the roots may be namesakes, of two builds */
            rows[i] = table_intern(
                paths, &(struct profile_path){ i ? rows[path->parent] : PROFILE_NO_PARENT,
                                               path->function });
    }
    return rows;
}

char *kept_stack_text(const struct profile *p, const struct kept_call *call, uint32_t path)
{
    VECTOR(uint32_t) stack = { 0 };
    for (; path != PROFILE_NO_PARENT; path = call->paths.items[path].parent)
        vector_push(&stack, call->paths.items[path].function);
    struct buffer text = { 0 };
    for (size_t i = stack.count; i-- > 0;) {
        if (stack.count - i > OUTER_FRAMES && i > INNER_FRAMES) {
            buffer_printf(&text, " → (%zu more)", i + 1 - INNER_FRAMES);
            i = INNER_FRAMES - 1;
        }
        char *name = name_brief(p->functions.items[stack.items[i]].name, BRIEF_NAME);
        buffer_printf(&text, "%s%s", text.size ? " → " : "", name);
        free(name);
    }
    vector_free(&stack);
    return text.data;
}

char *wait_words(const struct call_wait *wait)
{
    if (wait->kind == WAIT_SWITCHED)
        return xstrdup("switched out");
    if (wait->kind == WAIT_STALLED)
        return xstrdup("waiting for a page, or stopped");
    return xasprintf("%sin %s", wait->kind == WAIT_SLEEP ? "waiting " : "",
                     *wait->syscall ? wait->syscall : "other system calls");
}

enum { COLUMN_IR, COLUMN_WAIT, KEPT_COLUMNS };

/* The inclusive cost of each function is left to be derived from the paths. */
static void fill_part(const struct profile *p, struct profile_part *part,
                      const struct kept_call *call)
{
    struct own_cost *own = kept_own_costs(call);
    uint32_t *rows = kept_merge_paths(call, &part->paths);
    int64_t(*inclusive)[KEPT_COLUMNS] = xcalloc(call->paths.count, sizeof *inclusive);
    for (size_t i = call->paths.count; i-- > 0;) {
        const struct call_path *path = &call->paths.items[i];
        const struct profile_function *f = &p->functions.items[path->function];
        struct profile_position entry = { f->address, path->function, f->file, f->line, 0 };
        int64_t self[KEPT_COLUMNS] = { (int64_t)own[i].ir, (int64_t)own[i].wait_ns };
        cost_add(table_at(&part->self, &entry), self, KEPT_COLUMNS);
        cost_add(inclusive[i], self, KEPT_COLUMNS);
        inclusive_add(table_value(&part->paths, rows[i]), (int64_t)path->calls, inclusive[i],
                      KEPT_COLUMNS);
        if (i == 0)
            break;
        cost_add(inclusive[path->parent], inclusive[i], KEPT_COLUMNS);
        inclusive_add(table_at(&part->calls, &(struct profile_call){ path->site, path->function }),
                      (int64_t)path->calls, inclusive[i], KEPT_COLUMNS);
    }
    free(inclusive);
    free(rows);
    free(own);
}

static void describe_call(struct profile *p, struct kept_choice choice)
{
    const struct kept_call *call = choice.call;
    char *title = kept_title(choice);
    char *text = xasprintf("%s, which took %s. Calls are on their own lines; the rest of a "
                           "function's cost is on its first line.",
                           title, format_duration((int64_t)call->time_ns).text);
    profile_remark(p, text);
    free(text);
    free(title);
    p->meta.flags &= ~PROFILE_PATHS_CUT;
    if (call->flags & KEPT_PATHS_CUT)
        profile_remark(p, "It had too many call paths to keep: some are charged to their callers.");
    p->meta.start_ns = (int64_t)call->start_ns;
    p->meta.end_ns = (int64_t)(call->start_ns + call->time_ns);
    p->meta.wall_ns = p->meta.user_ns = p->meta.system_ns = 0;
}

int kept_narrow(struct profile **p, const char *typed, struct error *err)
{
    struct kept_choice choice;
    int rc = kept_find(*p, typed, &choice, err);
    if (rc < 0)
        return rc;
    struct profile *costs = profile_new();
    profile_add_event(costs, "Ir", "instructions executed");
    profile_add_event(costs, "Wait", METRIC_TIME_UNIT "system calls and other waits");
    int32_t pid = (int32_t)choice.call->pid, tid = (int32_t)choice.call->tid;
    fill_part(*p, profile_part(costs, pid, tid), choice.call);

    /* The names of the one, with the costs of the other. */
    struct profile both = **p;
    memcpy(both.events, costs->events, sizeof both.events);
    both.event_count = costs->event_count;
    memcpy(&both.parts, &costs->parts, sizeof both.parts);
    both.measured.count = 0;
    struct profile *narrowed = profile_select(&both, pid, tid);
    describe_call(narrowed, choice);
    profile_free(costs);
    profile_free(*p);
    *p = narrowed;
    return 0;
}
