/* serve.c - answering what a process's threads ask. Each waits in a safe state meanwhile. */
#include <string.h>
#include <sys/mman.h>

#include "agent/symbols/runtimes.h"
#include "agent/tracer/pinning.h"
#include "agent/tracer/translate/doubts.h"
#include "agent/tracer/translate/ledger.h"
#include "agent/tracer/translate/measure.h"
#include "agent/tracer/translate/scripts.h"
#include "agent/tracer/translate/spares.h"
#include "common/linux/proc.h"
#include "schema/options/rules.h"

_Static_assert((int)CODE_FRAGMENT == EXTENT_FRAGMENT && (int)CODE_PLT == EXTENT_PLT &&
                   (int)CODE_RESOLVER == EXTENT_RESOLVER,
               "extent kinds");
_Static_assert((int)ACTION_TOGGLE == FUNCTION_TOGGLE_COLLECT &&
                   (int)ACTION_DUMP_BEFORE == FUNCTION_DUMP_BEFORE &&
                   (int)ACTION_DUMP_AFTER == FUNCTION_DUMP_AFTER &&
                   (int)ACTION_ZERO_BEFORE == FUNCTION_ZERO_BEFORE &&
                   (int)ACTION_MEASURE == FUNCTION_EACH_CALL && (int)ACTION_KEY == FUNCTION_KEY,
               "actions");

#define KERNEL_SPACE (UINT64_C(1) << 56)

/* Go's ways from a goroutine to its scheduler, and back. Returns whether it has any. */
static bool mark_detaching(struct symbols *symbols, const struct object *object, uint8_t *actions)
{
    bool any = false;
    static const char *const names[] = { "runtime.mcall", "runtime.morestack",
                                         "runtime.morestack.abi0", "gogo" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct symbol found;
        const struct extent *extent = symbols_find(symbols, object, names[i], &found)
                                          ? object_find_extent(object, found.address)
                                          : NULL;
        if (extent)
            actions[extent - object->extents] |=
                strcmp(names[i], "gogo") == 0 ? ACTION_GOGO : ACTION_DETACH;
        any |= extent != NULL;
    }
    return any;
}

static void publish_extents(struct stay *stay, struct known_object *known)
{
    struct translator *tr = stay->translator;
    const struct object *object = known->object;
    if (object->extent_count > stay->layout.max_extents - stay->extents_used) {
        stay_ask_to_leave(stay, LEAVE_MEMORY_CAP);
        return;
    }
    uint8_t *actions = xcalloc(object->extent_count, 1);
    pthread_mutex_lock(&tr->lock);
    if (tr->options.rules.count)
        symbols_match(tr->symbols, object, &tr->options, actions);
    uint8_t *roles = allocators_find(tr, object);
    measure_publish_keys(stay, object, stay->objects.count);
    pthread_mutex_unlock(&tr->lock);
    for (size_t i = 0; i < object->extent_count; i++)
        actions[i] &= ~FUNCTION_SKIP;
    known->is_go = object->has_runtime && mark_detaching(tr->symbols, object, actions);

    struct arena_extent *extents = (void *)((char *)stay->header + stay->layout.extents);
    known->first_extent = stay->extents_used;
    known->extent_count = object->extent_count;
    for (size_t i = 0; i < object->extent_count; i++) {
        const struct extent *e = &object->extents[i];
        uint64_t owner =
            e->kind == EXTENT_FRAGMENT ? object_function_start(object, e->start) : e->start;
        extents[stay->extents_used++] =
            (struct arena_extent){ e->start, e->kind, actions[i] | roles[i] << ROLE_SHIFT, e->size,
                                   (int32_t)(owner - e->start) };
    }
    free(roles);
    free(actions);
}

/* Only the server adds objects, so it may read the list without the lock. */
static uint32_t number_object(struct stay *stay, const struct object *object)
{
    for (size_t i = 0; i < stay->objects.count; i++)
        if (stay->objects.items[i].object == object)
            return i;
    struct known_object known = { .object = object };
    publish_extents(stay, &known);
    scripts_publish(stay, object, stay->objects.count);
    pthread_mutex_lock(&stay->lock);
    vector_push(&stay->objects, known);
    pthread_mutex_unlock(&stay->lock);
    return stay->objects.count - 1;
}

bool stay_place(struct stay *stay, arena_place packed, struct place *place)
{
    size_t number = packed >> PLACE_OBJECT_SHIFT;
    pthread_mutex_lock(&stay->lock);
    bool known = number < stay->objects.count;
    if (known)
        *place = (struct place){ stay->objects.items[number].object->number,
                                 packed & PLACE_ADDRESS_MASK };
    pthread_mutex_unlock(&stay->lock);
    return known;
}

bool stay_is_in_go(struct stay *stay, arena_place place)
{
    size_t number = place >> PLACE_OBJECT_SHIFT;
    pthread_mutex_lock(&stay->lock);
    bool is_go = number < stay->objects.count && stay->objects.items[number].is_go;
    pthread_mutex_unlock(&stay->lock);
    return is_go;
}

