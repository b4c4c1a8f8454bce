#include "ctl/compat/valgrind_options.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "ctl/compat/compat.h"

enum { MAX_RC_FILE = 1 << 20 };

/* All of these lists are patterns for fnmatch(). These three go to options_set() as they are. */
static const char for_both_tools[] =
    "@(cache-sim|branch-sim|I1|D1|LL|L2|trace-children|trace-children-skip|"
    "trace-children-skip-by-arg|child-silent-after-fork|demangle|time-stamp|show-below-main|"
    "extra-debuginfo-path)";
static const char for_cachegrind[] = "@(cachegrind-out-file|instr-at-start)";
static const char for_callgrind[] =
    "@(callgrind-out-file|instr-atstart|collect-@(atstart|systime|bus|jumps|alloc)|toggle-collect|"
    "dump-@(line|instr|before|after|every-bb|bb|bbs)|compress-@(strings|pos|mangled)|combine-dumps|"
    "zero-before|separate-@(threads|callers*|recs*)|skip-@(plt|direct-rec)|fn-@(skip|group*)|"
    "obj-skip|simulate-@(cache|wb|hwpref|sectors)|trace-jump|cacheuse|mangle-names|pop-on-jump|ct-"
    "v*)";

#define YES_NO "@(yes|no)"
#define NUMBER "@(?(-)+([0-9])|0x+([0-9a-fA-F]))"

/* These tune Valgrind's own machinery or its error reports, or ask for what we do anyway. */
static const struct {
    const char *names, *values;
} without_effect[] = {
    { "@(error-exitcode|num-callers|max-stackframe|main-stacksize|max-threads|alignment|"
      "redzone-size|num-transtab-sectors|avg-transtab-entry-size|valgrind-stacksize|"
      "merge-recursive-frames|aspace-minaddr|input-fd)",
      NUMBER },
    { "@(read-inline-info|read-var-info|error-limit|run-libc-freeres|run-cxx-freeres|"
      "keep-debuginfo|default-suppressions|exit-on-first-error|show-error-list|sigill-diagnostics|"
      "command-line-only|dsymutil)",
      YES_NO },
    { "@(tool|suppressions|sim-hints|soname-synonyms|error-markers)", "*" },
    { "fair-sched", "@(yes|no|try)" },
    { "gen-suppressions", "@(yes|no|all)" },
    { "smc-check", "@(none|stack|all|all-non-file)" },
};

/* These are refused, unless they have the value that describes livegrind. */
static const char not_implemented[] =
    "@(log-socket|vgdb-*|fullpath-after|vex-*|px-*|enable-debuginfod|scheduling-quantum|xml*|"
    "track-fds|modify-fds|xtree-*|debuginfo-server|allow-mismatched-debuginfo|kernel-variant|"
    "show-emwarns|require-text-symbol|unw-stack-*|resync-filter|stats|sanity-level|allow-file-caps|"
    "cycle-estimation)";
static const char already_so[] =
    "--@(vex-guest-chase=no|vex-iropt-level=0|xml=no|track-fds=no|cycle-estimation=no)";

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static void add_words(word_list *words, const char *text)
{
    static const char blanks[] = " \t\r\n";
    while (*(text += strspn(text, blanks))) {
        size_t length = strcspn(text, *text == '#' ? "\n" : blanks);
        if (*text != '#')
            vector_push(words, xasprintf("%.*s", (int)length, text));
        text += length;
    }
}

static void add_file(word_list *words, const char *path)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct buffer text = { 0 };
    if (file_read(path, MAX_RC_FILE, &text, NULL) == 0)
        add_words(words, text.data + (strncmp(text.data, byte_order_mark, 3) == 0 ? 3 : 0));
    buffer_free(&text);
}

/* The current folder may be anybody's, and options name files to write. */
static void add_local_file(word_list *words, const char *home_file)
{
    struct stat local, home;
    if (stat(".valgrindrc", &local) < 0 ||
        (stat(home_file, &home) == 0 && home.st_ino == local.st_ino && home.st_dev == local.st_dev))
        return;
    if (S_ISREG(local.st_mode) && local.st_uid == geteuid() && !(local.st_mode & S_IWOTH))
        add_file(words, ".valgrindrc");
    else
        fputs("valgrind: ./.valgrindrc was not read: it must be a regular file of yours that "
              "others cannot write\n",
              stderr);
}

void valgrind_call_init(struct valgrind_call *call, char **argv)
{
    *call = (struct valgrind_call){ .log_fd = STDERR_FILENO, .verbosity = 1 };
    options_init(&call->options);
    char **end = argv + 1;
    bool only_command_line = false;
    for (; *end && **end == '-' && strcmp(*end, "--") != 0; end++)
        only_command_line |= strcmp(*end, "--command-line-only=yes") == 0;
    call->program = end + (*end && strcmp(*end, "--") == 0);

    if (!only_command_line) {
        char *home_file = xasprintf("%s/.valgrindrc", getenv("HOME") ?: "/nonexistent");
        add_file(&call->words, home_file);
        add_words(&call->words, getenv("VALGRIND_OPTS") ?: "");
        add_local_file(&call->words, home_file);
        free(home_file);
    }
    for (char **word = argv + 1; word < end; word++)
        vector_push(&call->words, xstrdup(*word));
    for (size_t i = 0; i < call->words.count; i++)
        call->tool = compat_value(call->words.items[i], "--tool") ?: call->tool;
}

