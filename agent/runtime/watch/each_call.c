#include "agent/runtime/watch/each_call.h"

#include <sys/prctl.h>

#include "agent/runtime/count/calls.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/watch/call_keys.h"
#include "agent/runtime/watch/call_sums.h"

static void set_running(struct measure_state *state, struct call_record *call)
{
    state->running = call;
    state->log_end = call ? state->log_end ?: state->log : 0;
}

static uint32_t draw_lot(struct measure_state *state)
{
    state->random = (state->random ?: clock_ticks()) * 6364136223846793005 + 1442695040888963407;
    return state->random >> 32;
}

static void begin(struct thread_area *area, const struct function *function)
{
    struct measure_state *state = &area->measure;
    const struct call_stack *stack = stack_running(area);
    uint32_t number = call_function_number(area, function->place);
    struct call_record *call = number < MEASURED_MAX_FUNCTIONS ? call_pool_take(area) : NULL;
    if (!call)
        return;
    call->start = call->runnable = call->faults = call->span_total = call->ir = 0;
    call->flags = process.config.measure.timeline ? KEPT_TIMELINE : 0;
    call->lot = draw_lot(state);
    call->place = function->place;
    call->function = number;
    call->frame = stack->top - stack->bottom;
    call->log_start = state->running ? state->log_end - state->log : 0;
    call->next = state->running;
    call_keys_begin(area, call);
    state->left = call->next ? state->left : 0;
    set_running(state, call);
}

void each_call_enter(struct thread_area *area, const struct function *function)
{
    if (function->variant != VARIANT_COUNT)
        return;
    if (function->actions & ACTION_MEASURE)
        begin(area, function);
    if (function->actions & ACTION_KEY)
        call_keys_take(area, function->place, area->live->app_pc, false);
}

void each_call_at_probe(struct thread_area *area)
{
    const struct function *function = calls_function(area);
    uint64_t app_pc = area->live->app_pc - PROBE_BYTES;
    if (function->variant == VARIANT_COUNT)
        call_keys_take(area, function_place(function, app_pc), app_pc, true);
}

/* Returns whether it is worth making whole. */
static bool count_end(struct thread_area *area, struct call_record *call, uint64_t now, uint64_t ir)
{
    call->ticks = now > call->start ? now - call->start : 0;
    call_add_to_sums(area, call, ir);
    return call_is_wanted(call);
}

/* One that never ran was of code that has been replaced, and is about to be made again. */
static void end(struct thread_area *area, struct call_record *call)
{
    bool wanted = call->start &&
                  count_end(area, call, call_clock_left(area), call->ir + frame_top(area)->cost[0]);
    if (wanted) {
        call_clock_check(area);
        call_fold_log(area, call);
        call_add_open_frames(area, call);
    }
    set_running(&area->measure, call->next);
    (wanted ? call_keep : call_pool_give)(area, call);
}

/* As translated code does: see x86/call_log.c. */
static void log_top(struct thread_area *area)
{
    struct measure_state *state = &area->measure;
    const struct frame *top = frame_top(area);
    if (state->log_end >= state->log_full)
        call_fold_all(area);
    struct log_entry *entry = (struct log_entry *)state->log_end;
    *entry = (struct log_entry){ top->node, (uint64_t)top, top->cost[0] };
    if (process.config.measure.timeline)
        entry->times[0] = (struct log_times){ *frame_opened(area, stack_running(area)->top),
                                              call_clock_left(area) };
    state->log_end += log_entry_bytes(&process.config.measure);
}

static void pushed(struct thread_area *area)
{
    if (process.config.measure.timeline)
        *frame_opened(area, stack_running(area)->top) = call_clock_left(area);
}

static void popping(struct thread_area *area)
{
    const struct call_stack *stack = stack_running(area);
    if (stack->top - stack->bottom == area->measure.running->frame)
        end(area, area->measure.running);
    if (area->measure.running)
        log_top(area);
}

static void put_down(struct thread_area *area)
{
    uint64_t now = call_clock_left(area);
    call_clock_check(area);
    call_fold_all(area);
    for (struct call_record *call = area->measure.running; call; call = call->next) {
        call_add_open_frames(area, call);
        call->top_path = call_top_path(area, call);
        call->suspended = now;
    }
    stack_running(area)->measured = area->measure.running;
    set_running(&area->measure, NULL);
}

static bool has_frame_at(const struct thread_area *area, const struct call_record *call,
                         uint32_t frame)
{
    return frame <= stack_running(area)->top &&
           context_of(area, frame_at(area, frame)->node)->place == call->place;
}

/* A copy of a call stack may lack some frames. */
static bool find_frame(const struct thread_area *area, struct call_record *call)
{
    const struct call_stack *stack = stack_running(area);
    if (has_frame_at(area, call, stack->bottom + call->frame))
        return true;
    for (call->frame = 0; stack->bottom + call->frame < stack->top;)
        if (has_frame_at(area, call, stack->bottom + (call->frame += process.layout.frame_size)))
            return true;
    return false;
}

static void take_up(struct thread_area *area)
{
    struct call_record *first = atomic_exchange(&stack_running(area)->measured, NULL);
    uint64_t now = call_clock_left(area);
    for (struct call_record **link = &first, *call; (call = *link);) {
        if (now > call->suspended) {
            call_add_wait(area, call,
                          (struct wait_row){ call->top_path, .kind = WAIT_SWITCHED,
                                             .syscall = SYSCALL_UNKNOWN, .start = call->suspended,
                                             .ticks = now - call->suspended });
            call->resumed = now;
        }
        if (find_frame(area, call)) {
            call_take_open_frames(area, call);
            link = &call->next;
        } else {
            *link = call->next;
            (count_end(area, call, now, call->ir) ? call_keep : call_pool_give)(area, call);
        }
    }
    set_running(&area->measure, first);
}

/* Its calls will never be seen to end. */
static void freeing(struct thread_area *area, struct call_stack *stack)
{
    struct call_record *call = atomic_exchange(&stack->measured, NULL);
    if (call && stack->state == STACK_SUSPENDED && !process_is_leaving())
        call_note_loss(LOSS_FIBER);
    if (!call && offset_in_area(area, stack) == area->stack) {
        call = area->measure.running;
        set_running(&area->measure, NULL);
    }
    for (struct call_record *next; call; call = next) {
        next = call->next;
        call_pool_give(area, call);
    }
}

/* The area may have been another thread's. */
void each_call_open(struct thread_area *area)
{
    static const struct stack_hooks hooks = { pushed, popping, put_down, take_up, freeing };
    if (!process.config.measure.on)
        return;
    stack_hooks = &hooks;
    struct measure_state *state = &area->measure;
    state->usage = (struct usage){ 0 };
    state->log = ((uint64_t)in_area(area, process.layout.call_log) + LOG_FULL_BYTES - 1) &
                 -(uint64_t)LOG_FULL_BYTES;
    state->log_full = state->log + LOG_FULL_BYTES;
    state->log_chain_limit = state->log + LOG_CHAIN_BYTES;
    set_running(state, NULL);
    call_scratch(area)->next_key.options = 0;
    int clock = PR_TSC_ENABLE;
    if (!control.extras_denied && kernel(prctl, PR_GET_TSC, &clock) == 0 && clock != PR_TSC_ENABLE)
        process_leave(LEAVE_CLOCK, 0);
}
