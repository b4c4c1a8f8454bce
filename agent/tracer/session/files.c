/* files.c - the files and the log that Callgrind or Cachegrind would have left.
 *
 * Dump k of a process goes to BASE.k and its last to BASE, with -NN after that for each thread when
 * they are kept apart. Cachegrind has only the last, so the earlier dumps are added to it. */
#include "agent/tracer/session/files.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"
#include "schema/formats/valgrind.h"
#include "schema/options/file_names.h"

struct thread_file {
    int32_t tid; /* 0 for the whole process */
    uint32_t names_used;
};

struct process_files {
    pid_t pid;
    unsigned sequence; /* for %n */
    unsigned parts;
    uint64_t first_block, last_block; /* run by its last dump, and by now */
    bool closed, silent;
    bool mid_line; /* the program has printed part of a line of the log */
    int log_fd;
    VECTOR(struct thread_file) threads; /* thread N is item N - 1 */
    int64_t totals[EVENT_COUNT];        /* of all its dumps */
};

struct files {
    struct file_options options;
    struct user_paths *paths;
    bool quiet, separate_threads;
    pid_t root;
    int log_fd;
    int64_t opened_ns;
    struct table processes;  /* uint64_t pid -> struct process_files */
    struct profile *earlier; /* for Cachegrind: the sum of the dumps that were not the last */
};

static struct process_files *process_of(struct files *f, pid_t pid)
{
    struct process_files *p = table_at(&f->processes, &(uint64_t){ pid });
    if (!p->pid)
        *p = (struct process_files){ .pid = pid,
                                     .sequence = f->processes.count,
                                     .log_fd = f->log_fd };
    return p;
}

static char *prefix_for(const struct files *f, pid_t pid, char mark)
{
    long long ms = (clock_ns(CLOCK_MONOTONIC) - f->opened_ns) / NS_PER_MS, s = ms / 1000;
    if (!f->options.time_stamp)
        return xasprintf("%c%c%d%c%c ", mark, mark, pid, mark, mark);
    return xasprintf("%c%c%02lld:%02lld:%02lld:%02lld.%03lld %d%c%c ", mark, mark, s / 86400,
                     s / 3600 % 24, s / 60 % 60, s % 60, ms % 1000, pid, mark, mark);
}

static void append_to_log(const struct process_files *p, struct buffer *text)
{
    if (p->log_fd >= 0 && !p->silent)
        file_write_fd(p->log_fd, text);
    buffer_free(text);
}

/* Starts on a line of its own. */
static void write_log(struct process_files *p, struct buffer *text)
{
    if (p->mid_line) {
        struct buffer end = { 0 };
        buffer_printf(&end, "\n");
        append_to_log(p, &end);
        p->mid_line = false;
    }
    append_to_log(p, text);
}

void files_print(struct files *f, pid_t pid, const char *text)
{
    struct process_files *p = process_of(f, pid);
    struct buffer lines = { 0 };
    char *prefix = prefix_for(f, pid, '*');
    for (const char *line = text; *line;) {
        int length = (int)strcspn(line, "\n");
        length += line[length] == '\n';
        buffer_printf(&lines, "%s%.*s", p->mid_line ? "" : prefix, length, line);
        line += length;
        p->mid_line = line[-1] != '\n';
    }
    append_to_log(p, &lines);
    free(prefix);
}

void files_log(struct files *f, pid_t pid, char mark, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;

    struct buffer lines = { 0 };
    char *prefix = prefix_for(f, pid, mark);
    for (const char *line = text; *line;) {
        int length = (int)strcspn(line, "\n");
        buffer_printf(&lines, "%s%.*s\n", prefix, length, line);
        line += length + (line[length] == '\n');
    }
    write_log(process_of(f, pid), &lines);
    free(prefix);
    free(text);
}

void files_warn(struct files *f, pid_t pid, const char *text)
{
    if (!process_of(f, pid)->closed)
        files_log(f, pid, '=', "%s", text);
}

void files_close_logs(struct files *f)
{
    for (uint32_t row = 0; row < f->processes.count; row++) {
        struct process_files *p = table_value(&f->processes, row);
        if (p->log_fd != f->log_fd)
            close(p->log_fd);
        p->log_fd = -1;
    }
    if (f->log_fd >= 0)
        close(f->log_fd);
    f->log_fd = -1;
}

static int name_for(const char *pattern, const struct process_files *p, char **out,
                    struct error *err)
{
    return file_name_expand(pattern, p->pid, p->sequence, out, err);
}

static int check_name(const struct files *f, const char *pattern, const struct process_files *p,
                      bool create, struct error *err)
{
    char *path = NULL;
    int rc = pattern ? name_for(pattern, p, &path, err) : 0;
    if (path)
        rc = user_paths_prepare(f->paths, path, err);
    if (path && rc == 0 && create && !user_paths_is_stream(f->paths, path))
        rc = user_paths_write(f->paths, path, O_TRUNC, &(struct buffer){ 0 }, err);
    free(path);
    return rc;
}

