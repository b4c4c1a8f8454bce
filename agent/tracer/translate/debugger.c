/* debugger.c - debugger.h, on the runtime's safe points. A thread counts as halted there, and also
 * while it is in a system call, since it halts as soon as that returns. */
#include "agent/tracer/debugger.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/tracer/translate/translator.h"
#include "common/clock.h"

enum { POLL_US = 100, USER_CODE_SEGMENT = 0x33, USER_DATA_SEGMENT = 0x2b, WRITABLE_FLAGS = 0xcd5 };

struct debugger {
    struct translator *translator;
    struct stay *stay;
    bool was_off;
};

static struct thread_area *area_numbered(struct debugger *d, uint32_t number)
{
    return arena_area(d->stay, number)->shared;
}

static bool is_live(const struct thread_area *area)
{
    return area->state != THREAD_FREE && area->state != THREAD_GONE && !area->vfork_child;
}

static struct thread_area *area_of(struct debugger *d, pid_t tid)
{
    for (uint32_t i = 0, count = arena_update_areas(d->stay); i < count; i++)
        if (is_live(area_numbered(d, i)) && arena_host_id(d->stay, area_numbered(d, i)->tid) == tid)
            return area_numbered(d, i);
    return NULL;
}

static bool has_ended(const struct debugger *d)
{
    const struct stay *stay = d->stay;
    return stay->dead || stay->phase != STAY_OPEN || stay->header->mode == MODE_LEAVE ||
           stay->exit_status >= 0;
}

/* A thread that waits for the session, on whose thread this runs, is let alone. */
static bool all_stand_still(struct debugger *d)
{
    for (uint32_t i = 0, count = arena_update_areas(d->stay); i < count; i++) {
        const struct thread_area *area = area_numbered(d, i);
        if (is_live(area) && area->state != THREAD_HALTED && area->state != THREAD_IN_SYSCALL &&
            !(area->state == THREAD_ASKING && area->request >= ASK_EXIT))
            return false;
    }
    return true;
}

void debugger_halt(struct debugger *d)
{
    d->stay->header->step_tid = 0;
    d->stay->header->halt++;
    stay_call_attention(d->stay);
}

/* A stop is one that a thread has reported, or else one that was asked for. */
static bool find_stop(struct debugger *d, struct debugger_stop *stop)
{
    static const enum debugger_cause causes[] = {
        [DEBUG_BREAKPOINT] = DEBUGGER_BREAKPOINT,
        [DEBUG_STEPPED] = DEBUGGER_STEPPED,
        [DEBUG_FAULT] = DEBUGGER_FAULT,
    };
    const struct arena_header *header = d->stay->header;
    if (!header->halt || header->step_tid || !all_stand_still(d))
        return false;
    *stop = (struct debugger_stop){ .cause = DEBUGGER_HALTED };
    for (uint32_t i = 0, count = arena_update_areas(d->stay); i < count; i++) {
        struct thread_area *area = area_numbered(d, i);
        /* Another thread at a breakpoint comes to it again when it is resumed. */
        uint32_t event = atomic_exchange(&area->debug_event, DEBUG_NONE);
        bool reported = event != DEBUG_NONE && event < COUNT_OF(causes);
        if (is_live(area) && (!stop->tid || (reported && stop->cause != DEBUGGER_FAULT)))
            *stop = (struct debugger_stop){ reported ? causes[event] : DEBUGGER_HALTED,
                                            arena_host_id(d->stay, area->tid),
                                            (int)(area->debug_signal % 65), 0 };
    }
    return true;
}

bool debugger_wait(struct debugger *d, int timeout_ms, struct debugger_stop *stop)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ms * NS_PER_MS;
    for (;; usleep(POLL_US)) {
        if (has_ended(d)) {
            *stop = (struct debugger_stop){ DEBUGGER_EXITED, d->stay->host.pid, 0,
                                            d->stay->exit_status };
            return true;
        }
        if (find_stop(d, stop))
            return true;
        if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            return false;
    }
}

void debugger_resume(struct debugger *d, pid_t step_tid)
{
    struct arena_header *header = d->stay->header;
    const struct thread_area *stepped = step_tid ? area_of(d, step_tid) : NULL;
    if (stepped) {
        header->step_tid = stepped->tid;
        header->halt++;
    } else if (!step_tid) {
        header->halt = 0;
    }
    shared_wake(&header->halt);
}

