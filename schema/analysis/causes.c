/* causes.c - a slow call's extra time is in waits, in having no processor, or in work. Each of
 * those that is a fair share of it becomes a cause, and causes with the same words are one. */
#include "schema/analysis/causes.h"

#include <string.h>

#include "common/numbers.h"
#include "schema/analysis/names.h"

enum { BRIEF_NAME = 60, TRIFLE = 50 /* times less than the largest cause */ };
#define LEAST_SHARE 0.15 /* of the extra time */
#define MOST_OF 0.6 /* a callee with this much of the extra work is named in its caller's place */
#define MORE_WORK 0.25 /* of a typical call's instructions */

struct inquiry {
    const struct profile *profile;
    const struct kept_call *call, *typical;
    double least_ns;
    cause_list *found;
};

bool call_is_slow(const struct measured *m, const struct kept_call *call)
{
    return (double)call->time_ns > 1.5 * (double)distribution_percentile(&m->time_ns, 50);
}

static const struct profile_function *function_of(const struct inquiry *q,
                                                  const struct kept_call *call, uint32_t path)
{
    return &q->profile->functions.items[call->paths.items[path].function];
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != NULL;
}

/* A language's library may be linked into the program. */
static bool is_standard(const struct profile *p, const struct profile_function *f)
{
    static const char *const names[] = { "_", "std::", "runtime.", NULL };
    static const char *const folders[] = { "/usr/include/", "/usr/lib/", "/usr/local/go/",
                                           "/rustc/", NULL };
    return starts_with_any(f->name, names) ||
           starts_with_any(p->files.items[f->file].path, folders);
}

/* The innermost path at or above this one that is the program's own, and no library's. */
static uint32_t own_code(const struct inquiry *q, const struct kept_call *call, uint32_t path)
{
    const struct profile_function *root = function_of(q, call, 0);
    for (; path; path = call->paths.items[path].parent) {
        const struct profile_function *f = function_of(q, call, path);
        if (f->object == root->object && !f->file == !root->file && !is_standard(q->profile, f))
            break;
    }
    return path;
}

/* Takes the text. */
static char *add_name(char *text, const char *joint, const struct profile_function *f)
{
    char *name = name_brief(f->name, BRIEF_NAME), *whole = xasprintf("%s%s%s", text, joint, name);
    free(name);
    free(text);
    return whole;
}

static struct cause *cause_at(cause_list *list, char *what)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].what, what) == 0) {
            free(what);
            return &list->items[i];
        }
    }
    vector_push(list, (struct cause){ .what = what });
    return &list->items[list->count - 1];
}

/* Takes the words. The path may be PROFILE_NO_PARENT. */
static void add_cause(const struct inquiry *q, char *what, uint32_t path, double time_ns, double ir)
{
    if (time_ns < q->least_ns) {
        free(what);
        return;
    }
    struct cause *cause = cause_at(q->found, what);
    if (!cause->stack && path != PROFILE_NO_PARENT)
        cause->stack = kept_stack_text(q->profile, q->call, path);
    cause->calls++;
    cause->time_ns += time_ns < 0x1p58 ? (uint64_t)time_ns : 0;
    cause->ir += ir > 0 && ir < 0x1p58 ? (uint64_t)ir : 0;
}

struct wait_key {
    char syscall[sizeof((struct call_wait *)0)->syscall];
    uint32_t kind; /* a system call is the same whether it slept or not */
    uint32_t under;
};

struct wait_sum {
    double extra_ns;
    const struct call_wait *longest; /* of the slow call's */
};

static void sum_waits(const struct inquiry *q, const struct kept_call *call, struct table *sums)
{
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        struct wait_key key = { .kind = wait->kind == WAIT_SLEEP ? WAIT_SYSCALL : wait->kind,
                                .under =
                                    call->paths.items[own_code(q, call, wait->path)].function };
        memcpy(key.syscall, wait->syscall, strnlen(wait->syscall, sizeof key.syscall));
        struct wait_sum *sum = table_at(sums, &key);
        sum->extra_ns += call == q->call ? (double)wait->time_ns : -(double)wait->time_ns;
        if (call == q->call && (!sum->longest || wait->time_ns > sum->longest->time_ns))
            sum->longest = wait;
    }
}

static void blame_waits(const struct inquiry *q)
{
    struct table sums;
    table_init(&sums, sizeof(struct wait_key), sizeof(struct wait_sum));
    sum_waits(q, q->call, &sums);
    uint32_t of_the_call = sums.count;
    sum_waits(q, q->typical, &sums);
    for (uint32_t row = 0; row < of_the_call; row++) {
        const struct wait_sum *sum = table_value(&sums, row);
        uint32_t path = sum->longest->path;
        char *what = wait_words(sum->longest);
        if (sum->longest->kind == WAIT_STALLED)
            path = PROFILE_NO_PARENT;
        else
            what = add_name(what, ", under ", function_of(q, q->call, own_code(q, q->call, path)));
        add_cause(q, what, path, sum->extra_ns, 0);
    }
    table_free(&sums);
}

/* A path of either call. The figures include its callees'. */
struct extra {
    double weight, ir; /* the slow call's less the typical one's */
    uint32_t path;     /* one of the slow call's, or 0 */
    uint32_t heaviest; /* the row of a child, or 0 */
    uint64_t is_typical;
};

