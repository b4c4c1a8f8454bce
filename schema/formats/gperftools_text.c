/* gperftools_text.c - the text formats. The first line tells which, and each stack is then a line
 * "NUMBERS @ ADDRESSES". Events get the names and the order that pprof gives them.
 *
 *   heap profile: 1: 2 [3: 4] @ KIND/RATE   objects: bytes in use [objects: bytes ever allocated]
 *   heap_v2/RATE                            the same from jemalloc, on a line after the addresses
 *   --- heapz 1 ---                         bytes objects, from Java
 *   --- contentionz 1 ---, --- mutex:       delay contentions
 *   NAME profile: total N                   count
 *   --- threadz 1 ---                       no numbers: a heading, then a thread's addresses */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "schema/formats/gperftools.h"

enum { JAVA_HEAP_RATE = 512 << 10 };

enum kind {
    KIND_NONE,
    KIND_HEAP,
    KIND_JEMALLOC,
    KIND_JAVA_HEAP,
    KIND_WAITS,
    KIND_COUNT,
    KIND_THREADS
};

struct text_reader {
    struct gperftools_reader *r;
    enum kind kind;
    long double period;      /* the mean distance between samples, in bytes or in contentions */
    long double delay_scale; /* nanoseconds in a unit of delay */
    bool awaits_numbers;     /* jemalloc has given the addresses of a stack */
};

static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static enum kind kind_of(const char *line)
{
    static const struct {
        const char *prefix;
        enum kind kind;
    } headers[] = {
        { "heap profile:", KIND_HEAP },  { "heap_v2/", KIND_JEMALLOC },
        { "--- heapz", KIND_JAVA_HEAP }, { "--- contention", KIND_WAITS },
        { "--- mutex", KIND_WAITS },     { "--- threadz", KIND_THREADS },
        { "--- Thread ", KIND_THREADS },
    };
    if (after(line + strcspn(line, " \n"), " profile: total "))
        return KIND_COUNT;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (after(line, headers[i].prefix))
            return headers[i].kind;
    return KIND_NONE;
}

bool gperftools_is_text(const char *head)
{
    while (*(head += strspn(head, " \t\r\n")) == '#')
        head = strchrnul(head, '\n');
    return kind_of(head) != KIND_NONE;
}

/* Reads exactly `count` whole numbers. Returns what follows them, or NULL. */
static const char *read_numbers(const char *text, long double *numbers, size_t count)
{
    for (size_t i = 0;; i++) {
        text += strspn(text, " \t:[]");
        if (i == count)
            return text;
        char *end;
        errno = 0;
        numbers[i] = strtoll(text, &end, 10);
        if (end == text || errno)
            return NULL;
        text = end;
    }
}

/* Returns what follows the addresses. */
static const char *read_addresses(struct gperftools_reader *r, const char *text)
{
    while (after(text += strspn(text, " \t"), "0x") && isxdigit((unsigned char)text[2])) {
        char *end;
        gperftools_add_address(r, strtoull(text, &end, 16));
        text = end;
    }
    return text;
}

static void add_heap_events(struct profile *p, const char *prefix, bool with_allocations)
{
    char *space = xasprintf("%sspace", prefix), *objects = xasprintf("%sobjects", prefix);
    char *description = xasprintf("bytes of %s", space);
    profile_add_event(p, space, description);
    if (with_allocations) {
        profile_add_event(p, "alloc_objects", "");
        profile_add_event(p, "alloc_space", "bytes of alloc_space");
    }
    profile_add_event(p, objects, "");
    free(space);
    free(objects);
    free(description);
}

static int read_heap_header(struct text_reader *t, const char *line)
{
    long double n[4];
    const char *rest = read_numbers(strchr(line, ':'), n, COUNT_OF(n));
    if (!rest || *rest != '@')
        return input_fault(t->r->in, t->r->err, "the heap profile's first line is damaged");
    rest += 1 + strspn(rest + 1, " \t");
    const char *rate = strchr(rest, '/');
    t->period = rate ? strtoll(rate + 1, NULL, 10) : 0;
    if (after(rest, "heap/")) /* Go states twice its rate */
        t->period = floorl(t->period / 2);
    bool with_allocations = (n[2] && n[2] != n[0]) || (n[3] && n[3] != n[1]);
    add_heap_events(t->r->p, with_allocations ? "inuse_" : "", with_allocations);
    return 0;
}

static int read_header(struct text_reader *t, const char *line)
{
    struct profile *p = t->r->p;
    t->kind = kind_of(line);
    if (t->kind == KIND_HEAP)
        return read_heap_header(t, line);
    if (t->kind == KIND_JEMALLOC || t->kind == KIND_JAVA_HEAP) {
        bool java = t->kind == KIND_JAVA_HEAP;
        t->period = java ? JAVA_HEAP_RATE : strtoll(strchr(line, '/') + 1, NULL, 10);
        add_heap_events(p, "inuse_", !java);
    } else if (t->kind == KIND_WAITS) {
        profile_add_event(p, "delay", "nanoseconds of delay");
        profile_add_event(p, "contentions", "");
    } else {
        t->r->leaf_is_exact = t->kind == KIND_THREADS;
        profile_add_event(
            p, t->kind == KIND_COUNT ? profile_substring(p, line, strcspn(line, " ")) : "thread",
            "");
    }
    return 0;
}

/* "NAME = VALUE", between the first line and the stacks. */
static void read_setting(struct text_reader *t, const char *line)
{
    const char *value = strchr(line, '=') + 1;
    long double number = strtoll(value, NULL, 10);
    if (after(line, "sampling period") && t->kind == KIND_WAITS)
        t->period = number;
    else if (after(line, "cycles/second") && number > 0)
        t->delay_scale = 1e9L / number;
    else if (after(line, "resolution"))
        t->delay_scale = strstr(value, "micro") ? 1e3L : strstr(value, "milli") ? 1e6L : 1;
    else if (after(line, "ms since reset") && number > 0 && number < 1e12L)
        t->r->p->meta.wall_ns = (int64_t)number * 1000000;
}

