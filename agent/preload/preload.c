/* preload.c - liblivegrind.so, which makes a process known to the daemon as it starts.
 *
 * It exports nothing, prints nothing and never waits for the daemon. It leaves behind no thread,
 * descriptor, child or signal, and no change to errno or the environment. */
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/preload/start.h"
#include "agent/preload/yama.h"
#include "common/linux/process.h"
#include "schema/protocol/frame.h"
#include "schema/protocol/paths.h"

#define NAME_SIZE 16 /* of a process, with its NUL */

/* Made once, so that the child of a fork has only to send it. */
static struct {
    char socket[PATH_MAX];
    struct buffer frame;
    long filters; /* how many seccomp filters there were at the start */
} registration;

/* cJSON is not used here: loading it would displace a program's own copy. */
static void append_string(struct buffer *json, const char *text)
{
    buffer_append(json, "\"", 1);
    for (; *text; text++)
        buffer_printf(json, (unsigned char)*text < ' ' || strchr("\"\\", *text) ? "\\u%04x" : "%c",
                      *text);
    buffer_append(json, "\"", 1);
}

static void compose(const struct options *o, const char *mistake)
{
    struct buffer *frame = &registration.frame;
    char name[NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    buffer_free(frame);

    buffer_printf(frame, "%*s", FRAME_HEADER_SIZE, "");
    buffer_printf(frame, "{\"jsonrpc\":\"2.0\",\"method\":\"process.register\",\"params\":{");
    buffer_printf(frame, "\"state\":\"off\",\"service\":");
    append_string(frame, o->service ?: name);
    buffer_printf(frame, ",\"reason\":");
    append_string(frame, mistake);
    buffer_printf(frame, ",\"options\":[");
    for (size_t i = 0; i < o->words.count; i++) {
        buffer_printf(frame, "%s", i ? "," : "");
        append_string(frame, o->words.items[i]);
    }
    buffer_printf(frame, "]}}");
    frame_header((unsigned char *)frame->data, 'J', frame->size - FRAME_HEADER_SIZE);
}

static bool announce(void)
{
    int fd = paths_connect(registration.socket, SOCK_NONBLOCK);
    if (fd < 0)
        return false;
    send(fd, registration.frame.data, registration.frame.size, MSG_NOSIGNAL);
    close(fd);
    return true;
}

/* The child may be a daemon whose parent is about to leave. But a filter that the program has added
 * since the start might kill it for our calls. */
static void announce_child(void)
{
    int saved = errno;
    if (preload_seccomp_filters() == registration.filters) {
        yama_admit_in_child();
        announce();
    }
    errno = saved;
}

static void start(void)
{
    struct error err = { 0 };
    struct paths paths;
    if (paths_find(&paths, paths_default_scope(), &err) < 0 || access(paths.socket, F_OK) < 0)
        return;
    memcpy(registration.socket, paths.socket, sizeof paths.socket);
    registration.filters = preload_seccomp_filters();

    struct options o;
    options_init(&o);
    bool understood = options_parse_text(&o, getenv("LIVEGRIND_OPTS") ?: "", &err) == 0;
    if (!understood)
        error_prefix(&err, "in LIVEGRIND_OPTS");
    compose(&o, understood ? "" : err.message);
    if (announce()) {
        pthread_atfork(NULL, NULL, announce_child);
        if (!understood) {
            yama_admit_agents();
        } else if (preload_start(&o, &err) < 0) {
            compose(&o, err.message);
            announce();
        }
    }
    options_free(&o);
}

#pragma weak gnu_get_libc_version

/* Under another C library, such as musl, some of what is imported here is missing. */
__attribute__((constructor)) static void on_load(void)
{
    if (!gnu_get_libc_version)
        return;
    int saved = errno;
    if (!process_is_ours(program_invocation_short_name) && !getauxval(AT_SECURE))
        start();
    errno = saved;
}
