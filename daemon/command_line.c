#include "daemon/command_line.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/flags.h"
#include "common/linux/process.h"
#include "daemon/handover.h"
#include "daemon/serve.h"

#define POOL_THREADS "16"

struct settings {
    bool system, user, check, help, version, on_demand;
    const char *config, *resume;
};

#define SETTING(name, value, help, parse, field, ...) \
    FLAG(name, value, help, parse, struct settings, field, __VA_ARGS__)

static const struct flag flags[] = {
    SETTING("system", NULL, "use /etc, /run, /var/lib and /var/spool", flag_bool, system),
    SETTING("user", NULL, "use the user's XDG folders (the default)", flag_bool, user),
    SETTING("config", "FILE", "read this instead of livegrind.conf", flag_text, config,
            .letter = 'c'),
    SETTING("check", NULL, "check the configuration, and exit", flag_bool, check),
    SETTING("version", NULL, "print the version", flag_bool, version),
    SETTING("help", NULL, "print this", flag_bool, help, .letter = 'h'),
    /* How `livegrind` starts it. */
    SETTING("on-demand", NULL, NULL, flag_bool, on_demand),
    /* How it starts itself: see daemon/handover.h. */
    SETTING("resume", "LOCK,SOCKET", NULL, flag_text, resume),
    { 0 },
};

static int print_help(void)
{
    puts("Usage: livegrindd [OPTIONS]\n"
         "       livegrindd --check [FILE]\n\n"
         "Keeps livegrind's profiles, and passes commands to its agents. With LIVEGRIND_HOME=DIR,\n"
         "its socket, database, spool and livegrind.conf are in DIR. SIGHUP reloads.\n");
    for (const struct flag *flag = flags; flag->name; flag++)
        if (flag->help)
            printf("  --%-7s %-5s %s\n", flag->name, flag->value ?: "", flag->help);
    return 0;
}

static int find_paths(const struct settings *s, struct paths *paths, struct error *err)
{
    enum paths_scope scope = paths_config_scope();
    if (s->system)
        scope = PATHS_SYSTEM;
    else if (scope == PATHS_SYSTEM && (s->user || !s->check))
        scope = PATHS_USER; /* nobody becomes the system's daemon unasked */
    int rc = paths_find(paths, scope, err);
    if (rc == 0 && s->config && !realpath(s->config, paths->config))
        return error_set(err, errno, "cannot read %s: %m", s->config);
    return rc;
}

static int check(const struct paths *paths, char **argv, const struct fleet_ops *ops,
                 struct error *err)
{
    struct config *config;
    int rc = serve_load_config(paths->config, ops, &config, err);
    if (rc < 0)
        return rc;
    if (!ops && handover_is_needed(config))
        return handover_restart(argv, err);
    printf("%s: %s\n", paths->config,
           access(paths->config, F_OK) == 0 ? "ok" : "there is none, so the defaults apply");
    config_free(config);
    return 0;
}

/* The command that started us waits for the half that leaves here, and so has no child left. */
static int leave_parent(struct error *err)
{
    pid_t child = fork();
    if (child > 0)
        _exit(0);
    if (child < 0 || chdir("/") < 0)
        return error_set(err, errno, "cannot start: %m");
    return 0;
}

static void prepare_process(void)
{
    process_allow_more_files();
    /* One heap, which stays warm under load and is trimmed every second. malloc_trim() cannot
     * shrink the further ones that threads would get. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a write past the limit then fails like any other */
    setenv("UV_THREADPOOL_SIZE", POOL_THREADS, true);
}

static int run(struct settings *s, const word_list *operands, char **argv,
               const struct fleet_ops *ops, struct error *err)
{
    static struct paths paths;
    if (s->help)
        return print_help();
    if (s->version)
        return puts("livegrindd " LIVEGRIND_VERSION) < 0 ? error_set(err, EIO, "%m") : 0;
    if (operands->count > (size_t)s->check)
        return error_set(err, ERROR_USAGE, "unexpected argument '%s'; see 'livegrindd --help'",
                         operands->items[s->check]);
    if (operands->count)
        s->config = operands->items[0];
    if (!ops && !s->check && !s->on_demand && handover_is_managed())
        return handover_restart(argv, err);
    prepare_process();
    int rc = find_paths(s, &paths, err);
    if (rc < 0 || s->check)
        return rc < 0 ? rc : check(&paths, argv, ops, err);
    if (s->on_demand && !s->resume && (rc = leave_parent(err)) < 0)
        return rc;
    return serve(&(struct serve_plan){ &paths, ops, s->resume, s->on_demand }, err);
}

int command_line_run(char **argv, const struct fleet_ops *ops)
{
    static const struct flag_group groups[] = { { .flags = flags }, { 0 } };
    struct settings settings = { 0 };
    word_list operands = { 0 };
    struct error err;
    int rc = flags_parse(groups, &settings, argv + 1, false, &operands, &err);
    if (rc == 0)
        rc = run(&settings, &operands, argv, ops, &err);
    vector_free(&operands);
    if (rc < 0)
        fprintf(stderr, "%s: %s\n", settings.on_demand ? "cannot start the daemon" : "livegrindd",
                err.message);
    return rc == -ERROR_USAGE ? 2 : rc < 0;
}
