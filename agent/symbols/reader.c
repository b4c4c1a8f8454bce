#include "agent/symbols/reader.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/table.h"

static int timeout_ms(enum wire_question question)
{
    switch (question) {
    case ASK_RULE:
        return 2000;
    case ASK_CHECKSUM:
    case ASK_MATCH:
        return 60000;
    case ASK_SPLIT_NAMES:
    case ASK_LINES:
        return 120000;
    default:
        return 10000;
    }
}

struct reader {
    pthread_mutex_t lock;
    int program_fd;
    int socket; /* -1 while there is no process */
    int child_socket;
    pthread_t keeper;
    _Atomic bool doubtful;
    struct table loaded; /* the numbers of the objects that this process has been given */
};

/* The child gets its socket as standard input, no other open file and no environment. */
static pid_t spawn(const struct reader *r)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, r->child_socket, 0);
    posix_spawn_file_actions_adddup2(&files, r->program_fd, 3);
    posix_spawn_file_actions_addopen(&files, 1, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, 1, 2);
    posix_spawn_file_actions_addclosefrom_np(&files, 4);

    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    pid_t pid;
    char *argv[] = { "livegrind-symbols", "serve", NULL }, *environment[] = { NULL };
    if (posix_spawn(&pid, "/proc/self/fd/3", &files, &attributes, argv, environment) != 0)
        pid = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return pid;
}

/* The whole life of one process: it lasts until either end gives up the socket. */
static void *keep(void *argument)
{
    const struct reader *r = argument;
    pid_t pid = spawn(r);
    close(r->child_socket);
    if (pid <= 1)
        return NULL;
    while (poll(&(struct pollfd){ r->socket, POLLRDHUP, 0 }, 1, -1) < 0)
        continue;
    /* Without CAP_KILL the process is out of reach, but it dies with this thread. */
    if (kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return NULL;
}

static bool start(struct reader *r)
{
    int pair[2];
    if (r->socket >= 0)
        return true;
    if (r->program_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    r->socket = pair[0];
    r->child_socket = pair[1];

    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    if (pthread_create(&r->keeper, &attributes, keep, r) != 0) {
        close(pair[0]);
        close(pair[1]);
        r->socket = -1;
    }
    pthread_attr_destroy(&attributes);
    return r->socket >= 0;
}

static void stop(struct reader *r)
{
    if (r->socket < 0)
        return;
    shutdown(r->socket, SHUT_RDWR);
    pthread_join(r->keeper, NULL);
    close(r->socket);
    r->socket = -1;
    table_free(&r->loaded);
}

struct reader *reader_new(int program_fd)
{
    struct reader *r = xcalloc(1, sizeof *r);
    pthread_mutex_init(&r->lock, NULL);
    r->program_fd = program_fd;
    r->socket = -1;
    table_init(&r->loaded, sizeof(uint64_t), 0);
    return r;
}

void reader_free(struct reader *r)
{
    stop(r);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static bool exchange(struct reader *r, struct wire_header header, const void *body, const int *fds,
                     int fd_count, struct buffer *answer)
{
    int limit_ms = timeout_ms(header.question);
    if (!wire_send(r->socket, header, body, fds, fd_count, limit_ms) ||
        !wire_receive(r->socket, &header, answer, NULL, limit_ms))
        return false;
    if (header.doubtful)
        r->doubtful = true;
    return true;
}

static bool load(struct reader *r, const struct reader_object *object, struct buffer *answer)
{
    uint64_t number = object->number;
    if (table_find(&r->loaded, &number) != TABLE_NONE)
        return true;
    table_append(&r->loaded, &number);
    int fd_count = 0;
    while (fd_count < FILE_COUNT && object->fds[fd_count] >= 0)
        fd_count++;
    struct wire_header header = { ASK_LOAD, object->number, .size = sizeof object->image };
    return exchange(r, header, &object->image, object->fds, fd_count, answer);
}

bool reader_has_doubts(const struct reader *r)
{
    return r->doubtful;
}

bool reader_ask(struct reader *r, const struct reader_question *q, struct buffer *answer)
{
    pthread_mutex_lock(&r->lock);
    /* One that was killed while idle is not this question's fault, but has lost its .dwo files. */
    if (r->socket >= 0 && poll(&(struct pollfd){ r->socket, POLLIN, 0 }, 1, 0) > 0) {
        stop(r);
        r->doubtful = true;
    }
    struct wire_header header = { q->question, q->object ? q->object->number : 0, .size = q->size };
    bool answered = start(r) && (!q->object || load(r, q->object, answer)) &&
                    exchange(r, header, q->body, &q->fd, q->fd >= 0, answer);
    if (!answered)
        stop(r);
    pthread_mutex_unlock(&r->lock);
    return answered;
}