int debugger_open(struct engine *translator, pid_t pid, struct debugger **out, struct error *err)
{
    struct translator *tr = (struct translator *)translator;
    struct stay_list list = { 0 };
    bool was_off = tr->mode == MODE_LEAVE;
    int rc = was_off ? translator_switch_on(tr, MODE_STANDBY, err) : 0;
    if (rc < 0)
        return rc;
    translator_list_stays(tr, pid, &list);
    struct debugger *d = NULL;
    for (size_t i = 0; i < list.stays.count && !d; i++) {
        struct stay *stay = list.stays.items[i];
        if (stay->phase != STAY_OPEN || stay->header->mode == MODE_LEAVE || stay->dead ||
            stay->header->debugging)
            continue;
        stay->references++;
        d = *out = xcalloc(1, sizeof *d);
        *d = (struct debugger){ tr, stay, was_off };
    }
    stay_list_free(&list);
    if (!d) {
        if (was_off)
            translator_switch_off(tr);
        return error_set(err, EBUSY,
                         "process %d is stopped, has gone native or has a debugger already", pid);
    }

    struct debugger_stop stop;
    tr->debuggers++;
    d->stay->header->debugging = true;
    debugger_halt(d);
    debugger_wait(d, 2000, &stop);
    return 0;
}

void debugger_close(struct debugger *d)
{
    if (!d)
        return;
    struct translator *tr = d->translator;
    struct arena_header *header = d->stay->header;
    for (size_t i = 0; i < ARENA_MAX_BREAKPOINTS; i++)
        header->breakpoints[i].armed = false;
    header->debugging = false;
    header->step_tid = 0;
    debugger_resume(d, 0);
    stay_release(d->stay);
    if (--tr->debuggers == 0 && tr->mode == MODE_STANDBY &&
        (d->was_off || tr->first_mode == MODE_COUNT))
        tr->engine.ops->off(&tr->engine, &(struct error){ 0 });
    free(d);
}

size_t debugger_threads(struct debugger *d, pid_t *tids, size_t capacity)
{
    size_t found = 0;
    for (uint32_t i = 0, count = arena_update_areas(d->stay); i < count && found < capacity; i++)
        if (is_live(area_numbered(d, i)) &&
            (tids[found] = arena_host_id(d->stay, area_numbered(d, i)->tid)))
            found++;
    return found;
}

int debugger_get_registers(struct debugger *d, pid_t tid, struct user_regs_struct *general,
                           struct user_fpregs_struct *fp)
{
    const struct thread_area *area = area_of(d, tid);
    if (!area)
        return -ESRCH;
    struct registers registers = area->registers;
    /* A thread in a system call has not copied them out, but they do not change meanwhile. */
    if (area->state == THREAD_IN_SYSCALL)
        memory_read(d->stay->host.memory_fd, (uint64_t)area->live, &registers, sizeof registers);
    *general = (struct user_regs_struct){
        .cs = USER_CODE_SEGMENT, .ss = USER_DATA_SEGMENT, .fs_base = area->fs_base, .orig_rax = -1
    };
    registers_to_kernel(general, &registers);
    memcpy(fp, area->fxsave, sizeof *fp);
    return 0;
}

int debugger_set_registers(struct debugger *d, pid_t tid, const struct user_regs_struct *general,
                           const struct user_fpregs_struct *fp)
{
    struct thread_area *area = area_of(d, tid);
    if (!area || area->state != THREAD_HALTED)
        return area ? -EBUSY : -ESRCH;
    uint64_t flags = area->registers.flags;
    registers_from_kernel(&area->registers, general);
    area->registers.flags = (flags & ~WRITABLE_FLAGS) | (general->eflags & WRITABLE_FLAGS);

    /* A reserved bit in MXCSR would make the runtime's fxrstor fault. */
    struct user_fpregs_struct checked = *fp;
    checked.mxcsr &= 0xffff;
    memcpy(area->fxsave, &checked, sizeof checked);
    return 0;
}

int debugger_set_breakpoint(struct debugger *d, uint64_t app_pc, bool present)
{
    struct arena_header *header = d->stay->header;
    uint32_t count = header->breakpoint_count % (ARENA_MAX_BREAKPOINTS + 1), at = 0;
    while (at < count && header->breakpoints[at].app_pc != app_pc)
        at++;
    if (at == count && !present)
        return 0;
    if (at == ARENA_MAX_BREAKPOINTS)
        return -ENOSPC;
    header->breakpoints[at].app_pc = app_pc;
    header->breakpoints[at].armed = present;
    if (at == count)
        header->breakpoint_count = count + 1;
    stay_call_attention(d->stay);
    return 0;
}
