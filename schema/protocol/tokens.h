/* tokens.h - a hub's tokens. Their file holds only hashes, one "NAME SCOPE sha256:HEX" to a line,
 * so hubs can share it, and removing a line revokes a token. */
#ifndef SCHEMA_PROTOCOL_TOKENS_H
#define SCHEMA_PROTOCOL_TOKENS_H

#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"

enum token_scope { TOKEN_READ = 1 << 0, TOKEN_WRITE = 1 << 1 };

struct token {
    uint8_t hash[32];
    enum token_scope scope;
    char *name;
};

typedef VECTOR(struct token) token_list;

/* A missing file holds none. A mistake is reported with its line. The caller frees *out, also after
 * a failure. */
int tokens_load(const char *path, token_list *out, struct error *err);
void tokens_free(token_list *tokens);
/* The scope of a secret, or 0. */
unsigned tokens_scope(const token_list *tokens, const char *secret);

/* Adds a new token to the file. The caller frees *secret. */
int tokens_add(const char *path, const char *name, enum token_scope scope, char **secret,
               struct error *err);
/* Removes every token of that name. */
int tokens_revoke(const char *path, const char *name, struct error *err);

const char *token_scope_name(enum token_scope scope);
/* 0 if it is neither. */
enum token_scope token_scope_named(const char *name);
/* The first word of what was pasted or saved. The caller frees it. */
char *token_trim(const char *text);

#endif
