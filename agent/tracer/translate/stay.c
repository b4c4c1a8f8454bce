/* stay.c - one process's time in the code cache, and the thread that serves it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/tracer/translate/examine.h"
#include "agent/tracer/translate/ledger.h"
#include "agent/tracer/translate/scripts.h"
#include "agent/tracer/translate/spares.h"
#include "common/clock.h"
#include "common/fault.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

#define TICK_NS (100 * NS_PER_MS)
#define QUICK_TICK_NS NS_PER_MS
#define LEAVE_PATIENCE_NS NS_PER_SECOND
#define START_PATIENCE_NS (3 * NS_PER_SECOND)

#define LEAVE_TEXT(id, text) text,
static const char *const leave_texts[] = { LEAVE_REASONS(LEAVE_TEXT) };

struct stay *stay_new(struct translator *tr, pid_t pid)
{
    struct stay *stay = xcalloc(1, sizeof *stay);
    stay->translator = tr;
    stay->references = 1;
    stay->command = proc_command(pid);
    stay->offered_fd = stay->spare_socket = stay->arena_fd = stay->host.memory_fd = -1;
    stay->exit_status = -1;
    stay->lineage = ++tr->lineages;
    pthread_mutex_init(&stay->lock, NULL);
    pthread_mutex_init(&stay->leave_lock, NULL);
    return stay;
}

/* The arena goes well below the libraries, where it is likely to fit again at the next `on`. The
 * code goes just below a position-independent program, whose data it then reaches; that of one at a
 * fixed low address is in reach from anywhere. */
static struct arena_home choose_home(const struct stay *stay)
{
    const uint64_t gap = 16 << 20, library_space = UINT64_C(0x7e) << 40, room = UINT64_C(64) << 30;
    const struct mapping *lowest = stay->host.maps.list.items,
                         *end = lowest + stay->host.maps.list.count;
    const struct mapping *library = lowest;
    while (library < end && library->start < library_space)
        library++;
    struct arena_home home = { 0 };
    if (library < end && library->start < 2 * library_space)
        home.arena = (library->start - room) & -gap;
    uint64_t above = lowest && lowest->start > UINT32_MAX ? lowest->start : home.arena;
    if (above >= library_space) /* a program that the loader was asked to run */
        above = home.arena;
    if (above)
        home.code = (above - (stay->layout.areas - stay->layout.code) - gap) & -gap;
    return home;
}

/* Whether the process knows this agent by the same id. */
static bool shares_pids(pid_t pid)
{
    char ids[256] = "";
    proc_status_field(pid, "NSpid", ids, sizeof ids);
    return !strchr(ids, '\t');
}

int stay_prepare(struct translator *tr, pid_t pid, struct stay **out, struct error *err)
{
    struct stay *stay = *out = stay_new(tr, pid);
    stay->program = proc_program(pid);
    pthread_mutex_lock(&tr->lock);
    stay->config = translator_config(&tr->options);
    stay->config.ptracer = tr->started_here && shares_pids(pid) ? getpid() : 0;
    stay->options_serial = tr->options_serial;
    uint64_t wanted = tr->options.max_memory;
    pthread_mutex_unlock(&tr->lock);

    int rc = host_open(&stay->host, pid, &tr->image, err);
    if (rc == 0)
        rc = examine_memory(pid, wanted, &stay->config, err);
    if (rc < 0)
        return rc;
    arena_lay_out(&stay->config, &stay->layout);
    stay->config.home_hint = choose_home(stay);
    stay->unwinder = unwinder_new(tr->symbols, proc_live_thread(pid), &stay->host.maps);
    if (unwinder_has_runtime(stay->unwinder))
        scripts_prepare(stay);
    return 0;
}

struct stay *stay_fork(struct stay *parent, pid_t child)
{
    struct stay *stay = stay_new(parent->translator, child);
    stay->host = (struct host){ .pid = child,
                                .memory_fd = memory_open(child),
                                .runtime = parent->host.runtime,
                                .image = parent->host.image };
    stay->program = xstrdup(parent->program);
    stay->config = parent->config;
    stay->config.pins = pins_inherit(&parent->config.pins, ++parent->offspring);
    stay->layout = parent->layout;
    stay->options_serial = parent->options_serial;
    stay->first_mode = parent->header->mode;
    pthread_mutex_lock(&parent->lock);
    stay->unwinder = unwinder_fork(parent->unwinder, child);
    pthread_mutex_unlock(&parent->lock);
    return stay;
}