static char *pattern_or(const char *given, const char *standard)
{
    return given || standard ? xstrdup(given ?: standard) : NULL;
}

int files_open(const struct options *o, struct user_paths *paths, pid_t root, int log_fd,
               struct files **out, struct error *err)
{
    struct files *f = *out = xcalloc(1, sizeof *f);
    enum valgrind_tool tool = o->files.tool;
    *f = (struct files){
        .options = o->files,
        .paths = paths,
        .quiet = o->quiet,
        .separate_threads = o->separate_threads,
        .root = root,
        .log_fd = log_fd,
        .opened_ns = clock_ns(CLOCK_MONOTONIC),
    };
    f->options.callgrind =
        pattern_or(o->files.callgrind, tool == TOOL_CALLGRIND ? "callgrind.out.%p" : NULL);
    f->options.cachegrind =
        pattern_or(o->files.cachegrind, tool == TOOL_CACHEGRIND ? "cachegrind.out.%p" : NULL);
    f->options.log = pattern_or(o->files.log, NULL);
    table_init(&f->processes, sizeof(uint64_t), sizeof(struct process_files));

    const struct process_files *first = process_of(f, root);
    int rc = check_name(f, f->options.callgrind, first, true, err);
    if (rc == 0 && file_name_is_per_process(f->options.log))
        rc = check_name(f, f->options.log, first, false, err);
    return rc < 0 ? rc : check_name(f, f->options.cachegrind, first, tool == TOOL_NONE, err);
}

static void write_banner(struct files *f, pid_t pid)
{
    struct process_stat process = { 0 };
    struct buffer text = { 0 };
    char *command = proc_command(pid), *prefix = prefix_for(f, pid, '=');
    process_stat(pid, &process);
    valgrind_write_banner(f->options.tool, command, f->options.log ? process.parent : 0, prefix,
                          &text);
    write_log(process_of(f, pid), &text);
    free(prefix);
    free(command);
}

static bool open_own_log(struct files *f, struct process_files *p)
{
    struct error ignored;
    char *path;
    if (!file_name_is_per_process(f->options.log) ||
        name_for(f->options.log, p, &path, &ignored) < 0)
        return false;
    int fd = user_paths_open(f->paths, path, O_TRUNC | O_APPEND, 0666, &ignored);
    free(path);
    if (fd >= 0 && p->log_fd != f->log_fd)
        close(p->log_fd);
    if (fd >= 0)
        p->log_fd = fd;
    return fd >= 0;
}

bool files_greet(struct files *f, pid_t pid, bool exec)
{
    struct process_files *p = process_of(f, pid);
    p->closed = false;
    p->silent = !exec && f->options.child_silent;
    p->parts = 0;
    p->first_block = p->last_block = 0;
    p->threads.count = 0;
    memset(p->totals, 0, sizeof p->totals);
    bool own_log = !p->silent && open_own_log(f, p);
    if (!f->quiet && (own_log || exec))
        write_banner(f, pid);
    return exec;
}

static struct thread_file *thread_of(struct process_files *p, int32_t tid)
{
    if (tid && !p->threads.count)
        vector_push(&p->threads, (struct thread_file){ .tid = p->pid });
    for (size_t i = 0; i < p->threads.count; i++)
        if (p->threads.items[i].tid == tid)
            return &p->threads.items[i];
    vector_push(&p->threads, (struct thread_file){ .tid = tid });
    return &p->threads.items[p->threads.count - 1];
}

void files_number_thread(struct files *f, pid_t pid, pid_t tid)
{
    thread_of(process_of(f, pid), tid);
}

void files_note_blocks(struct files *f, pid_t pid, uint64_t executed)
{
    struct process_files *p = process_of(f, pid);
    if (executed > p->last_block)
        p->last_block = executed;
}

void files_abandon(struct files *f, pid_t pid)
{
    struct process_files *p = process_of(f, pid);
    if (p->log_fd != f->log_fd)
        close(p->log_fd);
    p->log_fd = f->log_fd;
    p->closed = true;
}

/* A profile to write, and for whom. `pid` is 0 where all processes share the files. */
struct job {
    const struct profile *profile;
    struct process_files *process;
    pid_t pid;
    bool last;
};

static int write_callgrind_file(struct files *f, const struct job *job, int32_t tid,
                                struct error *err)
{
    struct process_files *p = job->process;
    char *base;
    int rc = name_for(f->options.callgrind, p, &base, err);
    if (rc < 0)
        return rc;