/* An allocation of s bytes is sampled with probability 1 - exp(-s / period). */
static long double heap_scale(const struct text_reader *t, long double objects, long double bytes)
{
    if (t->period <= 1 || objects <= 0 || bytes <= 0)
        return 1;
    return -1 / expm1l(-bytes / objects / t->period);
}

/* `n` is in the order of a heap profile's line. */
static int add_heap_stack(struct text_reader *t, const long double *n)
{
    long double in_use = heap_scale(t, n[0], n[1]), ever = heap_scale(t, n[2], n[3]);
    long double cost[] = { n[1] * in_use, n[2] * ever, n[3] * ever, 0 };
    cost[t->r->p->event_count - 1] = n[0] * in_use;
    return gperftools_add_stack(t->r, cost);
}

static int add_stack(struct text_reader *t, const long double *n)
{
    long double samples = n[t->kind == KIND_JAVA_HEAP || t->kind == KIND_WAITS];
    long double period = t->period > 1 ? t->period : 1;
    if (t->period > 1) {
        t->r->p->meta.flags |= PROFILE_SAMPLED;
        cost_add(&t->r->p->meta.samples, &(int64_t){ (int64_t)samples }, 1);
    }
    if (t->kind == KIND_JAVA_HEAP)
        return add_heap_stack(t, (long double[]){ n[1], n[0], 0, 0 });
    if (t->kind == KIND_WAITS)
        return gperftools_add_stack(
            t->r, (long double[]){ n[0] * period * t->delay_scale, n[1] * period });
    return t->kind == KIND_COUNT ? gperftools_add_stack(t->r, n) : add_heap_stack(t, n);
}

static int bad_line(const struct text_reader *t, const char *line)
{
    return input_fault(t->r->in, t->r->err, "'%.40s' is not a stack with its counts%s", line,
                       t->r->in->line_open ? "; the file looks truncated" : "");
}

static int read_stack(struct text_reader *t, const char *line)
{
    long double n[4] = { 0 };
    const char *rest = read_numbers(line, n,
                                    t->kind == KIND_HEAP    ? 4
                                    : t->kind == KIND_COUNT ? 1
                                                            : 2);
    if (!rest || *rest != '@')
        return bad_line(t, line);
    int rc = add_stack(t, n);
    return rc < 0 || !*read_addresses(t->r, rest + 1) ? rc : bad_line(t, line);
}

/* "@ ADDRESSES", then "t*: NUMBERS" for all threads, and a line for each. */
static int read_jemalloc_line(struct text_reader *t, const char *line)
{
    struct gperftools_reader *r = t->r;
    long double n[4] = { 0 };
    if (*line == '@') {
        t->awaits_numbers = true;
        int rc = gperftools_add_stack(r, n);
        return rc < 0 || !*read_addresses(r, line + 1) ? rc : bad_line(t, line);
    }
    if (!t->awaits_numbers || !after(line, "t*"))
        return islower((unsigned char)*line) && strchr(line, ':') ? 0 : bad_line(t, line);
    if (!read_numbers(line + strlen("t*"), n, COUNT_OF(n)))
        return bad_line(t, line);
    t->awaits_numbers = false;
    struct waiting_stack bare = r->stacks.items[--r->stacks.count];
    int rc = add_stack(t, n);
    if (rc == 0) {
        r->stacks.items[r->stacks.count - 1].first = bare.first;
        r->stacks.items[r->stacks.count - 1].depth = bare.depth;
    }
    return rc;
}

static int read_thread_line(struct text_reader *t, const char *line)
{
    struct gperftools_reader *r = t->r;
    if (after(line, "--- Thread "))
        return gperftools_add_stack(r, (long double[]){ 1 });
    if (r->stacks.count > 1 && strstr(line, "same as previous thread")) {
        r->addresses.count = r->stacks.items[--r->stacks.count].first;
        r->stacks.items[r->stacks.count - 1].cost[0]++;
    } else if (r->stacks.count && !strstr(line, "creator:") && strstr(line, "0x")) {
        read_addresses(r, strstr(line, "0x"));
    }
    return 0;
}

/* Returns 1 if the stacks are over. */
static int read_line(struct text_reader *t, char *line)
{
    if (!*line || (*line == '#' && !t->kind))
        return 0;
    if (!t->kind) {
        int rc = read_header(t, line);
        if (rc < 0 || t->kind != KIND_THREADS)
            return rc;
    }
    if (strcasestr(line, "MAPPED_LIBRARIES:") || after(line, "--- Memory map"))
        return 1;
    if (t->kind == KIND_THREADS)
        return read_thread_line(t, line);
    if (gperftools_explain(t->r, line) || *line == '#')
        return 0;
    if (after(line, "---"))
        return 1;
    if (!t->r->stacks.count && strchr(line, '=')) {
        read_setting(t, line);
        return 0;
    }
    return t->kind == KIND_JEMALLOC ? read_jemalloc_line(t, line) : read_stack(t, line);
}

int gperftools_read_text(struct gperftools_reader *r)
{
    struct text_reader t = { .r = r, .delay_scale = 1 };
    int rc;
    for (char *line; (rc = input_line(r->in, &line, r->err)) > 0;)
        if ((rc = read_line(&t, line + strspn(line, " \t"))) != 0)
            break;
    if (rc >= 0 && t.awaits_numbers)
        return input_fault(r->in, r->err, "the last stack has no counts, so the file is truncated");
    return rc < 0 ? rc : 0;
}
