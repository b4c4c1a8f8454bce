/* substitution.h - "s/old/new/", as --mod-filename and --mod-funcname take it. */
#ifndef CTL_COMPAT_SUBSTITUTION_H
#define CTL_COMPAT_SUBSTITUTION_H

#include "common/error.h"

struct substitution;

/* Perl's syntax: any delimiter, the flags g and i, and $1 or \1 in the new text. Frees an earlier
 * *out. */
int substitution_parse(const char *expression, struct substitution **out, struct error *err);
/* A copy of text with the substitution made, if s is not NULL. The caller frees it. */
char *substitution_apply(const struct substitution *s, const char *text);
/* Accepts NULL. */
void substitution_free(struct substitution *s);

#endif
