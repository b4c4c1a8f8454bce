/* requests.c - what a stepped program asks for: Valgrind's client requests, and the rules on its
 * functions. While the session is asked, every thread stands still. */
#include "agent/tracer/step/stepper.h"

#include <inttypes.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum client_request {
    CLIENT_RUNNING_ON_VALGRIND = 0x1001,
    CLIENT_MONITOR_COMMAND = 0x1202,
    CLIENT_DUMP = 0x43540000,
    CLIENT_ZERO,
    CLIENT_TOGGLE_COLLECT,
    CLIENT_DUMP_AT,
    CLIENT_START,
    CLIENT_STOP,
    CLIENT_CACHEGRIND_START = 0x43470000,
    CLIENT_CACHEGRIND_STOP,
};

enum { MAX_TEXT = 1024 };

bool request_ask(struct stepper *s, enum engine_request_kind kind, const struct stepped_thread *t,
                 const char *text)
{
    if (t->process->leaving)
        return false;
    struct engine_request request = { kind, t->process->pid, t->tid, text };
    s->asking = true;
    pthread_cond_broadcast(&s->progress);
    pthread_mutex_unlock(&s->lock);
    bool understood = s->listener.request(s->listener.context, &request);
    pthread_mutex_lock(&s->lock);
    s->asking = false;
    return understood;
}

/* Asks with a prefix and a string of the program's. */
static bool ask_with_text(struct stepper *s, enum engine_request_kind kind,
                          const struct stepped_thread *t, const char *prefix, uint64_t address)
{
    char own[MAX_TEXT] = "";
    (void)!pread(t->process->memory_fd, own, sizeof(own) - 1, (off_t)address);
    char *text = xasprintf("%s%s", prefix, own);
    bool understood = request_ask(s, kind, t, text);
    free(text);
    return understood;
}

static void set_counting(struct stepper *s, bool counting)
{
    if (s->counting == counting)
        return;
    s->counting = counting;
    s->changed = true;
    for (size_t i = 0; i < s->threads.count; i++)
        stepper_reset_thread(s, s->threads.items[i]);
}

/* Returns what the program finds in rdx. */
static uint64_t serve(struct stepper *s, struct stepped_thread *t, uint64_t code, uint64_t argument)
{
    switch (code) {
    case CLIENT_RUNNING_ON_VALGRIND:
        return s->options.files.tool != TOOL_NONE ? 1 : t->regs.rdx;
    case CLIENT_MONITOR_COMMAND:
        return !ask_with_text(s, REQUEST_MONITOR, t, "", argument);
    case CLIENT_DUMP:
        request_ask(s, REQUEST_DUMP, t, "Client Request");
        break;
    case CLIENT_DUMP_AT:
        ask_with_text(s, REQUEST_DUMP, t, "Client Request: ", argument);
        break;
    case CLIENT_ZERO:
        request_ask(s, REQUEST_ZERO, t, NULL);
        break;
    case CLIENT_TOGGLE_COLLECT:
        t->graph.collecting = !t->graph.collecting;
        break;
    case CLIENT_START:
    case CLIENT_STOP:
        if (s->options.files.tool != TOOL_CACHEGRIND)
            set_counting(s, code == CLIENT_START);
        break;
    case CLIENT_CACHEGRIND_START:
    case CLIENT_CACHEGRIND_STOP:
        if (s->options.files.tool != TOOL_CALLGRIND)
            set_counting(s, code == CLIENT_CACHEGRIND_START);
        break;
    default:
        break;
    }
    return t->regs.rdx;
}

void request_serve_client(struct stepper *s, struct stepped_thread *t)
{
    uint64_t words[2];
    t->regs.rip = t->insn.next_pc;
    count_instruction(s, t);
    if (pread(t->process->memory_fd, words, sizeof(words), (off_t)t->regs.rax) == sizeof(words))
        t->regs.rdx = serve(s, t, words[0], words[1]);
    ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
}

static void serve_trigger(struct stepper *s, struct stepped_thread *t, struct graph_trigger trigger)
{
    if (trigger.action == FUNCTION_ZERO_BEFORE) {
        request_ask(s, REQUEST_ZERO, t, NULL);
        return;
    }
    const struct object *object = trigger.function.object;
    const char *name =
        symbols_name(s->symbols, object, (size_t)(trigger.function.extent - object->extents));
    char *text =
        xasprintf("--dump-%s=%s", trigger.action == FUNCTION_DUMP_BEFORE ? "before" : "after",
                  name ? name : "???");
    request_ask(s, REQUEST_DUMP, t, text);
    free(text);
}

void request_serve_triggers(struct stepper *s, struct stepped_thread *t)
{
    for (size_t i = 0; i < t->graph.triggers.count; i++)
        serve_trigger(s, t, t->graph.triggers.items[i]);
    t->graph.triggers.count = 0;

    uint64_t period = s->options.dump_every_blocks;
    if (period && s->blocks >= period) {
        char *text = xasprintf("--dump-every-bb=%" PRIu64, period);
        s->blocks = 0;
        request_ask(s, REQUEST_DUMP, t, text);
        free(text);
    }
}
