/* stub.c - one handler for each packet. A handler leaves its answer in stub->reply; an empty one
 * tells gdb that the packet is not supported. */
#include "agent/tracer/gdb/stub.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/tracer/gdb/registers.h"
#include "common/linux/proc.h"

enum { MAX_THREADS = 4096, CONSOLE_CHUNK = 256 };
enum { STEP_WAIT_MS = 20 }; /* a stop that comes this soon is reported without the caller's timer */

typedef void packet_handler(struct stub *stub, const char *arguments);

static void send_reply(struct stub *stub)
{
    packet_write(&stub->output, stub->reply.data, stub->reply.size);
    stub->reply.size = 0;
}

static void reply_status(struct stub *stub, bool done)
{
    buffer_printf(&stub->reply, done ? "OK" : "E01");
}

static void print_on_console(struct stub *stub, const char *text, size_t size)
{
    for (size_t at = 0; at < size; at += CONSOLE_CHUNK) {
        buffer_printf(&stub->reply, "O");
        packet_add_hex(&stub->reply, text + at,
                       size - at < CONSOLE_CHUNK ? size - at : CONSOLE_CHUNK);
        send_reply(stub);
    }
}

/* gdb numbers signals in its own way, which is that of the BSDs. */
static int gdb_signal(int signal)
{
    static const uint8_t renumbered[] = {
        [SIGBUS] = 10,  [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGCHLD] = 20,
        [SIGCONT] = 19, [SIGSTOP] = 17, [SIGTSTP] = 18, [SIGURG] = 16,
        [SIGIO] = 23,   [SIGPWR] = 32,  [SIGSYS] = 12,
    };
    enum { GDB_SIGNAL_UNKNOWN = 143 };
    if (signal < 0 || signal >= (int)COUNT_OF(renumbered) || signal == SIGSTKFLT)
        return GDB_SIGNAL_UNKNOWN;
    return renumbered[signal] ?: signal;
}

static void reply_end(struct stub *stub)
{
    static const char unknown[] = "livegrind: the process has ended, started another program or "
                                  "gone native; its exit status is not known\n";
    int status = stub->stop.exit_status;
    if (status < 0) {
        print_on_console(stub, unknown, strlen(unknown));
        status = 0;
    }
    if (WIFSIGNALED(status))
        buffer_printf(&stub->reply, "X%02x", gdb_signal(WTERMSIG(status)));
    else
        buffer_printf(&stub->reply, "W%02x", WEXITSTATUS(status));
    buffer_printf(&stub->reply, ";process:%x", stub->pid);
    stub->finished = true;
}

/* gdb numbers threads as it learns of them, and people expect the main thread to be the first. */
static size_t list_threads(const struct stub *stub, pid_t tids[MAX_THREADS])
{
    size_t count = debugger_threads(stub->debugger, tids, MAX_THREADS);
    for (size_t i = 1; i < count; i++)
        if (tids[i] == stub->pid) {
            tids[i] = tids[0];
            tids[0] = stub->pid;
        }
    return count;
}

static void reply_stop(struct stub *stub)
{
    const struct debugger_stop *stop = &stub->stop;
    if (stop->cause == DEBUGGER_EXITED) {
        reply_end(stub);
        return;
    }
    int signal = SIGTRAP;
    if (stop->cause == DEBUGGER_FAULT)
        signal = stop->signal;
    else if (stop->cause == DEBUGGER_HALTED && stub->interrupted)
        signal = SIGINT;
    pid_t tids[MAX_THREADS];
    bool anywhere = stop->cause == DEBUGGER_HALTED && list_threads(stub, tids) > 0;
    stub->chosen_tid = anywhere ? tids[0] : stop->tid;
    buffer_printf(&stub->reply, "T%02xthread:p%x.%x;%s", gdb_signal(signal), stub->pid,
                  stub->chosen_tid, stop->cause == DEBUGGER_BREAKPOINT ? "swbreak:;" : "");
}

