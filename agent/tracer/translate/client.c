/* client.c - serves the client requests of a translated thread, and the rules on its functions. */
#include "agent/tracer/client.h"

#include "agent/tracer/translate/translator.h"

static void set_counting(void *context, bool counting)
{
    struct stay *stay = context;
    const struct engine_listener *listener = &stay->translator->listener;
    stay_set_mode(stay, counting ? MODE_COUNT : MODE_STANDBY);
    listener->changed(listener->context);
}

static struct client client_of(struct stay *stay, pid_t tid)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->lock);
    enum valgrind_tool tool = tr->options.files.tool;
    pthread_mutex_unlock(&tr->lock);
    return (struct client){
        .pid = stay->host.pid,
        .tid = tid,
        .memory_fd = stay->host.memory_fd,
        .tool = tool,
        .counting = stay->header->mode == MODE_COUNT,
        .listener = tr->listener,
        .context = stay,
        .set_counting = set_counting,
    };
}

uint64_t stay_serve_client(struct stay *stay, pid_t tid, uint64_t words_address,
                           uint64_t default_result)
{
    struct client client = client_of(stay, tid);
    return client_serve(&client, words_address, default_result);
}

void stay_serve_action(struct stay *stay, pid_t tid, unsigned action, arena_place function)
{
    struct client client = client_of(stay, tid);
    size_t number = function >> PLACE_OBJECT_SHIFT;
    if (number >= stay->objects.count)
        return;
    struct place place = { stay->objects.items[number].object->number,
                           function & PLACE_ADDRESS_MASK };
    client_act(&client, stay->translator->symbols, action, place);
}
