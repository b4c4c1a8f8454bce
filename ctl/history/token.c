/* token.c - `livegrind token`: makes, lists and revokes a hub's tokens, in the hub's token file. */
#include <string.h>
#include <unistd.h>

#include "common/json.h"
#include "ctl/command.h"
#include "ctl/view/grid.h"
#include "schema/options/config.h"
#include "schema/protocol/paths.h"
#include "schema/protocol/tokens.h"

struct settings {
    const char *scope, *file;
    bool list, revoke;
};

static const struct flag flags[] = {
    FLAG("scope", "read|write", "to query the hub, or to send it profiles", flag_text,
         struct settings, scope),
    FLAG("list", NULL, "list the names and scopes", flag_bool, struct settings, list),
    FLAG("revoke", NULL, "remove every token called NAME", flag_bool, struct settings, revoke),
    FLAG("file", "FILE", "use this file, not the configured one", flag_text, struct settings, file),
    { 0 },
};

static int load_hub_config(struct config **config, struct error *err)
{
    struct paths paths;
    int rc = paths_find(&paths, paths_config_scope(), err);
    if (rc == 0)
        paths_create_config_folder(&paths);
    return rc < 0 ? rc : config_load(paths.config, config, err);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(((const struct token *)left)->name, ((const struct token *)right)->name);
}

static int list(const char *file, bool json, struct error *err)
{
    token_list tokens;
    int rc = tokens_load(file, &tokens, err);
    struct grid g = { 0 };
    cJSON *rows = cJSON_CreateArray();
    if (tokens.count)
        qsort(tokens.items, tokens.count, sizeof *tokens.items, compare_names);
    grid_column(&g, COLUMN_TEXT, "Name");
    grid_column(&g, COLUMN_TEXT, "Scope");
    for (const struct token *t = tokens.items; t < tokens.items + tokens.count; t++) {
        cJSON *row = json_append_object(rows);
        json_add_string(row, "name", t->name);
        json_add_string(row, "scope", token_scope_name(t->scope));
        grid_text(&g, "%s", t->name);
        grid_text(&g, "%s", token_scope_name(t->scope));
    }
    if (rc == 0 && json)
        json_print(stdout, rows);
    else if (rc == 0 && tokens.count)
        grid_print(&g, stdout);
    else if (rc == 0)
        printf("%s holds no token.\n", file);
    cJSON_Delete(rows);
    tokens_free(&tokens);
    return rc;
}

static int add(const char *file, const char *name, enum token_scope scope, bool json,
               struct error *err)
{
    char *secret = NULL;
    int rc = tokens_add(file, name, scope, &secret, err);
    cJSON *result = cJSON_CreateObject();
    json_add_string(result, "name", name);
    json_add_string(result, "scope", token_scope_name(scope));
    json_add_string(result, "token", secret);
    if (rc == 0 && json)
        json_print(stdout, result);
    else if (rc == 0)
        puts(secret);
    if (rc == 0 && isatty(STDOUT_FILENO))
        terminal_message("copy it now; %s keeps only its hash", file);
    cJSON_Delete(result);
    free(secret);
    return rc;
}

static int check_usage(const struct settings *s, const char *name, struct error *err)
{
    if (s->list + s->revoke + (s->scope != NULL) != 1 || !name != s->list)
        return error_set(err, ERROR_USAGE,
                         "give NAME --scope read, NAME --scope write, NAME --revoke, or --list");
    if (s->scope && !token_scope_named(s->scope))
        return error_set(err, ERROR_USAGE, "--scope is read or write, not '%s'", s->scope);
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    struct config *config = NULL;
    int rc = command_parse(call, &s, err);
    const char *name = call->operands.count ? call->operands.items[0] : NULL;
    if (rc < 0 || (rc = check_usage(&s, name, err)) < 0 ||
        (!s.file && (rc = load_hub_config(&config, err)) < 0))
        return rc;
    const char *file = config ? config->hub.token_file : s.file;
    if (s.list)
        rc = list(file, call->json, err);
    else if (s.revoke)
        rc = tokens_revoke(file, name, err);
    else
        rc = add(file, name, token_scope_named(s.scope), call->json, err);
    config_free(config);
    return rc;
}

const struct command command_token = {
    .name = "token",
    .operands = "[NAME]",
    .summary = "make, list or revoke a hub's tokens",
    .description = "Run it on the hub, which needs no reload. The token is printed once, and only "
                   "its hash is kept, in a file that hubs can share. A write token cannot read.",
    .examples = "livegrind token web-17 --scope write\nlivegrind token alice --scope read\n"
                "livegrind token alice --revoke",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 }, { 0 } },
    .max_operands = 1,
    .json = true,
    .run = run,
};