void stay_release(struct stay *stay)
{
    if (!stay || --stay->references > 0)
        return;
    arena_unmap(stay);
    host_close(&stay->host);
    unwinder_free(stay->unwinder);
    vector_free(&stay->objects);
    vector_free(&stay->ledger_baseline);
    table_free(&stay->lock_functions);
    vector_free(&stay->regions);
    free(stay->command);
    free(stay->program);
    free(stay->privileges);
    free(stay);
}

void stay_ring(struct stay *stay)
{
    if (stay->phase != STAY_OPEN)
        return;
    stay->header->doorbell++;
    shared_wake(&stay->header->doorbell);
}

void stay_note_death(struct stay *stay)
{
    stay->dead = true;
    stay_ring(stay);
}

void stay_call_attention(struct stay *stay)
{
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++)
        arena_area(stay, i)->shared->attention = ATTENTION;
}

void stay_set_mode(struct stay *stay, enum arena_mode mode)
{
    stay->first_mode = mode;
    if (stay->phase != STAY_OPEN)
        return;
    for (uint32_t old = stay->header->mode; old != MODE_LEAVE && old != mode;)
        if (atomic_compare_exchange_strong(&stay->header->mode, &old, mode))
            stay_call_attention(stay);
}

void stay_ask_to_leave(struct stay *stay, enum leave_reason reason)
{
    if (stay->phase == STAY_OPEN && stay->header->mode != MODE_LEAVE)
        stay->header->leave_reason = reason;
    stay_set_mode(stay, MODE_LEAVE);
    stay_ring(stay);
}

static bool is_stopped(pid_t pid)
{
    struct process_stat process;
    return process_stat(proc_live_thread(pid), &process) && process.state == 'T';
}

void translator_note_pause(struct translator *tr, int64_t since_ns)
{
    int64_t pause_ns = clock_ns(CLOCK_MONOTONIC) - since_ns;
    pthread_mutex_lock(&tr->lock);
    tr->longest_pause_ns = pause_ns > tr->longest_pause_ns ? pause_ns : tr->longest_pause_ns;
    pthread_mutex_unlock(&tr->lock);
}

/* Returns whether any thread is in a system call. */
static bool wake_parked(struct stay *stay)
{
    bool blocked = false;
    shared_wake(&stay->header->halt);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        struct thread_area *area = arena_area(stay, i)->shared;
        area->attention = ATTENTION;
        if (area->state == THREAD_ASKING)
            shared_wake(&area->request);
        blocked |= area->state == THREAD_IN_SYSCALL;
    }
    return blocked;
}

static void notice_exec(struct stay *stay)
{
    if (stay->exec_unseen && host_has_changed(&stay->host))
        stay->dead = true;
}

void stay_see_out(struct stay *stay)
{
    if (stay->phase != STAY_OPEN)
        return;
    struct arena_header *header = stay->header;
    pthread_mutex_lock(&stay->leave_lock);
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC), waited_ns = 0;
    for (; !header->closed && !stay->dead && waited_ns < LEAVE_PATIENCE_NS;
         waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns) {
        header->mode = MODE_LEAVE;
        notice_exec(stay);
        if (waited_ns > 2 * NS_PER_MS && is_stopped(stay->host.pid))
            break;
        if (wake_parked(stay) &&
            (stay->translator->without_ptrace || inject_kick(&stay->host) < 0) &&
            waited_ns > 10 * NS_PER_MS)
            break; /* they leave when their calls return */
        shared_wait(&header->closed, false, 200000 + waited_ns / 8);
    }
    if (header->closed && waited_ns > 0)
        translator_note_pause(stay->translator, start_ns);
    pthread_mutex_unlock(&stay->leave_lock);
}

static void set_phase(struct stay *stay, int phase)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->lock);
    stay->phase = phase;
    for (size_t i = 0; phase != STAY_OPEN && i < tr->stays.count; i++)
        if (tr->stays.items[i] == stay)
            tr->stays.items[i] = tr->stays.items[--tr->stays.count];
    pthread_cond_broadcast(&tr->progress);
    pthread_mutex_unlock(&tr->lock);
}

