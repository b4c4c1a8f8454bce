/* doctor.c - what would stop an attach. Nothing here writes to the process; one of its threads
 * is stopped for an instant if it has a seccomp filter to be read. */
#include "agent/tracer/session/doctor.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/symbols/runtimes.h"
#include "agent/tracer/translate/translator.h"
#include "common/linux/proc.h"
#include "common/linux/tracing.h"
#include "schema/protocol/paths.h"

__attribute__((format(printf, 4, 5))) static void report(cJSON *findings, const char *check,
                                                         const char *level, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cJSON *finding = json_append_object(findings);
    json_add_string(finding, "check", check);
    json_add_string(finding, "level", level);
    json_add_string(finding, "message", message);
}

/* No thread has the id 0, so the kernel answers ESRCH unless a filter got to the call first. */
static bool may_call_ptrace(void)
{
    return ptrace(PTRACE_SEIZE, 0, NULL, NULL) < 0 && errno == ESRCH;
}

/* Reading another's memory takes the same permission as tracing it. Address 0 is never read. */
static bool may_trace(pid_t pid)
{
    char byte;
    struct iovec local = { &byte, 1 }, remote = { NULL, 1 };
    return may_call_ptrace() &&
           (process_vm_readv(proc_live_thread(pid), &local, 1, &remote, 1, 0) == 1 ||
            errno == EFAULT);
}

static void examine_machine(cJSON *findings)
{
    long scope = tracing_yama_scope();
    const char *preload = "start the program with LD_PRELOAD=liblivegrind.so";
    if (!may_call_ptrace())
        report(findings, "permission", "error",
               "a seccomp filter forbids ptrace here; run livegrind outside this sandbox, or %s",
               preload);
    else if (scope >= YAMA_NONE)
        report(findings, "permission", "error",
               "Yama (kernel.yama.ptrace_scope = 3) forbids all tracing until the next boot; %s",
               preload);
    else if (tracing_is_privileged(getpid()))
        report(findings, "permission", "ok", "with CAP_SYS_PTRACE, you may attach to any process");
    else if (scope > YAMA_ANY)
        report(findings, "permission", "warning",
               "Yama (kernel.yama.ptrace_scope = %ld) keeps you from attaching to a running "
               "process; use sudo, or %s",
               scope, preload);
    else
        report(findings, "permission", "ok",
               "you may attach to your own processes; those of other users need sudo or "
               "CAP_SYS_PTRACE");
}

static void tell_of_runtime(void *findings, bool understood, const char *sentence)
{
    report(findings, "runtime", understood ? "ok" : "warning", "%s", sentence);
}

static void examine_runtimes(cJSON *findings, pid_t pid, const struct options *options)
{
    char reader[PATH_MAX];
    if (paths_sibling("livegrind-symbols", reader, NULL) < 0)
        return;
    struct symbols *symbols = symbols_new_with_reader(reader, NULL); /* a cache would be a file */
    pid_t tid = proc_live_thread(pid);
    symbols_describe_runtimes(symbols, tid, tell_of_runtime, findings);
    if (options->sample_budget > 0 && symbols_has_heap_frames(symbols, tid))
        report(findings, "runtime", "ok",
               "to read its frames, each sample stops one running thread for an instant");
    symbols_free(symbols);
}

/* Why a process with this mapping is likely to go native, or NULL. */
static const char *omen_in(const struct mapping *m)
{
    if (m->protection == PROT_EXEC && strcmp(m->path, "[vsyscall]") != 0)
        return "is code that cannot be read";
    if (strcmp(basename(m->path), "ntdll.so") == 0)
        return "is part of Wine, whose programs use the GS register";
    return NULL;
}

static void foresee_going_native(cJSON *findings, pid_t pid)
{
    struct maps maps;
    const char *omen = NULL;
    maps_read(proc_live_thread(pid), &maps, NULL);
    for (size_t i = 0; i < maps.list.count && !omen; i++)
        if ((omen = omen_in(&maps.list.items[i])))
            report(findings, "engine", "warning",
                   "%s %s: the process will go native when it gets there, and counting will end; "
                   "--sample would go on",
                   *maps.list.items[i].path ? maps.list.items[i].path : "some of its memory", omen);
    maps_free(&maps);
    long long threads = proc_status_number(pid, "Threads", 10, 0);
    if (threads > RUNTIME_MAX_THREADS * 3 / 4)
        report(findings, "engine", "warning",
               "it has %lld threads, and goes native with more than %d; --sample has no such limit",
               threads, RUNTIME_MAX_THREADS);
}

static void examine_translation(cJSON *findings, pid_t pid, const struct options *options)
{
    struct error err;
    uint64_t cap;
    if (translator_examine(pid, options, &cap, &err) < 0) {
        report(findings, "engine", "error", "%s", err.message);
        return;
    }
    report(findings, "engine", "ok",
           "it can be translated, with at most %llu MB added to each process",
           (unsigned long long)(cap >> 20));
    foresee_going_native(findings, pid);
}

static void examine_process(cJSON *findings, pid_t pid, const struct options *options)
{
    struct error err;

    if (proc_check_target(pid, &err) < 0) {
        report(findings, "process", "error", "%s", err.message);
        return;
    }
    char name[64] = "", state[64] = "";
    proc_status_field(pid, "Name", name, sizeof name);
    proc_status_field(pid, "State", state, sizeof state);
    report(findings, "process", "ok", "%d (%s) has no other tracer", pid, name);
    if (*state == 'T')
        report(findings, "process", "warning",
               "it is stopped, and nothing is counted until it gets SIGCONT");

    if (!may_trace(pid)) {
        proc_explain_refusal(pid, EPERM, &err);
        report(findings, "permission", "error", "%s", err.message);
        return;
    }
    report(findings, "permission", "ok", "you may trace it");
    examine_runtimes(findings, pid, options);
    if (options->engine == ENGINE_TRANSLATE && !(options->sample_budget > 0))
        examine_translation(findings, pid, options);
}

cJSON *doctor_examine(pid_t pid, const struct options *options)
{
    cJSON *findings = cJSON_CreateArray();
    if (pid)
        examine_process(findings, pid, options);
    else
        examine_machine(findings);
    return findings;
}
