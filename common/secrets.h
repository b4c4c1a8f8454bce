/* secrets.h - passwords in command lines, which are kept as words with spaces between them. */
#ifndef COMMON_SECRETS_H
#define COMMON_SECRETS_H

#include "common/buffer.h"

/* Adds a word to a command line. A space within a secret gets a backslash, or secrets_mask() would
 * take it for the secret's end. */
void secrets_add_word(struct buffer *line, const char *word, size_t length);

/* A copy with *** for each secret. The caller frees it. A secret is
 *   - the value of a name like password, token or api-key: --NAME V, NAME=V, NAME: V;
 *   - the password in USER:PASSWORD@HOST;
 *   - the value of a well-known program's password option, as in redis-cli -a V. */
char *secrets_mask(const char *line);

#endif
