/* valgrind_names.c - where Valgrind names things otherwise than we do. */
#include <string.h>

#include "schema/formats/callgrind.h"
#include "schema/formats/text.h"

/* Our name for code without a symbol is OBJECT+0xOFFSET. */
static bool is_nameless(const struct profile_function *f)
{
    const char *offset = strrchr(f->name, '+');
    return offset && strncmp(offset, "+0x", 3) == 0 &&
           offset[3 + strspn(offset + 3, "0123456789abcdef")] == '\0';
}

static bool is_below_main(const char *name)
{
    return strcmp(name, "_start") == 0 || strcmp(name, "__libc_start_call_main") == 0 ||
           strcmp(name, "__libc_start_main") == 0;
}

static void rename_function(struct profile *p, struct profile_function *f,
                            const struct file_options *o, bool by_address)
{
    if (!o->show_below_main && is_below_main(f->name)) {
        f->name = profile_string(p, "(below main)");
    } else if (is_nameless(f)) {
        char *name = xasprintf("0x%016jx", (uintmax_t)f->address);
        f->name = profile_string(p, by_address ? name : PROFILE_UNKNOWN);
        free(name);
    }
}

struct profile *valgrind_select(const struct profile *p, const struct file_options *o,
                                const struct valgrind_dump *dump)
{
    struct profile *chosen = profile_select(p, dump->pid, dump->tid);
    for (size_t i = 1; i < chosen->functions.count; i++)
        rename_function(chosen, &chosen->functions.items[i], o, o->tool != TOOL_CACHEGRIND);
    if (*chosen->parts.items[0]->command)
        chosen->meta.command = chosen->parts.items[0]->command;
    return chosen;
}

static void put_description(struct buffer *out, const char *topic, const char *text)
{
    if (!*text)
        return;
    buffer_printf(out, "desc: %s: ", topic);
    text_put_name(out, text, "");
    text_put(out, "\n");
}

void valgrind_put_descriptions(const struct profile *p, struct buffer *out)
{
    if (p->meta.flags & PROFILE_SAMPLED)
        buffer_printf(out, "desc: Sampled: %jd samples; every figure is an estimate\n",
                      (intmax_t)p->meta.samples);
    put_description(out, "Note", p->meta.note);
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        put_description(out, "Remark", p->meta.remarks.items[i]);
}