static int open_stay(struct stay *stay)
{
    int rc = arena_adopt(stay, &stay->failure);
    if (rc < 0)
        return rc;
    struct arena_header *header = stay->header;
    if (stay->host.memory_fd < 0) /* under Yama, a forked child has only now let the agent in */
        stay->host.memory_fd = memory_open(stay->host.pid);
    unwinder_offer_memory(stay->unwinder, stay->host.memory_fd);
    set_phase(stay, STAY_OPEN);
    stay_set_mode(stay, stay->first_mode);
    header->ready = true;
    shared_wake(&header->ready);
    spares_send(stay);
    fault_point("attach-adopted");

    for (int64_t waited_ns = 0; !header->started && !stay->dead; waited_ns += QUICK_TICK_NS) {
        int failure = (int)host_read_word(&stay->host, HOST_CONTROL(&stay->host, failure));
        if (failure || (waited_ns > START_PATIENCE_NS &&
                        (stay->translator->closing || !is_stopped(stay->host.pid))))
            return error_set(&stay->failure, failure ?: ETIMEDOUT,
                             "process %d could not map livegrind's shared memory: %s",
                             stay->host.pid, strerror(failure ?: ETIMEDOUT));
        if (stay->first_mode == MODE_LEAVE && host_has_changed(&stay->host))
            stay->dead = true; /* it was turned away, and has become another program since */
        shared_wait(&header->started, false, QUICK_TICK_NS);
    }
    if (stay->stopped_ns)
        translator_note_pause(stay->translator, stay->stopped_ns);
    host_claim(&stay->host, true);
    return 0;
}

uint64_t stay_measure_memory(const struct stay *stay)
{
    enum { BERTH_BYTES_USED = 6 * PAGE_BYTES };
    struct stat status = { 0 };
    fstat(stay->arena_fd, &status);
    return (uint64_t)status.st_blocks * 512 + stay->host.image->filled +
           (uint64_t)(stay->header->contents.areas % (RUNTIME_MAX_THREADS + 1)) * BERTH_BYTES_USED;
}

/* The runtime keeps to the cap by an estimate. This goes by what the kernel says. */
static void watch_memory(struct stay *stay)
{
    uint64_t before = stay->memory_bytes;
    stay->memory_bytes = stay_measure_memory(stay);
    if (stay->memory_bytes > stay->config.memory_cap)
        stay_ask_to_leave(stay, LEAVE_MEMORY_CAP);
    else if ((++stay->ticks % 5 == 0 || stay->memory_bytes > 2 * before) && before &&
             examine_headroom(stay->host.pid) < stay->memory_bytes / 2 + (4 << 20))
        stay_ask_to_leave(stay, LEAVE_NO_MEMORY);
}

static void watch_blocks(struct stay *stay, uint64_t period)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->counts_lock);
    uint64_t blocks = harvest_block_count(stay);
    pthread_mutex_unlock(&tr->counts_lock);
    if (blocks - stay->blocks_dumped < period)
        return;
    stay->blocks_dumped = blocks;
    char trigger[64];
    snprintf(trigger, sizeof trigger, "--dump-every-bb=%" PRIu64, period);
    translator_ask(tr, REQUEST_DUMP, stay->host.pid, 0, trigger);
}

void stay_explain_leaving(struct stay *stay)
{
    struct translator *tr = stay->translator;
    uint32_t reason = stay->header->leave_reason;
    uint64_t app_pc = stay->header->leave_app_pc;
    if (reason == LEAVE_NONE || reason >= LEAVE_REASON_COUNT || stay->explained)
        return;
    char where[32] = "";
    if (app_pc)
        snprintf(where, sizeof where, " at %#" PRIx64, app_pc);
    pthread_mutex_lock(&tr->lock);
    snprintf(tr->reason, sizeof tr->reason, "process %d went native%s: %s", stay->host.pid, where,
             leave_texts[reason]);
    char *remark = xstrdup(tr->reason);
    pthread_mutex_unlock(&tr->lock);
    translator_keep_gap(tr, stay->host.pid, remark);
    free(remark);
    stay->explained = true;
}

static void report_leaving(struct stay *stay)
{
    struct translator *tr = stay->translator;
    if (stay->header->leave_reason == LEAVE_NONE || stay->reported)
        return;
    pthread_mutex_lock(&tr->counts_lock);
    stay_explain_leaving(stay);
    pthread_mutex_unlock(&tr->counts_lock);
    stay->reported = true;
    tr->listener.changed(tr->listener.context);
}