static void add_extras(const struct inquiry *q, const struct kept_call *call, bool timed,
                       struct table *extras)
{
    struct own_cost *own = kept_own_costs(call);
    uint32_t *rows = kept_merge_paths(call, extras);
    double sign = call == q->call ? 1 : -1;
    for (uint32_t i = 0; i < call->paths.count; i++) {
        struct extra *extra = table_value(extras, rows[i]);
        extra->weight += sign * (double)(timed ? own[i].busy_ns : own[i].ir);
        extra->ir += sign * (double)own[i].ir;
        if (call == q->call)
            extra->path = i;
        else
            extra->is_typical = true;
    }
    free(rows);
    free(own);
}

/* The deepest path that holds most of the extra work. */
static struct extra find_extra_work(const struct inquiry *q, bool timed)
{
    struct table extras;
    table_init(&extras, sizeof(struct profile_path), sizeof(struct extra));
    add_extras(q, q->call, timed, &extras);
    add_extras(q, q->typical, timed, &extras);
    for (uint32_t row = extras.count; --row;) {
        const struct extra *child = table_value(&extras, row);
        struct extra *parent =
            table_value(&extras, ((struct profile_path *)table_key(&extras, row))->parent);
        parent->weight += child->weight;
        parent->ir += child->ir;
        if (child->path &&
            (!parent->heaviest ||
             child->weight > ((struct extra *)table_value(&extras, parent->heaviest))->weight))
            parent->heaviest = row;
    }
    struct extra at = *(struct extra *)table_value(&extras, 0);
    for (double least = MOST_OF * at.weight; least > 0 && at.heaviest;) {
        const struct extra *child = table_value(&extras, at.heaviest);
        if (child->weight < least)
            break;
        at = *child;
    }
    table_free(&extras);
    return at;
}

static void blame_work(const struct inquiry *q)
{
    const struct kept_call *call = q->call, *typical = q->typical;
    double extra_ns = (double)kept_busy_ns(call) - (double)kept_busy_ns(typical);
    if (extra_ns < q->least_ns)
        return;
    bool timed = kept_has_whole_timeline(call) && kept_has_whole_timeline(typical);
    bool more_work = (double)call->ir > (1 + MORE_WORK) * (double)typical->ir;
    struct extra where = find_extra_work(q, timed);
    char *what = xstrdup(more_work ? "running"
                         : call->faults > typical->faults
                             ? "running about the same instructions, with more page faults"
                             : "running about the same instructions, more slowly");
    if (!more_work && !timed && where.is_typical) {
        add_cause(q, what, PROFILE_NO_PARENT, extra_ns, 0);
        return;
    }
    what = add_name(what,
                    more_work ? " "
                    : timed   ? ", in "
                              : ", and also ",
                    function_of(q, call, where.path));
    if (where.path) {
        uint32_t under = own_code(q, call, call->paths.items[where.path].parent);
        what = add_name(what, ", under ", function_of(q, call, under));
    }
    add_cause(q, what, where.path, extra_ns, more_work ? where.ir : 0);
}

static int compare_causes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return (a->time_ns < b->time_ns) - (a->time_ns > b->time_ns) ?: strcmp(a->what, b->what);
}

static void cause_free(struct cause *cause)
{
    free(cause->what);
    free(cause->stack);
}

cause_list causes_find(const struct profile *p, const struct measured *m,
                       const struct kept_call *only)
{
    cause_list found = { 0 };
    const struct kept_call *typical = measured_typical(m);
    for (size_t i = 0; i < m->slowest.count; i++) {
        const struct kept_call *call = &m->slowest.items[i];
        if ((only && call != only) || !call_is_slow(m, call))
            continue;
        /* Where chance drew only slow calls, a call is compared with doing nothing. */
        struct call_path root = { PROFILE_NO_PARENT, .function = call->paths.items[0].function };
        struct kept_call nothing = { .paths = { &root, 1 } };
        bool usable = typical && typical->time_ns < call->time_ns && !call_is_slow(m, typical);
        struct inquiry q = { p, call, usable ? typical : &nothing, .found = &found };
        q.least_ns = LEAST_SHARE * (double)(call->time_ns - q.typical->time_ns);
        blame_waits(&q);
        blame_work(&q);
        add_cause(&q, xstrdup("runnable, but without a processor"), PROFILE_NO_PARENT,
                  (double)call->runnable_ns - (double)q.typical->runnable_ns, 0);
    }
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, compare_causes);
    while (found.count > 1 &&
           found.items[found.count - 1].time_ns < found.items[0].time_ns / TRIFLE)
        cause_free(&found.items[--found.count]);
    return found;
}

char *cause_text(const struct cause *cause)
{
    struct short_text time = format_duration((int64_t)(cause->time_ns / cause->calls));
    if (!cause->ir)
        return xasprintf("%s %s", time.text, cause->what);
    return xasprintf("%s %s (%s more instructions)", time.text, cause->what,
                     format_words((int64_t)(cause->ir / cause->calls)).text);
}

void causes_free(cause_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        cause_free(&list->items[i]);
    vector_free(list);
}
