/* monitor.c - Callgrind's monitor commands, from a shell, from gdb or from the program itself, and
 * the program's other requests. */
#include <inttypes.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "agent/tracer/session/files.h"
#include "agent/tracer/session/session.h"
#include "common/linux/process.h"

#define BLANKS " \t\r\n"

/* `line` is the whole command, as Callgrind puts it in a dump's trigger. */
typedef int monitor_handler(struct monitor *call, const char *line, const char *argument,
                            struct error *err);
static monitor_handler do_dump, do_zero, do_instrumentation, do_status, do_help, do_kill;

static const struct monitor_command {
    const char *name, *argument, *help;
    monitor_handler *run;
} commands[] = {
    { "dump", "[HINT]", "write the counts since the last dump or zero", do_dump },
    { "zero", "", "throw those counts away", do_zero },
    { "instrumentation", "[on|off]", "show or switch counting", do_instrumentation },
    { "status", "", "show the number of threads", do_status },
    { "help", "", "show this list", do_help },
    { "v.kill", "", "kill a program that livegrind started, without a dump", do_kill },
};

static bool abbreviates(const char *word, size_t length, const char *name)
{
    return length > 0 && strncasecmp(word, name, length) == 0;
}

static bool argument_is(const char *argument, const char *name)
{
    return abbreviates(argument, strcspn(argument, BLANKS), name);
}

static int do_dump(struct monitor *call, const char *line, const char *hint, struct error *err)
{
    struct dump_order order = { .trigger = line, .note = *hint ? hint : NULL, .only = call->only };
    bool for_valgrind = call->session->options->files.tool != TOOL_NONE;
    if (for_valgrind)
        order.note = NULL;
    int rc = session_dump(call->session, &order, &call->dump, err);
    const char *id = json_get_string(call->dump.receipt, "id", NULL);
    if (id)
        buffer_printf(&call->reply, "dumped profile %s\n", id);
    return rc;
}

static int do_zero(struct monitor *call, const char *line, const char *argument, struct error *err)
{
    (void)line, (void)argument, (void)err;
    session_zero(call->session, call->only);
    return 0;
}

static void print_instrumentation(struct monitor *call)
{
    session_refresh(call->session);
    buffer_printf(&call->reply, "instrumentation: %s\n",
                  session_counting(call->session) ? "on" : "off");
}

static int do_instrumentation(struct monitor *call, const char *line, const char *argument,
                              struct error *err)
{
    (void)line;
    if (!*argument) {
        print_instrumentation(call);
        return 0;
    }
    bool on = argument_is(argument, "on");
    if (on == argument_is(argument, "off"))
        return error_set(err, EINVAL, "instrumentation is either on or off, not '%s'", argument);
    return on ? session_resume(call->session, err) : session_off(call->session, NULL, err);
}

static int do_status(struct monitor *call, const char *line, const char *argument,
                     struct error *err)
{
    (void)line;
    if (!argument_is(argument, "internal")) {
        struct process_stat process;
        session_refresh(call->session);
        unsigned threads = call->only && process_stat(call->only, &process)
                               ? (unsigned)process.threads
                               : call->session->status.threads;
        buffer_printf(&call->reply, "%u thread(s) running.\n", threads);
        return 0;
    }
    print_instrumentation(call);
    return session_counting(call->session) ? stacks_print_internal(call, err) : 0;
}

static int do_help(struct monitor *call, const char *line, const char *argument, struct error *err)
{
    (void)line, (void)argument, (void)err;
    buffer_printf(&call->reply, "livegrind monitor commands:\n");
    for (const struct monitor_command *c = commands; c < commands + COUNT_OF(commands); c++)
        buffer_printf(&call->reply, "  %s %-*s %s\n", c->name, 25 - (int)strlen(c->name),
                      c->argument, c->help);
    return 0;
}

