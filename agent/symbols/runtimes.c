#include "agent/symbols/runtimes.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/symbols/image.h"
#include "agent/symbols/logged.h"
#include "common/clock.h"
#include "common/linux/proc.h"

/* An address in a language's object is the function's number, and below that an offset. */
enum { OFFSET_BITS = 24, FEWEST_FUNCTIONS = 500 };
#define MAX_OFFSET ((UINT64_C(1) << OFFSET_BITS) - 1)
#define RECENT_NS (5 * NS_PER_MS)
#define SEARCH_PAUSE_NS (50 * NS_PER_MS)

static const struct runtime_kind *const kinds[] = { &cpython_kind, &v8_kind, &hotspot_kind,
                                                    &go_kind };

struct instance {
    struct runtime runtime; /* first, so that one converts to the other; no kind if there is none */
    struct symbols *symbols;
    const struct object *object;
    uint64_t bias;
    bool tried, understood;
    char *trouble; /* why it is not */
};

struct process_runtimes {
    pid_t pid;
    bool all_seen; /* else its parent may have mapped more */
    struct remote *remote;
    int64_t begun_ns; /* when a visit last saw memory afresh and kept what it worked out */
    struct instance instances[COUNT_OF(kinds)];
};

struct runtimes {
    pthread_mutex_t lock; /* after symbols.naming, and never with symbols.opening */
    VECTOR(struct process_runtimes *) processes; /* those that have any */
    struct process_runtimes none;
    struct catalog catalog;
    uint64_t objects[LANGUAGE_COUNT]; /* numbers; 0 until one is needed */
    struct profile *troubles;         /* holds nothing but remarks */
};

struct runtimes *runtimes_new(void)
{
    struct runtimes *r = xcalloc(1, sizeof *r);
    pthread_mutex_init(&r->lock, NULL);
    catalog_init(&r->catalog);
    r->troubles = profile_new();
    return r;
}

static void instance_close(struct instance *i)
{
    if (i->runtime.kind && i->runtime.kind->close)
        i->runtime.kind->close(&i->runtime);
    free(i->runtime.state);
    free(i->trouble);
    *i = (struct instance){ 0 };
}

static void process_free(struct process_runtimes *p)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        instance_close(&p->instances[i]);
    remote_free(p->remote);
    free(p);
}

void runtimes_free(struct runtimes *r)
{
    for (size_t i = 0; i < r->processes.count; i++)
        process_free(r->processes.items[i]);
    vector_free(&r->processes);
    catalog_free(&r->catalog);
    profile_free(r->troubles);
    free(r);
}

const struct runtime_kind *runtimes_recognize(struct symbols *s, const struct object *object)
{
    struct symbol mark;
    for (size_t i = 0; i < COUNT_OF(kinds) && object->extent_count >= FEWEST_FUNCTIONS; i++)
        if (symbols_find(s, object, kinds[i]->mark, &mark))
            return kinds[i];
    return NULL;
}

static uint64_t find_symbol(struct runtime *rt, const char *name)
{
    const struct instance *i = (const struct instance *)rt;
    struct symbol symbol;
    return symbols_find(i->symbols, i->object, name, &symbol) ? symbol.address + i->bias : 0;
}

/* Signal 0 is not sent: the kernel only looks for the thread in that process. */
static struct process_runtimes *process_of(const struct runtimes *r, pid_t tid)
{
    for (size_t i = 0; i < r->processes.count; i++)
        if (r->processes.items[i]->pid == tid)
            return r->processes.items[i];
    for (size_t i = 0; i < r->processes.count; i++)
        if (tgkill(r->processes.items[i]->pid, tid, 0) == 0 || errno == EPERM)
            return r->processes.items[i];
    return NULL;
}

static struct process_runtimes *add_process(struct runtimes *r, pid_t tid)
{
    for (size_t i = r->processes.count; i-- > 0;)
        if (kill(r->processes.items[i]->pid, 0) < 0 && errno == ESRCH) {
            process_free(r->processes.items[i]);
            r->processes.items[i] = r->processes.items[--r->processes.count];
        }
    struct process_runtimes *p = xcalloc(1, sizeof *p);
    p->pid = (pid_t)proc_status_number(tid, "Tgid", 10, tid);
    p->remote = remote_new();
    vector_push(&r->processes, p);
    return p;
}

/* V8 maps a part of its own text a second time, which says nothing of where its data is. */
static bool is_loaded_at(struct remote *remote, const struct image *image, uint64_t bias)
{
    const struct wire_segment *first = &image->identity.segments[0];
    char magic[SELFMAG];
    remote_read(remote, bias + first->address - first->offset, magic, sizeof magic);
    return memcmp(magic, ELFMAG, SELFMAG) == 0;
}