void valgrind_call_free(struct valgrind_call *call)
{
    for (size_t i = 0; i < call->words.count; i++)
        free(call->words.items[i]);
    vector_free(&call->words);
    options_free(&call->options);
}

static int bad_option(const char *word, const char *cause, struct error *err)
{
    return error_set(err, ERROR_USAGE, "Bad option: %s: %s", word, cause);
}

static int pass_on(struct valgrind_call *call, const char *word, const char *name,
                   const char *value, struct error *err)
{
    struct error cause;
    if (options_set(&call->options, name, value, &cause) == 0)
        return 0;
    const char *detail = strstr(cause.message, ": ");
    return bad_option(word, detail ? detail + 2 : cause.message, err);
}

static int set_vgdb(struct valgrind_call *call, const char *word, const char *value,
                    struct error *err)
{
    char *label = xasprintf(VGDB_LABEL "=%s", value);
    int rc = pass_on(call, word, "label", label, err);
    free(label);
    return rc;
}

/* Returns 1 if it is not one of those that this front end acts on. */
static int apply_own(struct valgrind_call *call, const char *word, const char *name,
                     const char *value, struct error *err)
{
    if (strcmp(name, "log-file") == 0) {
        call->log_file = strchr(word, '=') + 1;
        return *value ? 0 : bad_option(word, "the name is empty", err);
    }
    if (strcmp(name, "deterministic-rng") == 0) /* of CodSpeed's Valgrind */
        return pass_on(call, word, "repeatable", value, err);
    if (strcmp(name, "vgdb-prefix") == 0)
        return set_vgdb(call, word, value, err);
    if (strcmp(name, "vgdb") == 0 && !matches("@(yes|no|full)", value))
        return bad_option(word, "give yes, no or full", err);
    if (strcmp(name, "vgdb") == 0)
        return strcmp(value, "no") == 0 ? set_vgdb(call, word, VGDB_HIDDEN, err) : 0;
    if (strcmp(name, "log-fd") != 0)
        return 1;
    if (!matches(NUMBER, value))
        return bad_option(word, "give the number of an open descriptor", err);
    call->log_fd = (int)strtol(value, NULL, 0);
    call->log_file = NULL;
    return 0;
}

static int apply(struct valgrind_call *call, const char *word, const char *name, const char *value,
                 struct error *err)
{
    bool callgrind = call->options.files.tool == TOOL_CALLGRIND;
    int rc = value ? apply_own(call, word, name, value, err) : 1;
    if (rc <= 0)
        return rc;
    if ((matches(for_both_tools, name) ||
         matches(callgrind ? for_callgrind : for_cachegrind, name)) &&
        (value || strcmp(name, "pop-on-jump") == 0))
        return pass_on(call, word, name, value, err);
    for (size_t i = 0; value && i < COUNT_OF(without_effect); i++)
        if (matches(without_effect[i].names, name))
            return matches(without_effect[i].values, value)
                       ? 0
                       : bad_option(word, "that is not one of its values", err);
    if (matches(already_so, word))
        return 0;
    if (matches(not_implemented, name))
        return bad_option(word, "livegrind does not implement this; leave it out", err);
    return error_set(err, ERROR_USAGE, "Unknown option: %s", word);
}

/* "--[TOOL:]NAME[=VALUE]". Another tool's options are skipped; those of "livegrind" are our own. */
static int apply_long(struct valgrind_call *call, const char *word, struct error *err)
{
    char *copy = xstrdup(word + 2), *value = copy, *name = strsep(&value, "=");
    const char *tool = strchr(name, ':') ? strsep(&name, ":") : call->tool;
    int rc = 0;
    if (strcmp(tool, "livegrind") == 0)
        rc = pass_on(call, word, name, value, err);
    else if (strcmp(tool, call->tool) == 0)
        rc = apply(call, word, name, value, err);
    free(copy);
    return rc;
}

static int apply_word(struct valgrind_call *call, const char *word, struct error *err)
{
    if (matches("@(-q|--quiet)", word))
        call->verbosity--;
    else if (matches("@(-v|--verbose)", word))
        call->verbosity++;
    else if (strncmp(word, "--", 2) == 0)
        return apply_long(call, word, err);
    else if (strcmp(word, "-s") != 0)
        return error_set(err, ERROR_USAGE, "Unknown option: %s", word);
    return 0;
}

int valgrind_call_parse(struct valgrind_call *call, struct error *err)
{
    struct options *o = &call->options;
    bool callgrind = strcmp(call->tool, "callgrind") == 0;
    options_set(o, "valgrind-tool", call->tool, err);
    options_set(o, "trace-children", "no", err);
    options_set(o, callgrind ? "separate-recs" : "cache-sim", callgrind ? "2" : "yes", err);
    for (size_t i = 0; i < call->words.count; i++) {
        int rc = apply_word(call, call->words.items[i], err);
        if (rc < 0)
            return rc;
    }
    if (call->log_file)
        options_set(o, "valgrind-log", call->log_file, err);
    if (call->verbosity < 1)
        options_set(o, "quiet", "yes", err);
    if (!options_need_paths(o))
        options_set(o, "call-paths", "no", err);
    return options_finish(o, err);
}