void stub_poll(struct stub *stub, int timeout_ms)
{
    if (!stub->running || !debugger_wait(stub->debugger, timeout_ms, &stub->stop))
        return;
    stub->running = false;
    reply_stop(stub);
    send_reply(stub);
}

void stub_lose_process(struct stub *stub)
{
    if (stub->running &&
        (!debugger_wait(stub->debugger, 0, &stub->stop) || stub->stop.cause != DEBUGGER_EXITED))
        stub->stop.exit_status = -1;
    if (stub->running) {
        reply_end(stub);
        send_reply(stub);
    }
    stub->debugger = NULL;
    stub->running = false;
    stub->finished = true;
}

/* A thread is "pPID.TID" or "TID". Returns 0 for "any" and "all". */
static pid_t parse_thread(const char *text)
{
    if (*text == 'p') {
        text += strcspn(text, ".;");
        text += *text == '.';
    }
    long tid = strtol(text, NULL, 16);
    return tid > 0 && tid <= INT_MAX ? (pid_t)tid : 0;
}

static void on_supported(struct stub *stub, const char *arguments)
{
    (void)arguments;
    buffer_printf(&stub->reply,
                  "PacketSize=%x;QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;vContSupported+;"
                  "qXfer:features:read+;qXfer:auxv:read+;qXfer:exec-file:read+;"
                  "qXfer:threads:read+",
                  PACKET_MAX_SIZE);
}

static void on_no_acks(struct stub *stub, const char *arguments)
{
    (void)arguments;
    stub->without_acks = true;
    reply_status(stub, true);
}

static void on_why_stopped(struct stub *stub, const char *arguments)
{
    (void)arguments;
    reply_stop(stub);
}

static void on_choose_thread(struct stub *stub, const char *thread)
{
    stub->chosen_tid = parse_thread(thread) ?: stub->chosen_tid;
    reply_status(stub, true);
}

static int get_registers(struct stub *stub, pid_t tid, struct gdb_registers *registers)
{
    *registers = (struct gdb_registers){ 0 };
    return debugger_get_registers(stub->debugger, tid, &registers->general, &registers->fp);
}

static void on_is_alive(struct stub *stub, const char *thread)
{
    struct gdb_registers registers;
    reply_status(stub, get_registers(stub, parse_thread(thread), &registers) == 0);
}

static void on_read_registers(struct stub *stub, const char *arguments)
{
    struct gdb_registers registers;
    (void)arguments;
    if (get_registers(stub, stub->chosen_tid, &registers) == 0)
        gdb_registers_print(&registers, &stub->reply);
    else
        reply_status(stub, false);
}

static void on_write_register(struct stub *stub, const char *arguments)
{
    struct gdb_registers registers;
    struct buffer value = { 0 };
    uint64_t number;
    reply_status(stub, packet_parse_number(&arguments, '=', &number) &&
                           packet_parse_hex(arguments, &value) &&
                           get_registers(stub, stub->chosen_tid, &registers) == 0 &&
                           gdb_registers_set(&registers, number, &value) &&
                           debugger_set_registers(stub->debugger, stub->chosen_tid,
                                                  &registers.general, &registers.fp) == 0);
    buffer_free(&value);
}

