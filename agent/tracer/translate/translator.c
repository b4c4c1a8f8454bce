/* translator.c - the translating engine, as the session sees it. */
#include "agent/tracer/translate/translator.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "agent/tracer/translate/guard.h"
#include "agent/tracer/translate/measure.h"
#include "agent/tracer/translate/spares.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

enum { WORKER_STACK_BYTES = 1 << 20 };

static struct translator *translator_of(struct engine *e)
{
    return (struct translator *)e;
}

bool translator_add_member(struct translator *tr, pid_t pid)
{
    bool known = false;
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count && !known; i++)
        known = tr->members.items[i].pid == pid;
    int pidfd = known ? -1 : pidfd_open(pid, 0);
    if (pidfd >= 0) {
        vector_push(&tr->members, (struct member){ .pid = pid, .pidfd = pidfd });
        epoll_ctl(tr->epoll_fd, EPOLL_CTL_ADD, pidfd,
                  &(struct epoll_event){ EPOLLIN, { .fd = pid } });
    }
    pthread_mutex_unlock(&tr->lock);
    return known || pidfd >= 0;
}

void translator_list_stays(struct translator *tr, pid_t only, struct stay_list *list)
{
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count; i++) {
        struct stay *stay = tr->stays.items[i];
        if (only && stay->host.pid != only)
            continue;
        stay->references++;
        vector_push(&list->stays, stay);
    }
    pthread_mutex_unlock(&tr->lock);
}

/* Under the lock. */
static bool has_ended(const struct translator *tr, pid_t pid)
{
    for (size_t i = 0; i < tr->members.count; i++)
        if (tr->members.items[i].pid == pid)
            return false;
    for (size_t i = 0; i < tr->stays.count; i++)
        if (tr->stays.items[i]->host.pid == pid)
            return false;
    return true;
}

void translator_fold_ended(struct translator *tr, struct tally *tally)
{
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; !tr->file_for_each && i < tally->parts.count; i++) {
        struct tally_part *part = tally->parts.items[i];
        part->ended = part->ended || has_ended(tr, part->pid);
    }
    pthread_mutex_unlock(&tr->lock);
    tally_fold_ended(tally);
}

void stay_list_free(struct stay_list *list)
{
    for (size_t i = 0; i < list->stays.count; i++)
        stay_release(list->stays.items[i]);
    vector_free(&list->stays);
}

void translator_keep_gap(struct translator *tr, pid_t pid, const char *text)
{
    tally_gap(&tr->kept, "%s", text);
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++)
        if (tr->members.items[i].pid == pid && !tr->members.items[i].gap && tr->mode != MODE_LEAVE)
            tr->members.items[i].gap = xstrdup(text);
    pthread_mutex_unlock(&tr->lock);
}

void translator_gap(struct translator *tr, pid_t pid, const char *format, ...)
{
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&tr->counts_lock);
    translator_keep_gap(tr, pid, text);
    pthread_mutex_unlock(&tr->counts_lock);
}

bool translator_ask(struct translator *tr, enum engine_request_kind kind, pid_t pid, pid_t tid,
                    const char *text)
{
    return tr->listener.request(tr->listener.context,
                                &(struct engine_request){ kind, pid, tid, text });
}

bool translator_spawn(struct translator *tr, void *(*work)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    pthread_mutex_lock(&tr->lock);
    bool spawned = pthread_create(&thread, &attributes, work, argument) == 0;
    tr->workers += spawned;
    pthread_mutex_unlock(&tr->lock);
    pthread_attr_destroy(&attributes);
    return spawned;
}

void translator_note_end(struct translator *tr)
{
    bool goes_on = false;
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count && !goes_on; i++) {
        const struct stay *stay = tr->stays.items[i];
        goes_on = stay->host.pid == tr->root && stay->phase == STAY_OPEN && !stay->dead &&
                  stay->header->mode == MODE_COUNT;
    }
    pthread_mutex_unlock(&tr->lock);
    if (!goes_on)
        tr->listener.changed(tr->listener.context);
}

void translator_worker_ends(struct translator *tr)
{
    translator_note_end(tr);
    pthread_mutex_lock(&tr->lock);
    tr->workers--;
    pthread_cond_broadcast(&tr->progress);
    pthread_mutex_unlock(&tr->lock);
}

