/* main.c - livegrind-agent, which serves one target. docs/internals/agent.md says how it is
 * started. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/tracer/session/session.h"
#include "common/linux/process.h"
#include "schema/protocol/agent.h"

static const char usage[] =
    "livegrind-agent is started by livegrind and by liblivegrind.so; see 'livegrind --help'\n";

static void on_starter_gone(void *context)
{
    struct session *s = context;
    const struct error unused = { ECANCELED, "the agent was never started" };
    s->starter = NULL;
    if (s->phase == SESSION_NEW)
        session_abandon(s, &unused);
    else if (s->tied)
        session_finish(s, "detach");
    else
        session_notice_change(s);
}

static bool serve_starter(struct session *s)
{
    static const struct connection_handlers handlers = { .on_request = commands_from_starter,
                                                         .on_close = on_starter_gone };
    struct stat starter;
    if (fstat(AGENT_STARTER_FD, &starter) < 0 || !S_ISSOCK(starter.st_mode))
        return false;
    s->starter = connection_open(s->loop, AGENT_STARTER_FD, &handlers, s);
    return true;
}

/* A preloaded process waits until its agent has taken hold, or has said why it cannot. */
static void serve_preloaded(struct session *s, const char *pid, const char *arena_fd)
{
    struct error err;
    s->pid = (pid_t)strtol(pid, NULL, 10);
    s->claim_fd = AGENT_CLAIM_FD;
    listen(s->claim_fd, SOMAXCONN); /* again, so that it names this process as its holder */
    s->arena_fd = arena_fd ? (int)strtol(arena_fd, NULL, 10) : -1;
    if (options_parse_text(s->options, getenv("LIVEGRIND_OPTS") ?: "", &err) < 0)
        session_abandon(s, &err);
    else
        session_start(s, arena_fd ? ORIGIN_ADOPT : ORIGIN_ATTACH);
    if (s->failure.code)
        dprintf(AGENT_GO_FD, "%s", s->failure.message);
    close(AGENT_GO_FD);
}

/* An agent holds descriptors for each thread, process and object of its target. */
static void prepare_process(void)
{
    process_allow_more_files();
    const char *home = getenv("LIVEGRIND_HOME");
    if (home && *home && *home != '/') { /* the session leaves this directory */
        char *here = getcwd(NULL, 0), *absolute = xasprintf("%s/%s", here ?: "", home);
        setenv("LIVEGRIND_HOME", absolute, true);
        free(absolute);
        free(here);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (int fd = AGENT_STARTER_FD; fd < AGENT_FD_LIMIT; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
}

int main(int argc, char **argv)
{
    static struct session session;
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("livegrind-agent " LIVEGRIND_VERSION) < 0;

    prepare_process();
    session_init(&session, uv_default_loop());
    if (argc >= 3 && strcmp(argv[1], "--preloaded") == 0) {
        serve_preloaded(&session, argv[2], argv[3]);
    } else if (argc != 1 || !serve_starter(&session)) {
        fputs(usage, stderr);
        return 2;
    }
    uv_run(session.loop, UV_RUN_DEFAULT);
    symbols_free(session.symbols);
    _exit(session.failure.code ? EXIT_FAILURE : EXIT_SUCCESS);
}
