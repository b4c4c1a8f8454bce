/* remote.c - `livegrind -H`: runs a command on other hosts, over ssh. One host gets our terminal;
 * several run at once, and their output is shown host by host. */
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "common/json.h"
#include "ctl/command.h"
#include "ctl/terminal.h"

#define AT_ONCE 64
#define OUTPUT_LIMIT (1u << 30)
#define SSH_FAILED 255
#define SHELL_NOT_FOUND 127

struct host {
    const char *name; /* [USER@]HOST[:PORT] */
    pid_t pid;
    int output[2]; /* what it writes to 1 and 2, if there are several hosts */
};

struct errand {
    VECTOR(struct host) hosts;
    struct buffer command; /* for the remote shell */
    cJSON *results;        /* with --json and several hosts */
};

static void append_quoted(struct buffer *line, const char *word)
{
    buffer_append(line, " '", 2);
    for (; *word; word++)
        buffer_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_append(line, "'", 1);
}

/* ssh takes a port only in a URL. An IPv6 address has several colons, and brackets before a port.
 */
static char *destination_of(const char *name)
{
    const char *colon = strrchr(name, ':');
    bool has_port = colon && colon != name && (colon == strchr(name, ':') || colon[-1] == ']');
    return xasprintf("%s%s", has_port ? "ssh://" : "", name);
}

/* Like GIT_SSH_COMMAND, LIVEGRIND_SSH may hold arguments, so a shell reads it; ours are only
 * passed. */
static int start(const struct errand *e, struct host *h, struct error *err)
{
    bool alone = e->hosts.count == 1;
    const char *mode = !alone ? "-n -T -oBatchMode=yes -oConnectTimeout=15"
                       : isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? "-t -oLogLevel=ERROR"
                                                                       : "-T";
    char *script = xasprintf("exec %s -x %s -- \"$@\"", getenv("LIVEGRIND_SSH") ?: "ssh", mode);
    char *destination = destination_of(h->name);
    char *argv[] = { "sh", "-c", script, "livegrind", destination, e->command.data, NULL };

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int rc = 0;
    for (int i = 0; !alone && i < 2; i++) {
        h->output[i] = memfd_create("livegrind-output", MFD_CLOEXEC);
        rc = rc ?: posix_spawn_file_actions_adddup2(&actions, h->output[i], STDOUT_FILENO + i);
    }
    rc = rc ?: posix_spawn(&h->pid, "/bin/sh", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(destination);
    free(script);
    return rc ? error_set(err, rc, "cannot start ssh for %s: %s", h->name, strerror(rc)) : 0;
}

static struct buffer take_output(int fd)
{
    struct buffer text = { 0 };
    struct error ignored;
    lseek(fd, 0, SEEK_SET);
    file_read_fd(fd, "output", OUTPUT_LIMIT, &text, &ignored);
    close(fd);
    return text;
}

static void print_lines(FILE *out, const char *host, char *text)
{
    while (text && *text) {
        char *line = strsep(&text, "\n");
        line[strcspn(line, "\r")] = '\0';
        fprintf(out, "%s: ", host);
        terminal_print(out, line, TERMINAL_UNLIMITED);
        fputc('\n', out);
    }
    fflush(out);
}

static void show_output(struct errand *e, const struct host *h, int status)
{
    struct buffer output = take_output(h->output[0]), errors = take_output(h->output[1]);
    if (e->results) {
        struct error ignored;
        cJSON *entry = json_append_object(e->results), *result;
        json_add_string(entry, "host", h->name);
        json_add_int(entry, "status", status);
        if (json_parse(output.data, output.size, &result, &ignored) == 0)
            json_set(entry, "result", result);
        json_add_string(entry, "error", errors.size ? errors.data : NULL);
    } else {
        print_lines(stdout, h->name, output.data);
    }
    print_lines(stderr, h->name, errors.data);
    buffer_free(&output);
    buffer_free(&errors);
}

/* Returns the command's exit status, or 1 if it never ran. */
static int finish(struct errand *e, const struct host *h)
{
    int raw = -1;
    waitpid(h->pid, &raw, 0);
    int status = WIFEXITED(raw) ? WEXITSTATUS(raw) : SSH_FAILED;
    if (e->hosts.count > 1)
        show_output(e, h, status == SSH_FAILED ? EXIT_FAILURE : status);
    if (status == SHELL_NOT_FOUND)
        terminal_message(
            "%s: if livegrind is not on the PATH there, set LIVEGRIND_REMOTE to its path", h->name);
    if (status == SSH_FAILED)
        terminal_message("%s: ssh failed; check that 'ssh %s true' works", h->name, h->name);
    return status == SSH_FAILED ? EXIT_FAILURE : status;
}

static int run_everywhere(struct errand *e, struct error *err)
{
    int worst = 0;
    for (size_t started = 0, done = 0; done < e->hosts.count; done++) {
        for (; started < e->hosts.count && started < done + AT_ONCE; started++)
            if (start(e, &e->hosts.items[started], err) < 0)
                return -err->code;
        int status = finish(e, &e->hosts.items[done]);
        worst = status > worst ? status : worst;
    }
    if (e->results)
        json_print(stdout, e->results);
    return worst;
}

static int read_hosts(struct errand *e, char *list, struct error *err)
{
    for (char *name; (name = strsep(&list, ", \t\r\n"));) {
        if (*name == '-')
            return error_set(err, ERROR_USAGE, "'%s' is not a host", name);
        if (*name)
            vector_push(&e->hosts, (struct host){ .name = name });
    }
    return e->hosts.count ? 0 : error_set(err, ERROR_USAGE, "-H needs at least one host");
}

static int run(struct invocation *call, struct error *err)
{
    struct errand e = { 0 };
    int rc = command_parse(call, NULL, err);
    if (rc < 0)
        return rc;
    rc = read_hosts(&e, call->operands.items[0], err);
    buffer_printf(&e.command, "%s", getenv("LIVEGRIND_REMOTE") ?: "livegrind");
    for (char **word = call->operands.items + 1; *word; word++) {
        append_quoted(&e.command, *word);
        if (strcmp(*word, "--json") == 0 && e.hosts.count > 1 && !e.results)
            e.results = cJSON_CreateArray();
    }
    if (rc == 0)
        rc = run_everywhere(&e, err);
    cJSON_Delete(e.results);
    buffer_free(&e.command);
    vector_free(&e.hosts);
    return rc;
}

const struct command command_remote = {
    .name = "-H",
    .operands = "[USER@]HOST[:PORT][,...] COMMAND...",
    .summary = "run a command on other hosts, over ssh",
    .description =
        "Several hosts are served at once: each line is printed after its host's name, and "
        "--json gives one array. The exit status is the highest of theirs.\n"
        "LIVEGRIND_SSH replaces the ssh command, and LIVEGRIND_REMOTE the livegrind "
        "command at the other end, as in 'sudo livegrind'.",
    .examples = "livegrind -H web-17 attach redis-server --for 10s\nlivegrind -H "
                "ops@web-17,ops@web-18 off --all",
    .min_operands = 2,
    .max_operands = OPERANDS_ANY,
    .stop_at_operand = true,
    .run = run,
};
