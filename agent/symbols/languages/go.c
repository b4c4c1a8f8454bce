/* go.c - Go is compiled ahead of time, and its names and frames come from its own tables, as those
 * of C do. All that is left here is to say which Go it is. */
#include "agent/symbols/languages/runtime.h"

static int go_open(struct runtime *rt, struct error *err)
{
    (void)err;
    uint64_t string = rt->find(rt, "runtime.buildVersion"); /* "go1.19.8"; stripping removes it */
    uint64_t length = remote_word(rt->remote, string + 8);
    if (length > 2 && length < sizeof rt->version)
        remote_text(rt->remote, remote_word(rt->remote, string) + 2, rt->version, length - 1);
    return 0;
}

const struct runtime_kind go_kind = {
    .name = "Go",
    .mark = "runtime.gopanic",
    .shows = "Go functions are shown by name with their callers, also in a stripped program; a "
             "function that was inlined counts as part of its caller",
    .open = go_open,
};