struct arena_config translator_config(const struct options *options)
{
    static const uint32_t units_ns[] = {
        [SYSTIME_MSEC] = 1000000, [SYSTIME_USEC] = 1000, [SYSTIME_NSEC] = 1
    };
    struct arena_config config;
    memset(&config, 0, sizeof config); /* with its padding, so that two can be compared */
    config.events = options_events(options);
    if (options->cache_sim)
        memcpy(config.caches, options->caches, sizeof config.caches);
    config.refinements = options->simulate_wb * REFINE_WRITE_BACK |
                         options->simulate_hwpref * REFINE_PREFETCH |
                         options->cache_use * REFINE_USE;
    config.memory_cap = options->max_memory;
    config.systime_unit_ns = units_ns[options->collect_systime];
    config.call_paths = options->call_paths;
    config.collect_jumps = options->collect_jumps;
    config.collect_atstart = options->collect_atstart;
    config.separate_threads = options->separate_threads;
    config.skip_plt = options->skip_plt;
    config.own_allocators = options_have_rule(options, FUNCTION_ALLOCATOR);
    config.drop_in = options->hold_exit;
    measure_configure(&config.measure, options);
    return config;
}

/* Whether code that was translated under the one is right for the other. */
static bool translate_alike(const struct options *a, const struct options *b)
{
    struct arena_config first = translator_config(a), second = translator_config(b);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zeroed
    bool alike = memcmp(&first, &second, sizeof first) == 0 && a->rules.count == b->rules.count;
    for (size_t i = 0; alike && i < a->rules.count; i++)
        alike = a->rules.items[i].action == b->rules.items[i].action &&
                strcmp(a->rules.items[i].pattern, b->rules.items[i].pattern) == 0;
    return alike && call_options_equal(&a->calls, &b->calls);
}

/* Keeps what the engine's threads need after the call that lent the options has returned. */
static void keep_options(struct translator *tr, const struct options *given)
{
    struct options *kept = &tr->options;
    pthread_mutex_lock(&tr->counts_lock);
    bool alike = translate_alike(kept, given);
    if (!alike)
        spares_free(tr);
    if (tr->kept.parts.count && tr->kept.events != options_events(given))
        tally_free(&tr->kept); /* the last few instructions of a process that left late */
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < kept->rules.count; i++)
        free(kept->rules.items[i].pattern);
    vector_free(&kept->rules);
    call_options_free(&kept->calls);
    free(kept->exec_skip);
    free(kept->exec_skip_by_argument);

    tr->options_serial += !alike;
    tr->file_for_each = options_want_file_for_each(&given->files);
    *kept = *given;
    kept->calls = call_options_copy(&given->calls);
    memset(&kept->rules, 0, sizeof kept->rules);
    for (size_t i = 0; i < given->rules.count; i++)
        vector_push(&kept->rules, (struct function_rule){ xstrdup(given->rules.items[i].pattern),
                                                          given->rules.items[i].action });
    kept->exec_skip = given->exec_skip ? xstrdup(given->exec_skip) : NULL;
    kept->exec_skip_by_argument =
        given->exec_skip_by_argument ? xstrdup(given->exec_skip_by_argument) : NULL;
    pthread_mutex_unlock(&tr->lock);
    pthread_mutex_unlock(&tr->counts_lock);
}

static enum arena_mode mode_asked(const struct options *options)
{
    return options->instr_atstart ? MODE_COUNT : MODE_STANDBY;
}

static int take_hold(struct translator *tr, const struct options *options, struct error *err)
{
    keep_options(tr, options);
    if (tr->image.bytes)
        return 0;
    tr->first_mode = mode_asked(options);
    int rc = proc_check_target(tr->root, err);
    if (rc == 0 && !translator_add_member(tr, tr->root))
        rc = error_set(err, errno, "cannot keep hold of process %d: %m", tr->root);
    return rc < 0 ? rc : image_build(&tr->image, err);
}

static int engine_on(struct engine *e, const struct options *options, struct error *err)
{
    struct translator *tr = translator_of(e);
    if (tr->mode != MODE_LEAVE && !translate_alike(&tr->options, options)) {
        if (tr->without_ptrace || tr->debuggers)
            return error_set(
                err, EBUSY, "these options cannot be changed %s",
                tr->debuggers ? "while gdb is attached; quit it first"
                              : "without ptrace; restart the program with them in LIVEGRIND_OPTS");
        translator_switch_off(tr);
    }
    int rc = take_hold(tr, options, err);
    return rc < 0 ? rc : translator_switch_on(tr, mode_asked(options), err);
}

static int engine_launch(struct engine *e, const struct options *options, int go_fd,
                         struct error *err)
{
    struct translator *tr = translator_of(e);
    tr->started_here = true;
    tr->mode = mode_asked(options);
    int rc = take_hold(tr, options, err);
    return rc < 0 ? rc : exec_launch(tr, go_fd, err);
}

static int engine_adopt(struct engine *e, const struct options *options, int arena_fd,
                        struct error *err)
{
    struct translator *tr = translator_of(e);
    struct stay *stay = NULL;
    tr->started_here = true;
    tr->without_ptrace = true;
    tr->mode = mode_asked(options);
    int rc = take_hold(tr, options, err);
    if (rc == 0)
        rc = stay_prepare(tr, tr->root, &stay, err);
    if (rc == 0) {
        stay->offered_fd = arena_fd;
        stay->first_mode = tr->mode;
        stay_start(stay);
        rc = stay_await_start(stay, err);
    }
    stay_release(stay);
    return rc;
}

