/* shorten.h - a function's name in little room. */
#ifndef CTL_VIEW_SHORTEN_H
#define CTL_VIEW_SHORTEN_H

/* As terminal_fit(). The name gives up, in this order: template arguments, parameters, its return
 * type and hash, its scope, and only then any of its own name. The caller frees it.
 */
char *shorten_name(const char *name, int columns);
/* The fewest columns in which it keeps all of its own name. */
int shorten_least_columns(const char *name);

#endif