static struct region_reply describe_region(struct stay *stay, uint64_t address)
{
    pid_t tid = proc_live_thread(stay->host.pid);
    struct maps maps = { 0 };
    struct error ignored;
    /* Where nothing can be said, the process must not be told that its code is not there. */
    if (maps_read_at(tid, &address, 1, &maps, &ignored) < 0 || !maps.list.count ||
        stay->objects.count == ARENA_MAX_OBJECTS) {
        maps_free(&maps);
        return (struct region_reply){ .executable = true };
    }

    const struct mapping *m = maps_find(&maps, address);
    struct region_reply reply = { .mapped = m != NULL,
                                  .executable = m && m->protection & PROT_EXEC };
    reply.readable = reply.executable && m->protection & PROT_READ && m->start < KERNEL_SPACE;
    if (reply.readable) {
        const struct object *object = symbols_open(stay->translator->symbols, tid, m, &reply.bias);
        reply.object = number_object(stay, object);
        reply.start = m->start, reply.end = m->end;
        reply.first_extent = stay->objects.items[reply.object].first_extent;
        reply.extent_count = stay->objects.items[reply.object].extent_count;
        reply.generated = object->generated;
        reply.named =
            object->generated && symbols_knows_bounds(stay->translator->symbols, tid, object);
        reply.checked = m->shared || m->protection & PROT_WRITE;
        doubts_note_region(stay, m);
        pthread_mutex_lock(&stay->lock);
        stay->objects.items[reply.object].bias = reply.bias;
        unwinder_add(stay->unwinder, tid, m);
        pthread_mutex_unlock(&stay->lock);
    }
    maps_free(&maps);
    return reply;
}

/* What the rules ask of a function of a language runtime's, whose arguments are not known. */
static uint16_t generated_actions(struct translator *tr, struct place place)
{
    uint16_t actions = 0;
    pthread_mutex_lock(&tr->lock);
    struct profile *named = tr->options.rules.count ? profile_new() : NULL;
    if (named)
        runtimes_add_function(tr->symbols, named, 0, place.address);
    for (size_t i = 0; i < tr->options.rules.count; i++)
        if (rule_matches_profile(&tr->options.rules.items[i], named))
            actions |= tr->options.rules.items[i].action;
    pthread_mutex_unlock(&tr->lock);
    profile_free(named);
    return actions & ~(FUNCTION_SKIP | FUNCTION_KEY | ACTIONS_ROLE);
}

struct function_reply serve_language_function(struct stay *stay, struct place place)
{
    struct translator *tr = stay->translator;
    if (stay->objects.count == ARENA_MAX_OBJECTS)
        return (struct function_reply){ 0 };
    uint64_t object = number_object(stay, symbols_object(tr->symbols, place.object));
    return (struct function_reply){ .place = object << PLACE_OBJECT_SHIFT | place.address,
                                    .actions = generated_actions(tr, place) };
}

static struct function_reply describe_function(struct stay *stay, uint64_t address, uint64_t number,
                                               const struct registers *registers)
{
    if (number >= stay->objects.count || stay->objects.count == ARENA_MAX_OBJECTS)
        return (struct function_reply){ 0 };
    const struct object *generated = stay->objects.items[number].object;
    struct entry_hint hint = { registers->general[RDI], registers->general[RBP] };
    struct generated_function found;
    if (!symbols_generated_at(stay->translator->symbols, proc_live_thread(stay->host.pid),
                              generated, address, hint, &found))
        return (struct function_reply){ 0 };
    struct function_reply reply = { .place = number << PLACE_OBJECT_SHIFT | found.place.address };
    if (found.place.object != generated->number)
        reply = serve_language_function(stay, found.place);
    reply.start = found.start;
    reply.size = found.size;
    return reply;
}

size_t serve_unwind(struct stay *stay, const struct registers *registers,
                    struct unwound_frame *frames, size_t capacity, bool *whole)
{
    struct user_regs_struct regs = { 0 };
    registers_to_kernel(&regs, registers);
    pthread_mutex_lock(&stay->lock);
    size_t count = unwinder_walk(stay->unwinder, &regs, frames, capacity);
    pthread_mutex_unlock(&stay->lock);
    *whole = count < capacity;
    return count;
}

/* A signal handler is a root, and a frame is of no use without the stack pointer that ends it. */
static void unwind(struct stay *stay, struct thread_area *area)
{
    struct unwound_frame frames[AREA_MAX_UNWOUND];
    struct registers registers = area->registers;
    bool whole;
    size_t count = serve_unwind(stay, &registers, frames, COUNT_OF(frames), &whole), kept = 0;
    while (kept < count && (kept == 0 || (!frames[kept].interrupted && frames[kept - 1].cfa))) {
        area->unwound[kept].app_pc = frames[kept].pc;
        area->unwound[kept].sp = frames[kept].cfa;
        kept++;
    }
    area->unwound_count = kept;
    area->unwound_whole = whole;
    scripts_unwind(stay, area, kept);
}