/* Why the target must stay in the code cache when it is not counted, or NULL. */
static const char *standby_reason(const struct translator *tr)
{
    if (tr->without_ptrace)
        return "ptrace is not allowed, so it could not be switched on again from native code";
    if (tr->debuggers)
        return "gdb is attached";
    return tr->options.hold_exit ? "the program may switch counting on by itself" : NULL;
}

static int engine_off(struct engine *e, struct error *err)
{
    struct translator *tr = translator_of(e);
    struct stay_list list = { 0 };
    (void)err;
    if (!standby_reason(tr) || tr->mode == MODE_LEAVE) {
        translator_switch_off(tr);
        return 0;
    }
    pthread_mutex_lock(&tr->lock);
    tr->mode = MODE_STANDBY;
    pthread_mutex_unlock(&tr->lock);
    translator_list_stays(tr, 0, &list);
    for (size_t i = 0; i < list.stays.count; i++)
        if (list.stays.items[i]->first_mode != MODE_LEAVE)
            stay_set_mode(list.stays.items[i], MODE_STANDBY);
    stay_list_free(&list);
    return 0;
}

/* For the next harvest. */
static void repeat_gaps(struct translator *tr)
{
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++)
        if (tr->members.items[i].gap && tr->mode == MODE_COUNT)
            tally_gap(&tr->kept, "%s", tr->members.items[i].gap);
    pthread_mutex_unlock(&tr->lock);
}

static void engine_harvest(struct engine *e, pid_t only, struct tally *tally)
{
    struct translator *tr = translator_of(e);
    struct stay_list list = { 0 };
    pthread_mutex_lock(&tr->counts_lock);
    if (tally && tr->image.bytes)
        tally_set_columns(tally, NULL, 0, options_events(&tr->options));
    translator_list_stays(tr, only, &list);
    /* A process can go native, and even end, before its server has noticed. */
    for (size_t i = 0; i < list.stays.count; i++)
        if (list.stays.items[i]->phase == STAY_OPEN)
            stay_explain_leaving(list.stays.items[i]);
    tally_take(tally, &tr->kept, only);
    repeat_gaps(tr);
    for (size_t i = 0; i < list.stays.count; i++) {
        struct stay *stay = list.stays.items[i];
        if ((stay->phase == STAY_OPEN || stay->has_predecessors) &&
            (!tally || tally->events == stay->config.events))
            harvest_stay(stay, tally, false);
    }
    if (!only)
        spares_harvest(tr, tally);
    if (tally)
        translator_fold_ended(tr, tally);
    pthread_mutex_unlock(&tr->counts_lock);
    stay_list_free(&list);
}

static void add_stay_status(struct stay *stay, struct engine_status *status)
{
    bool open = stay->phase == STAY_OPEN;
    uint32_t mode = open ? stay->header->mode : stay->first_mode;
    if (mode == MODE_COUNT)
        status->state = ENGINE_ON;
    else if (mode == MODE_STANDBY && status->state == ENGINE_OFF)
        status->state = ENGINE_STANDBY;
    if (open && !stay->header->closed && !stay->dead)
        status->memory_bytes += stay_measure_memory(stay);
    /* Until its server has said why it left, it has not. */
    if (open && mode == MODE_LEAVE && stay->header->leave_reason != LEAVE_NONE && !stay->explained)
        status->state = ENGINE_ON;
}

static void engine_status(struct engine *e, struct engine_status *status)
{
    struct translator *tr = translator_of(e);
    pthread_mutex_lock(&tr->lock);
    *status = (struct engine_status){ .processes = tr->members.count,
                                      .longest_pause_ns = tr->longest_pause_ns };
    bool coming = tr->execs_followed > 0;
    for (size_t i = 0; i < tr->members.count; i++) {
        struct process_stat process;
        status->threads += process_stat(tr->members.items[i].pid, &process) ? process.threads : 0;
        coming |= tr->members.items[i].pending;
    }
    for (size_t i = 0; i < tr->stays.count; i++)
        add_stay_status(tr->stays.items[i], status);
    if (coming && status->state == ENGINE_OFF && tr->mode != MODE_LEAVE)
        status->state = tr->mode == MODE_COUNT ? ENGINE_ON : ENGINE_STANDBY;
    if (!status->processes && tr->execs_followed)
        status->processes = 1; /* a child of the last one may be on its way */

    const char *reason = tr->reason;
    if (status->state == ENGINE_STANDBY)
        reason =
            standby_reason(tr) ?: "counting has not been started, or the program has stopped it";
    snprintf(status->reason, sizeof status->reason, "%s", reason);
    pthread_mutex_unlock(&tr->lock);
}

