/* requests.c - what a stepped program asks for: Valgrind's client requests, and the rules on its
 * functions. While the session is asked, every thread stands still. */
#include "agent/tracer/step/stepper.h"

#include <inttypes.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "agent/model/client.h"
#include "agent/tracer/client.h"

/* The session does not hear from a process that is leaving. */
static bool pass_on(void *stepper, const struct engine_request *request)
{
    struct stepper *s = stepper;
    if (stepper_find_thread(s, request->tid)->process->leaving)
        return false;
    s->asking = true;
    pthread_cond_broadcast(&s->progress);
    pthread_mutex_unlock(&s->lock);
    bool understood = s->listener.request(s->listener.context, request);
    pthread_mutex_lock(&s->lock);
    s->asking = false;
    return understood;
}

bool request_ask(struct stepper *s, enum engine_request_kind kind, const struct stepped_thread *t,
                 const char *text)
{
    return pass_on(s, &(struct engine_request){ kind, t->process->pid, t->tid, text });
}

static void set_counting(void *stepper, bool counting)
{
    struct stepper *s = stepper;
    if (s->counting == counting)
        return;
    s->counting = counting;
    s->changed = true;
    stepper_reset_threads(s);
}

static struct client client_of(struct stepper *s, const struct stepped_thread *t)
{
    return (struct client){
        .pid = t->process->pid,
        .tid = t->tid,
        .memory_fd = t->process->memory_fd,
        .tool = s->options.files.tool,
        .counting = s->counting,
        .listener = { .context = s, .request = pass_on },
        .context = s,
        .set_counting = set_counting,
    };
}

/* Returns what the program finds in rdx. */
static uint64_t serve(struct stepper *s, struct stepped_thread *t, uint64_t request)
{
    struct client client = client_of(s, t);
    if (request == CLIENT_RUNNING_ON_VALGRIND)
        return client.tool != TOOL_NONE ? 1 : t->regs.rdx;
    if (request != CLIENT_TOGGLE_COLLECT)
        return client_serve(&client, t->regs.rax, t->regs.rdx);
    graph_toggle(&t->graph);
    return 0;
}

void request_serve_client(struct stepper *s, struct stepped_thread *t)
{
    uint64_t request;
    t->regs.rip = t->insn.next_pc;
    count_instruction(s, t);
    if (pread(t->process->memory_fd, &request, sizeof(request), (off_t)t->regs.rax) ==
        sizeof(request))
        t->regs.rdx = serve(s, t, request);
    ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
}

void request_serve_triggers(struct stepper *s, struct stepped_thread *t)
{
    for (size_t i = 0; i < t->graph.triggers.count; i++) {
        struct client client = client_of(s, t);
        struct graph_trigger trigger = t->graph.triggers.items[i];
        client_act(&client, s->symbols, trigger.action, trigger.function);
    }
    t->graph.triggers.count = 0;

    uint64_t period = s->options.dump_every_blocks;
    if (period && s->blocks >= period) {
        char *text = xasprintf("--dump-every-bb=%" PRIu64, period);
        s->blocks = 0;
        request_ask(s, REQUEST_DUMP, t, text);
        free(text);
    }
}