static int do_kill(struct monitor *call, const char *line, const char *argument, struct error *err)
{
    struct session *s = call->session;
    (void)line, (void)argument;
    if (s->origin != ORIGIN_LAUNCH)
        return error_set(err, EPERM,
                         "livegrind never kills a process that it did not start; use 'kill %d'",
                         s->pid);
    pid_t pid = call->only ?: s->pid;
    bool killed = s->engine && s->engine->ops->kill && s->engine->ops->kill(s->engine, pid);
    if (!killed && pid != s->pid)
        return error_set(err, ESRCH, "process %d is not translated; use 'kill %d'", pid, pid);
    if (!killed && pidfd_send_signal(s->pidfd, SIGKILL, NULL, 0) < 0)
        return error_set(err, errno, "cannot kill process %d: %m", pid);
    s->discard_last |= pid == s->pid;
    files_abandon(s->files, pid);
    buffer_printf(&call->reply, "monitor command request to kill this process\n");
    return 0;
}

int monitor_execute(struct monitor *call, const char *line, struct error *err)
{
    line += strspn(line, BLANKS);
    size_t length = strcspn(line, BLANKS);
    const char *argument = line + length + strspn(line + length, BLANKS);
    for (const struct monitor_command *c = commands; c < commands + COUNT_OF(commands); c++) {
        /* Valgrind has many v.* commands, and none of them may be taken for this one. */
        size_t shortest = c->run == do_kill ? strlen("v.k") : 1;
        if (length >= shortest && abbreviates(line, length, c->name))
            return c->run(call, line, argument, err);
    }
    return error_set(err, ENOENT, "command '%s' not recognised", line);
}

bool monitor_answer(struct session *s, pid_t only, const char *line, struct buffer *reply)
{
    struct monitor call = { .session = s, .only = only, .reply = *reply };
    struct error err;
    int rc = monitor_execute(&call, line, &err);
    if (rc < 0)
        buffer_printf(&call.reply, "%s\n", err.message);
    session_deliver(s, &call.dump, NULL, NULL);
    dump_free(&call.dump);
    *reply = call.reply;
    return rc == 0;
}

static bool serve_monitor(struct session *s, pid_t only, const struct engine_request *request)
{
    struct buffer reply = { 0 };
    bool understood = monitor_answer(s, only, request->text, &reply);
    if (reply.size)
        files_log(s->files, request->pid, '=', "%s", reply.data);
    buffer_free(&reply);
    return understood;
}

/* In Valgrind's place, each process has its own files and counts, and they start afresh at an exec.
 */
static void serve_life_event(struct session *s, const struct engine_request *request)
{
    deadlines_survey_soon(s);
    if (s->options->files.tool == TOOL_NONE)
        return;
    if (request->kind == REQUEST_EXIT) {
        struct dump_order order = { .trigger = "Program termination",
                                    .only = request->pid,
                                    .last = true };
        session_dump_unattended(s, &order);
    } else if (files_greet(s->files, request->pid, request->kind == REQUEST_EXEC)) {
        session_zero(s, request->pid);
    }
}

bool monitor_serve_program(void *session, const struct engine_request *request)
{
    struct session *s = session;
    pid_t only = s->options->files.tool != TOOL_NONE ? request->pid : 0;
    pid_t thread = only && s->options->separate_threads ? request->tid : 0;
    if (!s->engine)
        return false;
    if (request->kind == REQUEST_MONITOR)
        return serve_monitor(s, only, request);
    if (request->kind == REQUEST_DUMP)
        session_dump_unattended(
            s, &(struct dump_order){ .trigger = request->text, .only = only, .thread = thread });
    else if (request->kind == REQUEST_ZERO && thread)
        session_zero_thread(s, only, thread);
    else if (request->kind == REQUEST_ZERO)
        session_zero(s, only);
    else if (request->kind == REQUEST_PRINT)
        files_print(s->files, request->pid, request->text);
    else if (request->kind == REQUEST_BACKTRACE)
        stacks_log(s, request->pid, request->tid);
    else if (request->kind == REQUEST_WARN)
        files_log(s->files, request->pid, '-', "%s", request->text);
    else
        serve_life_event(s, request);
    return true;
}