static int engine_stacks(struct engine *e,
                         void (*visit)(void *context, const struct engine_stack *stack),
                         void *context, struct error *err)
{
    struct translator *tr = translator_of(e);
    struct stay_list list = { 0 };
    pthread_mutex_lock(&tr->counts_lock);
    translator_list_stays(tr, 0, &list);
    for (size_t i = 0; i < list.stays.count; i++)
        if (list.stays.items[i]->phase == STAY_OPEN)
            harvest_stacks(list.stays.items[i], visit, context);
    pthread_mutex_unlock(&tr->counts_lock);
    size_t count = list.stays.count;
    stay_list_free(&list);
    return count ? 0
                 : error_set(err, EINVAL, "process %d is native; switch it on to see its stacks",
                             tr->root);
}

static void engine_count_blocks(struct engine *e, pid_t pid, struct engine_blocks *blocks)
{
    struct translator *tr = translator_of(e);
    struct stay_list list = { 0 };
    pthread_mutex_lock(&tr->counts_lock);
    translator_list_stays(tr, pid, &list);
    for (size_t i = 0; i < list.stays.count; i++) {
        struct stay *stay = list.stays.items[i];
        if (stay->phase != STAY_OPEN)
            continue;
        blocks->executed += harvest_block_count(stay);
        blocks->distinct += stay->header->contents.blocks;
    }
    pthread_mutex_unlock(&tr->counts_lock);
    stay_list_free(&list);
}

static bool engine_kill(struct engine *e, pid_t pid)
{
    struct translator *tr = translator_of(e);
    struct stay_list list = { 0 };
    translator_list_stays(tr, pid, &list);
    bool known = list.stays.count > 0;
    for (size_t i = 0; i < list.stays.count; i++) {
        struct stay *stay = list.stays.items[i];
        if (stay->phase == STAY_OPEN)
            stay->header->killed = true;
        stay_see_out(stay);
    }
    stay_list_free(&list);

    /* This does not change the status of a process that has begun to exit. */
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++)
        if (tr->members.items[i].pid == pid)
            known |= pidfd_send_signal(tr->members.items[i].pidfd, SIGKILL, NULL, 0) == 0;
    pthread_mutex_unlock(&tr->lock);
    return known;
}

static void let_go(struct translator *tr, pid_t pid)
{
    struct host host;
    struct error ignored;
    if (host_open(&host, pid, &tr->image, &ignored) == 0 && !host_rival(&host))
        host_claim(&host, false);
    host_close(&host);
}

static void engine_destroy(struct engine *e)
{
    struct translator *tr = translator_of(e);
    translator_switch_off(tr);
    tr->closing = true;
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count; i++)
        stay_ring(tr->stays.items[i]);
    while (tr->workers)
        pthread_cond_wait(&tr->progress, &tr->lock);
    pthread_mutex_unlock(&tr->lock);
    eventfd_write(tr->wake_fd, 1);
    pthread_join(tr->keeper, NULL);
    guard_dismiss(tr);

    for (size_t i = 0; i < tr->members.count; i++) {
        let_go(tr, tr->members.items[i].pid);
        close(tr->members.items[i].pidfd);
    }
    spares_free(tr);
    keep_options(tr, &(struct options){ 0 });
    for (size_t i = 0; i < tr->interpreters.count; i++)
        free(tr->interpreters.items[i]);
    vector_free(&tr->interpreters);
    vector_free(&tr->members);
    vector_free(&tr->stays);
    tally_free(&tr->kept);
    image_free(&tr->image);
    close(tr->epoll_fd);
    close(tr->wake_fd);
    free(tr);
}

static const struct engine_ops translator_ops = {
    .on = engine_on,
    .launch = engine_launch,
    .adopt = engine_adopt,
    .off = engine_off,
    .harvest = engine_harvest,
    .status = engine_status,
    .stacks = engine_stacks,
    .count_blocks = engine_count_blocks,
    .kill = engine_kill,
    .destroy = engine_destroy,
};

struct engine *translator_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l)
{
    struct translator *tr = xcalloc(1, sizeof *tr);
    *tr = (struct translator){
        .engine = { &translator_ops },
        .root = pid,
        .symbols = symbols,
        .listener = *l,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .switch_lock = PTHREAD_MUTEX_INITIALIZER,
        .counts_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
        .retired = PTHREAD_COND_INITIALIZER,
        .mode = MODE_LEAVE,
    };
    epoll_ctl(tr->epoll_fd, EPOLL_CTL_ADD, tr->wake_fd, &(struct epoll_event){ .events = EPOLLIN });
    pthread_create(&tr->keeper, NULL, keeper_main, tr);
    return &tr->engine;
}