/* A child that was forked as its parent left waits to be adopted, for a second if nobody comes. */
static void serve_last_forks(struct stay *stay)
{
    if (!stay->header->closed)
        return;
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        struct thread_area *area = arena_area(stay, i)->shared;
        if (area->request != ASK_FORK)
            area->request = ASK_NOTHING;
    }
    serve_requests(stay);
}

static void serve(struct stay *stay)
{
    struct translator *tr = stay->translator;
    struct arena_header *header = stay->header;
    pthread_mutex_lock(&tr->lock);
    uint64_t block_period = tr->options.dump_every_blocks;
    pthread_mutex_unlock(&tr->lock);

    for (int64_t next_tick_ns = 0;;) {
        uint32_t doorbell = header->doorbell;
        serve_requests(stay);
        if (header->mode == MODE_LEAVE) {
            stay_see_out(stay);
            report_leaving(stay);
        }
        notice_exec(stay);
        if (header->closed || stay->dead || tr->closing) {
            serve_last_forks(stay);
            return;
        }
        if (block_period)
            watch_blocks(stay, block_period);
        if (clock_ns(CLOCK_MONOTONIC) >= next_tick_ns) {
            next_tick_ns = clock_ns(CLOCK_MONOTONIC) + TICK_NS;
            arena_update_areas(stay);
            watch_memory(stay);
            if (stay->config.events & EVENTS_LOCKS &&
                pthread_mutex_trylock(&tr->counts_lock) == 0) {
                ledger_review_waits(stay);
                pthread_mutex_unlock(&tr->counts_lock);
            }
        }
        shared_wait(&header->doorbell, doorbell,
                    block_period || header->mode == MODE_LEAVE
                        ? QUICK_TICK_NS * (block_period ? 1 : 10)
                        : TICK_NS);
    }
}

/* One that outlasted a change of events would shut out the counts that are wanted now. */
struct tally *stay_keeping(const struct stay *stay)
{
    struct translator *tr = stay->translator;
    return stay->config.events == options_events(&tr->options) ? &tr->kept : NULL;
}

static void *server_main(void *argument)
{
    struct stay *stay = argument;
    struct translator *tr = stay->translator;
    prctl(PR_SET_TIMERSLACK, 1000);
    int rc = open_stay(stay);
    if (rc == 0) {
        pthread_mutex_lock(&tr->lock);
        stay->running = true;
        pthread_cond_broadcast(&tr->progress);
        pthread_mutex_unlock(&tr->lock);
        serve(stay);
        report_leaving(stay);
    } else if (rc != -ESRCH && stay->first_mode != MODE_LEAVE && !stay->stopped_ns) {
        translator_gap(tr, stay->host.pid, "%s; it was not counted", stay->failure.message);
    }
    arena_disown(stay);

    pthread_mutex_lock(&tr->counts_lock);
    if (rc == 0)
        spares_retire(stay);
    else if (stay->has_predecessors)
        harvest_stay(stay, stay_keeping(stay), true);
    set_phase(stay, rc == 0 ? STAY_ENDED : STAY_FAILED);
    translator_fold_ended(tr, &tr->kept);
    pthread_mutex_unlock(&tr->counts_lock);
    stay_release(stay);
    translator_worker_ends(tr);
    return NULL;
}

void stay_start(struct stay *stay)
{
    struct translator *tr = stay->translator;
    stay->references++;
    pthread_mutex_lock(&tr->lock);
    if (tr->mode == MODE_LEAVE)
        stay->first_mode = MODE_LEAVE;
    vector_push(&tr->stays, stay);
    pthread_mutex_unlock(&tr->lock);
    if (translator_spawn(tr, server_main, stay))
        return;
    error_format(&stay->failure, EAGAIN,
                 "livegrind's agent cannot start another thread; raise its limits");
    set_phase(stay, STAY_FAILED);
    stay->references--;
}

int stay_await_start(struct stay *stay, struct error *err)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->lock);
    while (!stay->running && stay->phase != STAY_FAILED) {
        int64_t until_ns = clock_ns(CLOCK_REALTIME) + 10 * NS_PER_MS;
        if (pthread_cond_timedwait(
                &tr->progress, &tr->lock,
                &(struct timespec){ until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND }) &&
            is_stopped(stay->host.pid))
            break;
    }
    pthread_mutex_unlock(&tr->lock);
    if (stay->phase != STAY_FAILED)
        return 0;
    *err = stay->failure;
    return -err->code;
}