static void adopt_child(struct stay *stay, const struct thread_area *forker)
{
    struct translator *tr = stay->translator;
    pid_t pid = arena_host_id(stay, forker->arguments[0]);
    bool set_apart = forker->arguments[1];
    if (!pid || !translator_add_member(tr, pid))
        return;
    struct stay *child = stay_fork(stay, pid);
    child->namespace_depth = set_apart ? 0 : stay->namespace_depth;
    child->forked_by = forker->tid;
    stay->has_forked = true;
    child->heir_of = set_apart ? 0 : stay->lineage;
    if (child->heir_of)
        spares_provide(stay, forker->arguments[2]);
    if (stay->config.drop_in)
        translator_ask(tr, REQUEST_FORK, pid, pid, NULL);
    stay_start(child);
    stay_release(child);
}

/* Whatever the process names, the worst that comes of it is that a part of the target goes native.
 */
static void release(struct stay *asker, uint32_t local_id)
{
    struct stay_list list = { 0 };
    pid_t tid = arena_host_id(asker, local_id) ?: (pid_t)(local_id & INT32_MAX);
    translator_list_stays(asker->translator, (pid_t)proc_status_number(tid, "Tgid", 10, -1), &list);
    for (size_t i = 0; i < list.stays.count; i++) {
        if (list.stays.items[i] == asker)
            continue; /* the kernel refuses that */
        stay_ask_to_leave(list.stays.items[i], LEAVE_TRACED);
        stay_see_out(list.stays.items[i]);
    }
    stay_list_free(&list);
}

static void keep_counts(struct stay *stay, uint32_t number, bool of_all)
{
    pthread_mutex_lock(&stay->translator->counts_lock);
    if (of_all) {
        harvest_stay(stay, stay_keeping(stay), false);
        stay->blocks_flushed = harvest_block_count(stay);
    } else {
        harvest_thread(stay, stay_keeping(stay), number);
    }
    tally_fold_generated(&stay->translator->kept, stay->translator->symbols);
    pthread_mutex_unlock(&stay->translator->counts_lock);
}

/* Under Valgrind's rules each process has a last dump of its own, while it still lives. */
static void see_off(struct stay *stay, int wait_status)
{
    struct profile_ending ending = ending_of_status(wait_status);
    stay->exit_status = wait_status;
    if (!stay->config.drop_in)
        return;
    if (ending_is_crash(ending))
        translator_gap(stay->translator, 0, "process %d %s", stay->host.pid,
                       ending_words(ending).text);
    translator_ask(stay->translator, REQUEST_EXIT, stay->host.pid, 0, NULL);
}

static void answer(struct stay *stay, uint32_t number)
{
    struct thread_area *area = arena_area(stay, number)->shared;
    uint64_t first = area->arguments[0], second = area->arguments[1];
    switch (atomic_load(&area->request)) {
    case ASK_NOTHING:
        return;
    case ASK_REGION:
        area->region = describe_region(stay, first);
        break;
    case ASK_FUNCTION:
        area->function = describe_function(stay, first, second, &area->registers);
        break;
    case ASK_SCRIPT:
        area->function = scripts_describe(stay, first);
        break;
    case ASK_RELEASE:
        release(stay, first);
        break;
    case ASK_AREAS:
        pthread_mutex_lock(&stay->translator->counts_lock);
        harvest_ended_threads(stay);
        pthread_mutex_unlock(&stay->translator->counts_lock);
        break;
    case ASK_HARVEST:
        keep_counts(stay, number, first);
        break;
    case ASK_STACK:
        unwind(stay, area);
        break;
    case ASK_FORK:
        adopt_child(stay, area);
        break;
    case ASK_PRIVILEGES:
        spares_end_lineage(stay);
        break;
    case ASK_EXEC:
        area->result = exec_follow(stay, area);
        break;
    case ASK_EXIT:
        see_off(stay, (int)(first & 0xffff));
        break;
    case ASK_FILE:
        area->result = pinning_fill_file(arena_host_id(stay, area->tid), (int)first, second,
                                         &stay->config.pins);
        break;
    case ASK_CLIENT:
        area->result = stay_serve_client(stay, arena_host_id(stay, area->tid), first, second);
        break;
    case ASK_ACTION:
        stay_serve_action(stay, arena_host_id(stay, area->tid), first, second);
        break;
    default:
        break;
    }
    area->request = ASK_NOTHING;
    shared_wake(&area->request);
}

void serve_requests(struct stay *stay)
{
    _Atomic uint64_t *asking = stay->header->asking;
    for (uint32_t word = 0; word < RUNTIME_MAX_THREADS / 64; word++) {
        for (uint64_t bits = asking[word] ? atomic_exchange(&asking[word], 0) : 0; bits;
             bits &= bits - 1) {
            uint32_t number = word * 64 + __builtin_ctzll(bits);
            if (number < arena_update_areas(stay))
                answer(stay, number);
            else
                stay_ask_to_leave(stay, LEAVE_AGENT_MEMORY);
        }
    }
}
