/* run.c - `livegrind run`. This process is the program's parent and the agent is its sibling, so
 * the program's exit status gets through whatever becomes of the agent. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/units.h"
#include "ctl/command.h"
#include "ctl/control/launch.h"
#include "ctl/control/program.h"
#include "ctl/control/receipt.h"
#include "ctl/terminal.h"
#include "ctl/view/summary.h"
#include "schema/formats/formats.h"

struct ending {
    int status; /* as from wait() */
    struct rusage usage;
};

/* Job control stops and continues the whole process group, this process with it. */
static sigset_t signals_to_pass(void)
{
    static const int kept[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        sigdelset(&set, kept[i]);
    return set;
}

/* What the terminal sends, the program has had too; but a hang-up goes to a session's leader alone.
 * What the program sends is meant for its parent or its group. */
static void pass_signal(pid_t program, const siginfo_t *info)
{
    if (info->si_code == SI_QUEUE && info->si_pid != program)
        sigqueue(program, info->si_signo, info->si_value);
    else if (info->si_code <= 0 ? info->si_pid != program
                                : info->si_signo == SIGHUP && getsid(0) == getpid())
        kill(program, info->si_signo);
}

static struct ending supervise(pid_t program, const sigset_t *signals)
{
    struct ending ending = { 0 };
    while (wait4(program, &ending.status, WNOHANG, &ending.usage) == 0) {
        siginfo_t info;
        if (sigwaitinfo(signals, &info) > 0)
            pass_signal(program, &info);
    }
    return ending;
}

/* Returns the pid, or 0 if the program did not start: *status and err then say why. */
static pid_t start_program(struct launch *l, const struct options *o, char **argv,
                           const sigset_t *mask, int *status, struct error *err)
{
    struct {
        int status;
        struct error err;
    } failure;
    int ends[2];
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0) {
        *status = error_set(err, errno, "cannot start %s: %m", argv[0]);
        return 0;
    }
    if (pid == 0) {
        sigaction(SIGCHLD, &on_child, NULL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        failure.status = launch_become(l, o, argv, true, &failure.err);
        _exit(write(ends[1], &failure, sizeof failure) < 0);
    }

    close(ends[1]);
    bool failed = TEMP_FAILURE_RETRY(read(ends[0], &failure, sizeof failure)) == sizeof failure;
    close(ends[0]);
    if (!failed)
        return pid;
    waitpid(pid, NULL, 0);
    *status = failure.status;
    *err = failure.err;
    return 0;
}

static int64_t ns_of(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

static int print_outcome(const cJSON *record, const struct buffer *body, bool quiet, bool json,
                         struct error *err)
{
    const cJSON *receipt = json_get(record, "dump");
    int64_t dumps = json_get_int(record, "dumps", 0);
    struct profile *p;
    if (!receipt)
        return 0;
    if (json) {
        json_print(stderr, receipt);
    } else if (quiet) {
        receipt_warn(receipt);
    } else if (profile_decode(body->data, body->size, &p, err) == 0) {
        summary_print(stderr, p);
        profile_free(p);
        fputc('\n', stderr);
        receipt_print(stderr, receipt);
        if (dumps > 1)
            fprintf(stderr,
                    "That is the last of %s dumps; each holds the counts since the one before.\n",
                    format_count(dumps).text);
    }
    return receipt_check(receipt, err);
}

static int collect(struct agent *agent, const struct ending *ending, const struct options *o,
                   bool json, struct error *err)
{
    cJSON *params = cJSON_CreateObject(), *result = NULL;
    struct buffer body = { 0 };
    json_add_int(params, "status", ending->status);
    json_add_int(params, "user_ns", ns_of(ending->usage.ru_utime));
    json_add_int(params, "system_ns", ns_of(ending->usage.ru_stime));
    cJSON_AddBoolToObject(params, "profile", !o->quiet && !json);

    progress_begin("Writing the profile");
    int rc = agent_call(agent, "agent.reaped", params, &result, &body, err);
    progress_end();
    agent_release(agent, rc == 0);
    if (rc == 0)
        rc = print_outcome(result, &body, o->quiet, json, err);
    cJSON_Delete(result);
    buffer_free(&body);
    return rc;
}

/* Ends this process by the signal that ended the program, without a core file of its own. */
static int die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}

static int run_program(const struct options *o, const char *path, char **argv, bool json,
                       struct error *err)
{
    struct launch l = { 0 };
    int rc = launch_prepare(&l, path, STDERR_FILENO, false, err);
    if (rc < 0)
        return rc;

    sigset_t signals = signals_to_pass(), mask;
    sigprocmask(SIG_BLOCK, &signals, &mask);
    pid_t program = start_program(&l, o, argv, &mask, &rc, err);
    close(l.go_fd);
    if (!program) {
        agent_release(&l.agent, true);
        if (rc > 0)
            terminal_message("%s", err->message);
        return rc;
    }
    /* A reader or writer at the other end must see the program close these. */
    close(STDIN_FILENO);
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDOUT_FILENO);

    struct ending ending = supervise(program, &signals);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    rc = collect(&l.agent, &ending, o, json, err);
    if (rc < 0)
        terminal_message("%s", err->message);
    if (WIFSIGNALED(ending.status))
        return die_of(WTERMSIG(ending.status));
    return WEXITSTATUS(ending.status) ?: rc < 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct options o;
    options_init(&o);
    int rc = command_parse(call, &o, err);
    if (rc == 0)
        rc = options_finish(&o, err);
    char *path = NULL;
    if (rc == 0 && (rc = program_find(call->operands.items[0], &path, err)) != 0)
        terminal_message("%s", err->message);
    else if (rc == 0)
        rc = run_program(&o, path, call->operands.items, call->json, err);
    free(path);
    options_free(&o);
    return rc;
}

const struct command command_run_program = {
    .name = "run",
    .operands = "[--] PROGRAM [ARG...]",
    .summary = "profile a program from its first instruction to its last",
    .description =
        "Follows forks and execs into one profile. The program keeps its input, output, terminal "
        "and exit status; totals and the hottest functions go to standard error. The profile is "
        "stored, or with -o written to a file, which needs no daemon.",
    .examples = "livegrind run ./primes 100000\n"
                "livegrind run --cache-sim=yes --branch-sim=yes -o sort.lg -- sort -n data.txt",
    .groups = option_groups,
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .stop_at_operand = true,
    .run = run,
};