void runtimes_notice(struct symbols *s, pid_t tid, const struct object *object, uint64_t bias)
{
    struct runtimes *r = s->runtimes;
    const struct image *image = (const struct image *)object;
    size_t which = 0;
    while (kinds[which] != image->runtime)
        which++;
    pthread_mutex_lock(&r->lock);
    struct process_runtimes *p = process_of(r, tid) ?: add_process(r, tid);
    struct instance *i = &p->instances[which];
    remote_begin(p->remote, tid, false);
    p->begun_ns = 0;
    bool stays = i->object && is_loaded_at(p->remote, (const struct image *)i->object, i->bias) &&
                 (i->bias != bias || i->object == object);
    if (!stays && is_loaded_at(p->remote, image, bias)) {
        instance_close(i);
        *i = (struct instance){ { kinds[which], p->remote, &r->catalog, find_symbol,
                                  .state = xcalloc(1, kinds[which]->state_size + 1) },
                                s,
                                object,
                                .bias = bias };
    }
    pthread_mutex_unlock(&r->lock);
}

static void open_instance(struct runtimes *r, struct instance *i)
{
    struct runtime *rt = &i->runtime;
    struct error err;
    int rc = rt->kind->open(rt, &err);
    i->understood = rc == 0;
    i->tried = rc != -EAGAIN;
    free(i->trouble);
    i->trouble = rc == 0
                     ? NULL
                     : xasprintf("%s%s%s is shown by its native functions only: %s", rt->kind->name,
                                 *rt->version ? " " : "", rt->version, err.message);
    if (i->tried && !i->understood)
        profile_remark(r->troubles, i->trouble);
}

static void open_mapped_objects(struct symbols *s, pid_t tid)
{
    struct maps maps;
    uint64_t bias;
    maps_read(tid, &maps, NULL);
    for (const struct mapping *m = maps.list.items; m < maps.list.items + maps.list.count; m++)
        if (m->protection & PROT_EXEC && m->path[0] != '[')
            symbols_open(s, tid, m, &bias);
    maps_free(&maps);
}

struct process_runtimes *runtimes_enter(struct symbols *s, pid_t tid, enum freshness freshness)
{
    struct runtimes *r = s->runtimes;
    pthread_mutex_lock(&r->lock);
    struct process_runtimes *p = process_of(r, tid);
    if (!p || !p->all_seen) {
        pthread_mutex_unlock(&r->lock);
        open_mapped_objects(s, tid);
        pthread_mutex_lock(&r->lock);
        if (!(p = process_of(r, tid)))
            return &r->none;
        p->all_seen = true;
    }
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (freshness != FRESH_RECENT || now_ns - p->begun_ns > RECENT_NS) {
        remote_begin(p->remote, tid, freshness != FRESH_EXACT);
        p->begun_ns = freshness == FRESH_EXACT ? 0 : now_ns;
    }
    for (struct instance *i = p->instances; i < p->instances + COUNT_OF(kinds); i++)
        if (i->runtime.kind && !i->tried)
            open_instance(r, i);
    return p;
}

void runtimes_leave(struct symbols *s)
{
    pthread_mutex_unlock(&s->runtimes->lock);
}

/* The next runtime of a process that is understood, after one or from NULL; or NULL. */
static struct runtime *next_of(struct process_runtimes *p, struct runtime *after)
{
    struct instance *i = after ? (struct instance *)after + 1 : p->instances;
    while (i < p->instances + COUNT_OF(kinds) && !i->understood)
        i++;
    return i < p->instances + COUNT_OF(kinds) ? &i->runtime : NULL;
}

struct runtime *runtimes_find(struct process_runtimes *p, const struct runtime_kind *kind)
{
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        if (rt->kind == kind)
            return rt;
    return NULL;
}

const struct object *runtime_object(const struct runtime *rt, uint64_t *bias)
{
    *bias = ((const struct instance *)rt)->bias;
    return ((const struct instance *)rt)->object;
}

bool runtimes_step(struct process_runtimes *p, struct machine_frame *frame)
{
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        if (rt->kind->step && rt->kind->step(rt, frame))
            return true;
    return false;
}

void runtimes_explain(struct process_runtimes *p, const struct machine_frame *frame,
                      struct frame_meaning *out)
{
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        if (rt->kind->explain && !out->count && !out->replaces)
            rt->kind->explain(rt, frame, out);
}

struct place symbols_function_place(struct symbols *s, uint32_t function, uint64_t offset)
{
    struct runtimes *r = s->runtimes;
    struct catalog_function f = { 0 };
    pthread_mutex_lock(&r->lock);
    catalog_get(&r->catalog, function, &f);
    uint64_t *object = &r->objects[f.language];
    *object = *object ?: symbols_add_language(s, language_object(f.language));
    struct place place = { *object, (uint64_t)function << OFFSET_BITS | MIN(offset, MAX_OFFSET) };
    pthread_mutex_unlock(&r->lock);
    return place;
}

