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

/* Valgrind's name for f, or NULL if it is ours. The caller frees it. */
static char *their_name(const struct profile_function *f, const struct file_options *o)
{
    if (!o->show_below_main && is_below_main(f->name))
        return xstrdup("(below main)");
    if (!is_nameless(f))
        return NULL;
    return o->tool == TOOL_CACHEGRIND ? xstrdup(PROFILE_UNKNOWN)
                                      : xasprintf("0x%016jx", (uintmax_t)f->address);
}

static void describe_times(struct profile *p)
{
    int wall = profile_find_event(p, "sysTime"), cpu = profile_find_event(p, "sysCpuTime");
    if (wall >= 0) {
        const char *ours = p->events[wall].description;
        p->events[wall].description = strstr(ours, "nano")    ? "sysTime (elapsed ns)"
                                      : strstr(ours, "micro") ? "sysTime (elapsed us)"
                                                              : "sysTime (elapsed ms)";
    }
    if (cpu >= 0)
        p->events[cpu].description = "sysCpuTime (system cpu ns)";
}

struct profile *valgrind_select(const struct profile *p, const struct file_options *o,
                                const struct valgrind_dump *dump)
{
    /* Renaming comes first, so that functions which get the same name become one. */
    struct profile renamed = *p;
    char **names = xcalloc(p->functions.count, sizeof *names);
    renamed.functions.items = xcalloc(p->functions.count, sizeof *renamed.functions.items);
    for (size_t i = 0; i < p->functions.count; i++) {
        renamed.functions.items[i] = p->functions.items[i];
        if ((names[i] = their_name(&p->functions.items[i], o)))
            renamed.functions.items[i].name = names[i];
    }
    struct profile *chosen = profile_select(&renamed, dump->pid, dump->tid);
    describe_times(chosen);
    if (*chosen->parts.items[0]->command)
        chosen->meta.command = chosen->parts.items[0]->command;

    for (size_t i = 0; i < p->functions.count; i++)
        free(names[i]);
    free(names);
    free(renamed.functions.items);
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
    for (size_t i = 0; i < p->meta.gaps.count; i++)
        put_description(out, "Incomplete", p->meta.gaps.items[i]);
    if (p->meta.flags & PROFILE_SAMPLED)
        buffer_printf(out, "desc: Sampled: %jd samples; every figure is an estimate\n",
                      (intmax_t)p->meta.samples);
    put_description(out, "Note", p->meta.note);
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        put_description(out, "Remark", p->meta.remarks.items[i]);
}