    struct file_options options = f->options;
    bool combine = options.combine_dumps |= user_paths_is_stream(f->paths, base);
    struct thread_file *thread = thread_of(p, tid), *file = combine ? p->threads.items : thread;
    struct valgrind_dump dump = {
        .pid = job->pid,
        .tid = tid,
        .part = p->parts + 1,
        .thread = tid ? thread - p->threads.items + 1 : 0,
        .first_block = p->first_block,
        .last_block = p->last_block,
        .trigger = job->profile->meta.trigger,
        .names_used = combine ? file->names_used : 0,
    };
    struct buffer path = { 0 }, text = { 0 };
    buffer_printf(&path, "%s", base);
    if (!combine && !job->last)
        buffer_printf(&path, ".%u", dump.part);
    if (!combine && tid)
        buffer_printf(&path, "-%02u", dump.thread);
    int how = dump.names_used ? O_APPEND : O_TRUNC;
    callgrind_write_dump(job->profile, &options, &dump, &text);
    rc = user_paths_write(f->paths, path.data, how, &text, err);
    if (rc == 0)
        file->names_used = dump.names_used;
    buffer_free(&text);
    buffer_free(&path);
    free(base);
    return rc;
}

static bool belongs(const struct profile_part *part, pid_t pid)
{
    return !pid || part->pid == pid;
}

static int write_callgrind(struct files *f, const struct job *job, struct error *err)
{
    if (!f->separate_threads)
        return write_callgrind_file(f, job, 0, err);
    int rc = 0, written = 0;
    for (size_t i = 0; rc == 0 && i < job->profile->parts.count; i++)
        if (belongs(job->profile->parts.items[i], job->pid) && ++written)
            rc = write_callgrind_file(f, job, job->profile->parts.items[i]->tid, err);
    return written ? rc : write_callgrind_file(f, job, job->process->pid, err);
}

static int write_cachegrind(struct files *f, const struct job *job, struct error *err)
{
    char *path;
    int rc = name_for(f->options.cachegrind, job->process, &path, err);
    if (rc < 0)
        return rc;
    struct buffer text = { 0 };
    cachegrind_write_dump(f->earlier ?: job->profile, &f->options,
                          &(struct valgrind_dump){ .pid = job->pid, .part = 1 }, &text);
    rc = user_paths_write(f->paths, path, O_TRUNC, &text, err);
    buffer_free(&text);
    free(path);
    return rc;
}

/* Returns the events that it found. */
static uint32_t add_totals(const struct job *job)
{
#define EVENT_NAME(id, name, help) name,
    static const char *const names[EVENT_COUNT] = { EVENTS(EVENT_NAME) };
    uint32_t events = 0;
    for (int event = 0; event < EVENT_COUNT; event++) {
        int column = profile_find_event(job->profile, names[event]);
        events |= column >= 0 ? EVENT_BIT(event) : 0;
        for (size_t i = 0; column >= 0 && i < job->profile->parts.count; i++) {
            const struct profile_part *part = job->profile->parts.items[i];
            for (uint32_t row = 0; belongs(part, job->pid) && row < part->self.count; row++)
                job->process->totals[event] += ((int64_t *)table_value(&part->self, row))[column];
        }
    }
    return events;
}

static void close_log(struct files *f, struct process_files *p, uint32_t events)
{
    if (f->options.tool != TOOL_NONE && !f->quiet) {
        struct buffer text = { 0 };
        char *prefix = prefix_for(f, p->pid, '=');
        valgrind_write_summary(f->options.tool, events, p->totals, prefix, &text);
        write_log(p, &text);
        free(prefix);
    }
    files_abandon(f, p->pid);
}

static int write_process(struct files *f, const struct profile *profile, pid_t pid, bool last,
                         struct error *err)
{
    struct job job = { profile, process_of(f, pid ?: f->root), pid, last };
    if (job.process->closed)
        return 0;
    int rc = f->options.callgrind ? write_callgrind(f, &job, err) : 0;
    if (rc == 0 && last && f->options.cachegrind)
        rc = write_cachegrind(f, &job, err);
    uint32_t events = add_totals(&job);
    job.process->parts++;
    job.process->first_block = job.process->last_block;
    if (last)
        close_log(f, job.process, events);
    return rc;
}

static bool is_first_of_process(const struct profile *p, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (p->parts.items[i]->pid == p->parts.items[index]->pid)
            return false;
    return true;
}

int files_write(struct files *f, const struct profile *p, pid_t only, bool last, struct error *err)
{
    if (!f->options.callgrind && !f->options.cachegrind)
        return 0;
    if (f->options.cachegrind && (!last || f->earlier)) {
        f->earlier = f->earlier ?: profile_new();
        if (profile_add(f->earlier, p, err) < 0)
            return -err->code;
    }
    if (only || !options_want_file_for_each(&f->options))
        return write_process(f, p, only, last, err);

    /* The first process comes last, so that a name they all share ends up as its own. */
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < p->parts.count; i++)
        if (p->parts.items[i]->pid != f->root && is_first_of_process(p, i))
            rc = write_process(f, p, p->parts.items[i]->pid, last, err);
    return rc < 0 ? rc : write_process(f, p, f->root, last, err);
}
