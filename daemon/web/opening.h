/* opening.h - from what a page calls a profile to what that means now. */
#ifndef DAEMON_WEB_OPENING_H
#define DAEMON_WEB_OPENING_H

#include "daemon/web/web.h"

struct study;

/* With a stamp other than "", only the profile that has it will do. The caller returns *out to the
 * shelf, also after a failure. */
int opening_find(struct web *web, const char *reference, const char *stamp, struct study **out,
                 struct error *err);
/* Whether a reference may mean other profiles a moment later, as `last` and selectors do. */
bool opening_moves(const struct study *study);
/* Takes a profile that a page has sent, and gives the reference to it. The caller frees that. */
char *opening_add_upload(struct web *web, const char *name, struct profile *p);

#endif
