/* completion.c - `livegrind completion`: the catalog of commands as a script for bash or zsh. The
 * scripts only read: they never start a daemon. */
#include <string.h>

#include "ctl/catalog.h"
#include "ctl/help.h"

/* The options that help shows, up to a row of zeroes. The caller frees them. */
static struct flag *visible_flags(const struct command *c)
{
    VECTOR(struct flag) flags = { 0 };
    for (const struct flag_group *g = command_groups(c); g->flags; g++)
        for (const struct flag *f = g->flags; f->name; f++)
            if (f->help)
                vector_push(&flags, *f);
    vector_push(&flags, (struct flag){ 0 });
    return flags.items;
}

/* The first kind whose mark is in a command's operands, or in an option's value, applies. */
static const struct kind {
    const char *mark, *bash, *zsh;
} kinds[] = {
    { "PROGRAM", "-c", "_normal" },
    { "TARGET", "-W \"$(ps -e -o pid=)\"", "_pids" },
    { "PROFILE", "-f -W 'last last~1'", "_livegrind_profiles" },
    { "OLD NEW", "-f -W 'last last~1'", "_livegrind_profiles" },
    { "FILE", "-f", "_files" },
    { "DIR", "-d", "_files -/" },
    { "COMMAND", "-W \"$commands\"", "_livegrind_commands" },
    { 0 },
};

/* "yes|no" is a list of words, and "PID|NAME" is not. The caller frees them; NULL if it is not. */
static char *choices_of(const char *value)
{
    if (!strchr(value, '|') || value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-|")])
        return NULL;
    char *words = xstrdup(value);
    for (char *bar; (bar = strchr(words, '|'));)
        *bar = ' ';
    return words;
}

/* Prints what completes a value: arguments for compgen, or an action for _arguments. */
static void print_action(const char *value, bool zsh)
{
    char *words = choices_of(value);
    const struct kind *k = kinds;
    while (k->mark && !strstr(value, k->mark))
        k++;
    if (words)
        printf(zsh ? "(%s)" : "-W '%s'", words);
    else
        fputs(!k->mark ? (zsh ? " " : "-W ''") : zsh ? k->zsh : k->bash, stdout);
    free(words);
}

static void print_bash_command(const struct command *c)
{
    struct flag *flags = visible_flags(c);
    printf("    %s)\n        case $previous in\n", c->name);
    for (const struct flag *f = flags; f->name; f++) {
        if (!f->value || (f->implied && !strchr(f->value, '|')))
            continue;
        printf("        --%s%s", f->name, f->implied ? "=" : " | --");
        if (!f->implied)
            printf("%s=", f->name);
        if (f->letter)
            printf(" | -%c", f->letter);
        fputs(") action=(", stdout);
        print_action(f->value, false);
        puts(") ;;");
    }
    fputs("        *)\n            if [[ $current == -* ]]; then\n                action=(-W '",
          stdout);
    for (const struct flag *f = flags; f->name; f++) {
        printf("--%s ", f->name);
    }
    fputs("')\n            else\n                action=(", stdout);
    print_action(c->operands ? c->operands : "", false);
    puts(")\n            fi\n            ;;\n        esac\n        ;;");
    free(flags);
}

static void print_bash(void)
{
    fputs("# bash completion for livegrind, from \"livegrind completion bash\".\n"
          "_livegrind() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} "
          "action=(-f)\n"
          "    local commands='",
          stdout);
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        if (entry->command)
            printf("%s ", entry->command->name);
    }
    puts("--help --version'\n"
         "    # Bash makes three words of --name=value.\n"
         "    if [[ $current == = ]]; then\n"
         "        current='' previous+='='\n"
         "    elif [[ $previous == = ]]; then\n"
         "        previous=${COMP_WORDS[COMP_CWORD - 2]}=\n"
         "    fi\n"
         "    case ${COMP_WORDS[COMP_CWORD > 1]} in\n"
         "    \"${COMP_WORDS[0]}\") action=(-W \"$commands\") ;;");
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        if (entry->command)
            print_bash_command(entry->command);
    }
    puts("    esac\n"
         "    [[ ${action[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
         "    [[ ${action[0]} != -c || $current != */* ]] || action=(-f)\n"
         "    mapfile -t COMPREPLY < <(compgen \"${action[@]}\" -- \"$current\")\n"
         "}\n"
         "complete -F _livegrind livegrind");
}

/* Inside single quotes, and inside a specification of _arguments or _describe. */
static void print_zsh_text(const char *text)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
}

static void print_zsh_flag(const struct flag *f, bool letter)
{
    if (letter)
        printf("            '*-%c%s[", f->letter, f->value ? "+" : "");
    else
        printf("            '*--%s%s[", f->name, f->implied ? "=-" : f->value ? "=" : "");
    print_zsh_text(f->help);
    putchar(']');
    if (f->value) {
        fputs(f->implied ? "::" : ":", stdout);
        print_zsh_text(f->value);
        putchar(':');
        print_action(f->value, true);
    }
    puts("' \\");
}

static void print_zsh_command(const struct command *c)
{
    struct flag *flags = visible_flags(c);
    printf("    %s)\n        _arguments -S %s\\\n", c->name, c->stop_at_operand ? "-A '-*' " : "");
    for (const struct flag *f = flags; f->name; f++) {
        print_zsh_flag(f, false);
        if (f->letter)
            print_zsh_flag(f, true);
    }
    printf("            '*:%soperand:", c->stop_at_operand ? ":" : "");
    print_action(c->operands ? c->operands : "", true);
    puts("'\n        ;;");
    free(flags);
}

static void print_zsh(void)
{
    puts("#compdef livegrind\n"
         "# zsh completion for livegrind, from \"livegrind completion zsh\".\n\n"
         "_livegrind_profiles() {\n"
         "    _alternative 'stored:stored profile:(last last~1)' 'files:file:_files'\n"
         "}\n\n"
         "_livegrind_commands() {\n"
         "    local -a known=(");
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        if (!entry->command)
            continue;
        printf("        '%s:", entry->command->name);
        print_zsh_text(entry->command->summary);
        puts("'");
    }
    puts("    )\n    _describe command known\n}\n\n"
         "_livegrind() {\n"
         "    ((CURRENT > 2)) || { _livegrind_commands; return }\n"
         "    shift words\n    ((CURRENT--))\n    case $words[1] in");
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        if (entry->command)
            print_zsh_command(entry->command);
    }
    puts("    esac\n}\n\n"
         "if [[ $funcstack[1] == _livegrind ]]; then _livegrind \"$@\"; else compdef _livegrind "
         "livegrind; fi");
}

static int run(struct invocation *call, struct error *err)
{
    int rc = command_parse(call, NULL, err);
    if (rc < 0)
        return rc;
    const char *shell = call->operands.items[0];
    if (strcmp(shell, "bash") == 0)
        print_bash();
    else if (strcmp(shell, "zsh") == 0)
        print_zsh();
    else
        return error_set(err, ERROR_USAGE, "there is completion for bash and zsh, not '%s'", shell);
    return 0;
}

const struct command command_completion = {
    .name = "completion",
    .operands = "bash|zsh",
    .summary = "print the completion script for a shell",
    .description = "'make install' and the package install both scripts.",
    .examples = "source <(livegrind completion bash)",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