/* Returns how many bytes were moved, or -1. */
static ssize_t access_memory(const struct stub *stub, int mode, uint64_t address, char *bytes,
                             size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/mem", stub->chosen_tid);
    int fd = open(path, mode | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t moved = mode == O_RDONLY ? pread(fd, bytes, size, (off_t)address)
                                     : pwrite(fd, bytes, size, (off_t)address);
    close(fd);
    return moved;
}

static void on_read_memory(struct stub *stub, const char *arguments)
{
    char bytes[PACKET_MAX_SIZE / 2];
    uint64_t address, size;
    ssize_t got = -1;
    if (packet_parse_number(&arguments, ',', &address) &&
        packet_parse_number(&arguments, '\0', &size))
        got = access_memory(stub, O_RDONLY, address, bytes,
                            size < sizeof(bytes) ? size : sizeof(bytes));
    if (got > 0)
        packet_add_hex(&stub->reply, bytes, (size_t)got);
    else
        reply_status(stub, false);
}

static void on_write_memory(struct stub *stub, const char *arguments)
{
    struct buffer bytes = { 0 };
    uint64_t address, size;
    reply_status(stub,
                 packet_parse_number(&arguments, ',', &address) &&
                     packet_parse_number(&arguments, ':', &size) &&
                     packet_parse_hex(arguments, &bytes) && bytes.size == size &&
                     access_memory(stub, O_WRONLY, address, bytes.data, size) == (ssize_t)size);
    buffer_free(&bytes);
}

static void set_breakpoint(struct stub *stub, const char *arguments, bool present)
{
    uint64_t app_pc;
    reply_status(stub, packet_parse_number(&arguments, ',', &app_pc) &&
                           debugger_set_breakpoint(stub->debugger, app_pc, present) == 0);
}

static void on_add_breakpoint(struct stub *stub, const char *arguments)
{
    set_breakpoint(stub, arguments, true);
}

static void on_remove_breakpoint(struct stub *stub, const char *arguments)
{
    set_breakpoint(stub, arguments, false);
}

/* Actions are "c", "s", "Csignal" or "Ssignal", each perhaps with ":thread". A step comes first. A
 * fault is delivered in any case, so the signal means nothing here. */
static void on_resume(struct stub *stub, const char *actions)
{
    const char *thread = actions + strcspn(actions, ":;");
    pid_t step_tid = 0;
    if (*actions == 's' || *actions == 'S')
        step_tid = (*thread == ':' ? parse_thread(thread + 1) : 0) ?: stub->chosen_tid;
    stub->interrupted = false;
    stub->running = true;
    debugger_resume(stub->debugger, step_tid);
}

static void on_detach(struct stub *stub, const char *arguments)
{
    (void)arguments;
    stub->finished = true;
    reply_status(stub, true);
}

static void on_kill(struct stub *stub, const char *arguments)
{
    (void)arguments;
    stub->finished = stub->pid > 1 && kill(stub->pid, SIGKILL) == 0;
    reply_status(stub, stub->finished);
}

static void on_monitor(struct stub *stub, const char *digits)
{
    struct buffer line = { 0 }, printed = { 0 };
    bool valid = packet_parse_hex(digits, &line);
    if (valid)
        stub->monitor(stub->context, line.data, &printed);
    print_on_console(stub, printed.data, printed.size);
    reply_status(stub, valid);
    buffer_free(&line);
    buffer_free(&printed);
}

/* Answers "ANNEX:OFFSET,LENGTH" with that part of a document, which it frees. */
static void reply_part(struct stub *stub, const char *arguments, struct buffer *document)
{
    uint64_t offset, length;
    const char *range = strchr(arguments, ':');
    if (!range++ || !packet_parse_number(&range, ',', &offset) ||
        !packet_parse_number(&range, '\0', &length) || offset > document->size) {
        reply_status(stub, false);
    } else {
        size_t left = document->size - offset;
        buffer_printf(&stub->reply, left > length ? "m" : "l");
        if (left)
            buffer_append(&stub->reply, document->data + offset, left > length ? length : left);
    }
    buffer_free(document);
}

static void on_read_features(struct stub *stub, const char *arguments)
{
    struct buffer xml = { 0 };
    buffer_printf(&xml, "<target><architecture>i386:x86-64</architecture>"
                        "<osabi>GNU/Linux</osabi></target>");
    reply_part(stub, arguments, &xml);
}

static void on_read_auxv(struct stub *stub, const char *arguments)
{
    struct buffer auxv = { 0 };
    proc_read(proc_live_thread(stub->pid), "auxv", &auxv);
    reply_part(stub, arguments, &auxv);
}

static void on_read_program_name(struct stub *stub, const char *arguments)
{
    char link[32];
    struct buffer name = { 0 };
    snprintf(link, sizeof(link), "/proc/%d/exe", proc_live_thread(stub->pid));
    ssize_t length = readlink(link, buffer_reserve(&name, PATH_MAX), PATH_MAX);
    buffer_commit(&name, length > 0 ? (size_t)length : 0);
    reply_part(stub, arguments, &name);
}

static void on_read_threads(struct stub *stub, const char *arguments)
{
    pid_t tids[MAX_THREADS];
    size_t count = list_threads(stub, tids);
    struct buffer xml = { 0 };
    buffer_printf(&xml, "<threads>");
    for (size_t i = 0; i < count; i++) {
        char name[64] = "";
        proc_status_field(tids[i], "Name", name, sizeof(name));
        buffer_printf(&xml, "<thread id=\"p%x.%x\" name=\"", stub->pid, tids[i]);
        for (const char *c = name; *c; c++) /* as references, so that no name can be markup */
            buffer_printf(&xml, "&#%d;", *c >= ' ' && *c <= '~' ? *c : '?');
        buffer_printf(&xml, "\"/>");
    }
    buffer_printf(&xml, "</threads>");
    reply_part(stub, arguments, &xml);
}

static const struct packet_kind {
    const char *prefix;
    packet_handler *handle; /* or NULL, for a fixed answer */
    const char *answer;
} kinds[] = {
    { "qSupported", .handle = on_supported },
    { "QStartNoAckMode", .handle = on_no_acks },
    { "qAttached", .answer = "1" }, /* so that gdb detaches when it quits, and does not kill */
    { "qSymbol:", .answer = "OK" },
    { "qRcmd,", .handle = on_monitor },
    { "qXfer:features:read:", .handle = on_read_features },
    { "qXfer:auxv:read:", .handle = on_read_auxv },
    { "qXfer:exec-file:read:", .handle = on_read_program_name },
    { "qXfer:threads:read:", .handle = on_read_threads },
    { "?", .handle = on_why_stopped },
    { "Hg", .handle = on_choose_thread },
    { "Hc", .answer = "OK" },
    { "T", .handle = on_is_alive },
    { "g", .handle = on_read_registers },
    { "P", .handle = on_write_register },
    { "m", .handle = on_read_memory },
    { "M", .handle = on_write_memory },
    { "Z0,", .handle = on_add_breakpoint },
    { "Z1,", .handle = on_add_breakpoint },
    { "z0,", .handle = on_remove_breakpoint },
    { "z1,", .handle = on_remove_breakpoint },
    { "vCont?", .answer = "vCont;c;C;s;S" },
    { "vCont;", .handle = on_resume },
    { "D", .handle = on_detach },
    { "vKill", .handle = on_kill },
};

static void answer(struct stub *stub, const char *packet)
{
    for (const struct packet_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        size_t length = strlen(kind->prefix);
        if (strncmp(packet, kind->prefix, length) != 0)
            continue;
        if (kind->handle)
            kind->handle(stub, packet + length);
        else
            buffer_printf(&stub->reply, "%s", kind->answer);
        break;
    }
    if (stub->running)
        stub_poll(stub, STEP_WAIT_MS);
    else
        send_reply(stub);
}

void stub_receive(struct stub *stub, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && !stub->finished; i++) {
        enum packet_event event = packet_read(&stub->reader, bytes[i]);
        if ((event == PACKET_COMPLETE || event == PACKET_CORRUPT) && !stub->without_acks)
            buffer_printf(&stub->output, event == PACKET_COMPLETE ? "+" : "-");
        if (event == PACKET_COMPLETE && !stub->running) {
            answer(stub, stub->reader.payload.data);
        } else if (event == PACKET_INTERRUPT && stub->running) {
            stub->interrupted = true;
            debugger_halt(stub->debugger);
        }
    }
}

void stub_free(struct stub *stub)
{
    buffer_free(&stub->output);
    buffer_free(&stub->reader.payload);
    buffer_free(&stub->reply);
}
