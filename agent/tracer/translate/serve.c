/* serve.c - answering what a process's threads ask. Each waits in a safe state meanwhile. */
#include <string.h>
#include <sys/mman.h>

#include "agent/tracer/translate/translator.h"
#include "common/linux/proc.h"

_Static_assert((int)CODE_FRAGMENT == EXTENT_FRAGMENT && (int)CODE_PLT == EXTENT_PLT &&
                   (int)CODE_RESOLVER == EXTENT_RESOLVER,
               "extent kinds");
_Static_assert((int)ACTION_TOGGLE == FUNCTION_TOGGLE_COLLECT &&
                   (int)ACTION_DUMP_BEFORE == FUNCTION_DUMP_BEFORE &&
                   (int)ACTION_DUMP_AFTER == FUNCTION_DUMP_AFTER &&
                   (int)ACTION_ZERO_BEFORE == FUNCTION_ZERO_BEFORE,
               "actions");

#define KERNEL_SPACE (UINT64_C(1) << 56)

static void publish_extents(struct stay *stay, struct known_object *known)
{
    struct translator *tr = stay->translator;
    const struct object *object = known->object;
    if (object->extent_count > stay->layout.max_extents - stay->extents_used)
        return; /* it is counted all the same, but its tail calls are not seen */
    uint8_t *actions = xcalloc(object->extent_count, 1);
    pthread_mutex_lock(&tr->lock);
    if (tr->options.rules.count)
        symbols_match(tr->symbols, object, &tr->options, actions);
    pthread_mutex_unlock(&tr->lock);

    struct arena_extent *extents = (void *)((char *)stay->header + stay->layout.extents);
    known->first_extent = stay->extents_used;
    known->extent_count = object->extent_count;
    for (size_t i = 0; i < object->extent_count; i++) {
        const struct extent *e = &object->extents[i];
        extents[stay->extents_used++] =
            (struct arena_extent){ e->start, e->size, e->kind, actions[i] & ~FUNCTION_SKIP };
    }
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

static struct region_reply describe_region(struct stay *stay, uint64_t address)
{
    pid_t tid = proc_live_thread(stay->host.pid);
    struct maps maps = { 0 };
    struct error ignored;
    /* Where nothing can be said, the process must not be told that its code is not there. */
    if (maps_read_at(tid, address, &maps, &ignored) < 0 || !maps.list.count ||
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
        reply.unstable = object->generated || m->shared || m->protection & PROT_WRITE;
        pthread_mutex_lock(&stay->lock);
        unwinder_add(stay->unwinder, tid, m);
        pthread_mutex_unlock(&stay->lock);
    }
    maps_free(&maps);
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
    struct unwound_frame frames[ARENA_MAX_UNWOUND];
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
}

static void adopt_child(struct stay *stay, uint32_t local_pid)
{
    struct translator *tr = stay->translator;
    pid_t pid = arena_host_id(stay, local_pid);
    if (!pid || !translator_add_member(tr, pid))
        return;
    struct stay *child = stay_fork(stay, pid);
    if (stay->config.drop_in)
        translator_ask(tr, REQUEST_FORK, pid, pid, NULL);
    stay_start(child);
    stay_release(child);
    tr->listener.changed(tr->listener.context);
}

static void answer(struct stay *stay, struct thread_area *area)
{
    uint64_t first = area->arguments[0], second = area->arguments[1];
    switch (atomic_load(&area->request)) {
    case ASK_NOTHING:
        return;
    case ASK_REGION:
        area->region = describe_region(stay, first);
        break;
    case ASK_STACK:
        unwind(stay, area);
        break;
    case ASK_FORK:
        adopt_child(stay, first);
        break;
    case ASK_EXEC:
        area->result = exec_follow(stay, area);
        break;
    case ASK_EXIT:
        stay->exit_status = (int)(first & 0xffff);
        if (stay->config.drop_in)
            translator_ask(stay->translator, REQUEST_EXIT, stay->host.pid, 0, NULL);
        break;
    case ASK_CLIENT:
        area->result = client_serve(stay, arena_host_id(stay, area->tid), first, second);
        break;
    case ASK_ACTION:
        client_act(stay, arena_host_id(stay, area->tid), first, second);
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
                answer(stay, arena_area(stay, number)->shared);
        }
    }
}