/* One that has not started yet counts too. */
static bool has_compiler(struct symbols *s, pid_t tid)
{
    struct process_runtimes *p = runtimes_enter(s, tid, FRESH_RECENT);
    bool has = false;
    for (const struct instance *i = p->instances; i < p->instances + COUNT_OF(kinds); i++)
        has |= i->runtime.kind && i->runtime.kind->find_code && (i->understood || !i->tried);
    runtimes_leave(s);
    return has;
}

static bool has_noticed_any(struct runtimes *r, pid_t tid)
{
    pthread_mutex_lock(&r->lock);
    bool has = process_of(r, tid) != NULL;
    pthread_mutex_unlock(&r->lock);
    return has;
}

/* A JIT may change its mappings a thousand times a second, and a search reads them all. */
bool symbols_knows_bounds(struct symbols *s, pid_t tid, const struct object *generated)
{
    struct image *image = symbols_image(s, generated->number);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_due = now_ns - image->runtimes_sought_ns > SEARCH_PAUSE_NS;
    if (is_due)
        image->runtimes_sought_ns = now_ns;
    bool compiles = (is_due || has_noticed_any(s->runtimes, tid)) && has_compiler(s, tid);
    image->bounded_by_log = !compiles && logged_has_log(generated);
    return compiles || image->bounded_by_log;
}

bool symbols_generated_at(struct symbols *s, pid_t tid, const struct object *generated,
                          uint64_t address, struct entry_hint hint, struct generated_function *out)
{
    if (((const struct image *)generated)->bounded_by_log)
        return logged_find(s, generated, address, out);
    struct process_runtimes *p = runtimes_enter(s, tid, FRESH_EXACT);
    struct code_span span;
    bool found = false;
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        if (rt->kind->find_code && !found)
            found = rt->kind->find_code(rt, address, hint, &span);
    runtimes_leave(s);
    if (!found || span.size > MAX_OFFSET)
        return false;
    *out = (struct generated_function){ span.start, span.size,
                                        symbols_function_place(s, span.function, 0) };
    return true;
}

bool symbols_has_heap_frames(struct symbols *s, pid_t tid)
{
    struct process_runtimes *p = runtimes_enter(s, tid, FRESH_RECENT);
    bool has = false;
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        has |= rt->kind->heap_frames != NULL;
    runtimes_leave(s);
    return has;
}

size_t symbols_heap_frames(struct symbols *s, pid_t tid, struct heap_frame *out)
{
    struct process_runtimes *p = runtimes_enter(s, tid, FRESH_LIVE);
    size_t count = 0;
    for (struct runtime *rt = NULL; (rt = next_of(p, rt));)
        if (rt->kind->heap_frames && !count)
            count = rt->kind->heap_frames(rt, tid, out);
    p->begun_ns = 0; /* that thread may end */
    runtimes_leave(s);
    return count;
}

void symbols_describe_runtimes(struct symbols *s, pid_t tid,
                               void (*tell)(void *context, bool understood, const char *sentence),
                               void *context)
{
    struct process_runtimes *p = runtimes_enter(s, tid, FRESH_EXACT);
    for (const struct instance *i = p->instances; i < p->instances + COUNT_OF(kinds); i++) {
        const struct runtime *rt = &i->runtime;
        if (!rt->kind)
            continue;
        char *sentence = xasprintf("%s%s%s: %s", rt->kind->name, *rt->version ? " " : "",
                                   rt->version, rt->kind->shows);
        tell(context, i->understood, i->trouble ?: sentence);
        free(sentence);
    }
    runtimes_leave(s);
}

/* A profile tells functions apart by name and file, so namesakes in one file get their line. */
uint32_t runtimes_add_function(struct symbols *s, struct profile *p, uint32_t object,
                               uint64_t address)
{
    struct runtimes *r = s->runtimes;
    struct catalog_function f;
    pthread_mutex_lock(&r->lock);
    bool known = catalog_get(&r->catalog, address >> OFFSET_BITS, &f);
    bool has_namesake = known && catalog_has_namesake(&r->catalog, &f);
    pthread_mutex_unlock(&r->lock);
    if (!known)
        return 0;
    char *longer = has_namesake ? xasprintf("%s:%u", f.name, f.line) : NULL;
    uint32_t number = profile_function(p, longer ?: f.name, object, profile_file(p, f.file));
    free(longer);
    p->functions.items[number].line = f.line;
    p->functions.items[number].address = address & ~MAX_OFFSET;
    return number;
}

void runtimes_add_remarks(struct symbols *s, struct profile *p)
{
    struct runtimes *r = s->runtimes;
    pthread_mutex_lock(&r->lock);
    for (size_t i = 0; i < r->troubles->meta.remarks.count; i++)
        profile_remark(p, r->troubles->meta.remarks.items[i]);
    pthread_mutex_unlock(&r->lock);
}
