/* Asks of a runtime what an exact engine would, and prints the answers.
 *
 *   probe python COMMAND...   single-steps COMMAND between its two SIGUSR1s, and follows its frames
 *                             by the hooks alone: "ENTRIES NAME" for each function, and "missed N"
 *                             for the changes of frame that no hook told of
 *   probe generated PID N     stops the threads of PID until it has met N of them in generated
 *                             code, kills it, and only then names what it has found:
 *                             "ADDRESS START SIZE MICROSECONDS NAME", with START 0 if nothing */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/namer.h"
#include "agent/symbols/runtimes.h"
#include "agent/tracer/python_hooks.h"
#include "common/clock.h"
#include "common/linux/proc.h"
#include "tests/lib/own_process.h"

enum { MAX_DEPTH = 256, LONGEST_BLOCK = 48 };

struct finding {
    uint64_t address;
    struct generated_function code;
    int64_t spent_ns;
};

static struct symbols *symbols;
static VECTOR(struct finding) findings;

/* Returns the function of each finding. */
static uint32_t *name_findings(struct profile *p)
{
    uint32_t *functions = xcalloc(findings.count + 1, sizeof *functions);
    struct namer *n = namer_new(symbols, p, false);
    for (size_t i = 0; i < findings.count; i++)
        namer_note_function(n, findings.items[i].code.place);
    namer_resolve(n);
    for (size_t i = 0; i < findings.count; i++)
        functions[i] = namer_function(n, findings.items[i].code.place);
    namer_free(n);
    return functions;
}

static uint64_t peek(pid_t pid, uint64_t address)
{
    return ptrace(PTRACE_PEEKDATA, pid, address, NULL);
}

static int resume(int request, pid_t pid)
{
    int status = 0;
    ptrace(request, pid, NULL, NULL);
    waitpid(pid, &status, 0);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : SIGUSR1;
}

struct follower {
    pid_t pid;
    uint64_t thread;
    struct python_hooks hooks;
    uint64_t frames[MAX_DEPTH]; /* outermost first */
    size_t depth;
};

static uint64_t current_frame(const struct follower *f)
{
    const struct cpython_frames *at = &f->hooks.frames;
    return peek(f->pid, (at->cframe ? peek(f->pid, f->thread + at->cframe) : f->thread) +
                            at->current_frame);
}

static void follow(struct follower *f)
{
    const struct cpython_frames *at = &f->hooks.frames;
    uint64_t frame = current_frame(f);
    if (frame && (uint8_t)peek(f->pid, frame + at->owner) >= CPYTHON_OWNER_SHIM)
        frame = peek(f->pid, frame + at->previous);
    size_t known = f->depth;
    while (known && f->frames[known - 1] != frame)
        known--;
    if (known || !frame || f->depth == MAX_DEPTH) {
        f->depth = known;
        return;
    }
    struct finding entry = { 0 };
    f->frames[f->depth++] = frame;
    if (symbols_python_code(symbols, f->pid, peek(f->pid, frame + at->code), &entry.code.place))
        vector_push(&findings, entry);
}

static int probe_python(char **command)
{
    static struct follower f;
    if (!(f.pid = fork())) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        _exit(execvp(command[0], command));
    }
    waitpid(f.pid, NULL, 0);
    while (resume(PTRACE_CONT, f.pid) != SIGUSR1)
        continue;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    if (!symbols_python_hooks(symbols, f.pid, &f.hooks) ||
        !(f.thread = symbols_python_thread(symbols, f.pid, 0)))
        return 1;
    printf("hooks %u, found in %" PRId64 " ms\n", f.hooks.count,
           (clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_MS);
    follow(&f);
    findings.count = 0;
    uint64_t before = current_frame(&f), missed = 0, hooked = 0, changes = 0, steps = 0;
    uint64_t due = 0; /* the step by which a hook must tell of a change */
    for (; resume(PTRACE_SINGLESTEP, f.pid) != SIGUSR1; steps++) {
        uint64_t pc = ptrace(PTRACE_PEEKUSER, f.pid, offsetof(struct user_regs_struct, rip), NULL);
        size_t below = addresses_below(f.hooks.addresses, f.hooks.count, sizeof pc, pc);
        bool is_hook = below < f.hooks.count && f.hooks.addresses[below] == pc;
        uint64_t now = current_frame(&f);
        if (is_hook)
            follow(&f);
        hooked += is_hook;
        changes += now != before;
        due = is_hook ? 0 : now != before && !due ? steps + LONGEST_BLOCK : due;
        missed += due && steps == due;
        before = now;
    }
    kill(f.pid, SIGKILL);
    printf("steps %" PRIu64 ", changes %" PRIu64 ", hooks met %" PRIu64 "\nmissed %" PRIu64 "\n",
           steps, changes, hooked, missed);
    struct profile *p = profile_new();
    uint32_t *functions = name_findings(p), *entries = xcalloc(p->functions.count, sizeof *entries);
    for (size_t i = 0; i < findings.count; i++)
        entries[functions[i]]++;
    for (size_t i = 1; i < p->functions.count; i++)
        printf("%u %s\n", entries[i], p->functions.items[i].name);
    free(entries);
    free(functions);
    profile_free(p);
    return 0;
}

static void look_at(pid_t tid, const struct maps *maps)
{
    struct user_regs_struct regs;
    int status;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
        return;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    waitpid(tid, &status, __WALL);
    const struct mapping *m =
        ptrace(PTRACE_GETREGS, tid, NULL, &regs) == 0 ? maps_find(maps, regs.rip) : NULL;
    if (m && !m->inode && m->path[0] != '[') {
        const struct object *generated = symbols_open(symbols, tid, m, &(uint64_t){ 0 });
        struct finding f = { regs.rip, .spent_ns = -clock_ns(CLOCK_THREAD_CPUTIME_ID) };
        symbols_generated_at(symbols, tid, generated, regs.rip,
                             (struct entry_hint){ regs.rdi, regs.rbp }, &f.code);
        f.spent_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
        vector_push(&findings, f);
    }
    ptrace(PTRACE_DETACH, tid, NULL, (long)(status >> 16 ? 0 : WSTOPSIG(status)));
}

static int probe_generated(pid_t pid, size_t wanted)
{
    struct pid_list threads = { 0 };
    if (!symbols_knows_bounds(symbols, pid, symbols_object(symbols, 0)))
        return 1;
    while (findings.count < wanted && proc_threads(pid, &threads) == 0) {
        struct maps maps;
        maps_read(pid, &maps, NULL);
        for (size_t i = 0; i < threads.pids.count; i++)
            look_at(threads.pids.items[i], &maps);
        maps_free(&maps);
        usleep(500);
    }
    vector_free(&threads.pids);
    kill(pid, SIGKILL);
    struct profile *p = profile_new();
    uint32_t *functions = name_findings(p);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *f = &findings.items[i];
        printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRId64 " %s\n", f->address, f->code.start,
               f->code.size, f->spent_ns / 1000, p->functions.items[functions[i]].name);
    }
    free(functions);
    profile_free(p);
    return 0;
}

int main(int argc, char **argv)
{
    symbols = own_symbols(NULL);
    int status = argc > 2 && strcmp(argv[1], "python") == 0 ? probe_python(argv + 2)
                 : argc == 4
                     ? probe_generated((pid_t)strtol(argv[2], NULL, 10), strtoul(argv[3], NULL, 10))
                     : 2;
    symbols_free(symbols);
    return status;
}
