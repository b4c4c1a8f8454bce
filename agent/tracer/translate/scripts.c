#include "agent/tracer/translate/scripts.h"

#include <string.h>

#include "agent/symbols/runtimes.h"
#include "agent/tracer/python_hooks.h"
#include "common/linux/proc.h"

_Static_assert((int)PYTHON_MAX_HOOKS == SCRIPT_MAX_HOOKS, "SCRIPT_MAX_HOOKS");

/* Valgrind has no such frames, and without paths nothing could be charged to them. */
static bool is_wanted(const struct stay *stay)
{
    return stay->config.call_paths && !stay->config.drop_in;
}

/* NULL if there are none. Needs the translator's lock. */
static const struct python_hooks *hooks_of(const struct translator *tr, const struct object *object)
{
    for (size_t i = 0; i < tr->interpreters.count; i++)
        if (tr->interpreters.items[i]->object == object)
            return tr->interpreters.items[i];
    return NULL;
}

void scripts_prepare(struct stay *stay)
{
    struct translator *tr = stay->translator;
    pid_t tid = proc_live_thread(stay->host.pid);
    const struct object *object = is_wanted(stay) ? symbols_python_object(tr->symbols, tid) : NULL;
    pthread_mutex_lock(&tr->lock);
    bool known = !object || hooks_of(tr, object);
    pthread_mutex_unlock(&tr->lock);
    if (known)
        return;
    struct python_hooks *hooks = xcalloc(1, sizeof *hooks);
    if (!symbols_python_hooks(tr->symbols, tid, hooks))
        *hooks = (struct python_hooks){ .object = object };
    pthread_mutex_lock(&tr->lock);
    vector_push(&tr->interpreters, hooks);
    pthread_mutex_unlock(&tr->lock);
}

void scripts_publish(struct stay *stay, const struct object *object, uint32_t number)
{
    struct script_hooks *to = &stay->header->scripts;
    if (!object->has_runtime || !is_wanted(stay) || to->entry)
        return;
    scripts_prepare(stay);
    pthread_mutex_lock(&stay->translator->lock);
    const struct python_hooks *hooks = hooks_of(stay->translator, object);
    pthread_mutex_unlock(&stay->translator->lock);
    if (!hooks || !hooks->count)
        return;
    uint64_t to_place = ((uint64_t)number << PLACE_OBJECT_SHIFT) - hooks->bias;
    const struct cpython_frames *at = &hooks->frames;
    *to = (struct script_hooks){ .cframe = at->cframe,
                                 .current_frame = at->current_frame,
                                 .previous = at->previous,
                                 .code = at->code,
                                 .owner = at->owner,
                                 .stamp = at->stamp,
                                 .marks = { at->marks[0], at->marks[1] },
                                 .count = hooks->count };
    for (uint32_t i = 0; i < hooks->count; i++)
        to->places[i] = hooks->addresses[i] + to_place;
    to->entry = hooks->entry + to_place;
}

struct function_reply scripts_describe(struct stay *stay, uint64_t code)
{
    struct place place;
    if (!symbols_python_code(stay->translator->symbols, proc_live_thread(stay->host.pid), code,
                             &place))
        return (struct function_reply){ 0 };
    return serve_language_function(stay, place);
}

/* Both lists are innermost first. A script frame's anchor lies in the machine frame that runs it.
 */
void scripts_unwind(struct stay *stay, struct thread_area *area, uint32_t count)
{
    struct symbols *symbols = stay->translator->symbols;
    area->unwound_script_count = area->unwound_state = 0;
    pid_t tid = is_wanted(stay) && unwinder_has_runtime(stay->unwinder)
                    ? arena_host_id(stay, area->tid)
                    : 0;
    uint32_t forked_by = tid == stay->host.pid ? stay->forked_by : 0;
    uint64_t state = tid ? symbols_python_thread(symbols, tid, forked_by) : 0;
    if (!state)
        return;
    area->unwound_state = state;
    struct heap_frame *frames = xcalloc(MAX_HEAP_FRAMES, sizeof *frames);
    size_t found = symbols_python_frames(symbols, tid, state, frames), kept = 0;
    for (uint32_t runner = 0; kept < found && kept < AREA_MAX_UNWOUND; kept++) {
        while (runner < count && area->unwound[runner].sp <= frames[kept].anchor)
            runner++;
        if (runner == count)
            break;
        struct function_reply function = serve_language_function(
            stay, symbols_function_place(symbols, frames[kept].function, 0));
        area->unwound_scripts[kept] = (struct unwound_script){ function.place, frames[kept].address,
                                                               runner, function.actions };
    }
    area->unwound_script_count = kept;
    free(frames);
}
