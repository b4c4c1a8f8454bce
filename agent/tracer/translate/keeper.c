/* keeper.c - the thread that notices deaths, shows each runtime that its agent lives, and tries
 * again to switch on the processes that could not be. It never waits for the session. */
#include <sys/epoll.h>
#include <unistd.h>

#include "agent/tracer/translate/guard.h"
#include "agent/tracer/translate/spares.h"
#include "common/clock.h"

enum { HEARTBEAT_MS = 100, RETRY_MS = 5 };

static void bury(struct translator *tr, pid_t pid)
{
    struct stay_list list = { 0 };
    translator_list_stays(tr, pid, &list);
    for (size_t i = 0; i < list.stays.count; i++)
        stay_note_death(list.stays.items[i]);
    stay_list_free(&list);

    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++) {
        struct member *member = &tr->members.items[i];
        if (member->pid != pid)
            continue;
        epoll_ctl(tr->epoll_fd, EPOLL_CTL_DEL, member->pidfd, NULL);
        close(member->pidfd);
        free(member->gap);
        *member = tr->members.items[--tr->members.count];
    }
    pthread_mutex_unlock(&tr->lock);
    translator_note_end(tr);
}

/* Returns how long to sleep. */
static int tend(struct translator *tr, int64_t *expired_ns)
{
    bool pending = false;
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count; i++)
        if (tr->stays.items[i]->phase == STAY_OPEN)
            tr->stays.items[i]->header->heartbeat++;
    for (size_t i = 0; i < tr->members.count; i++)
        pending |= tr->members.items[i].pending;
    pthread_mutex_unlock(&tr->lock);
    guard_update(tr, false);
    if (pending)
        translator_retry(tr);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns - *expired_ns > NS_PER_SECOND && pthread_mutex_trylock(&tr->counts_lock) == 0) {
        *expired_ns = now_ns;
        spares_expire(tr);
        pthread_mutex_unlock(&tr->counts_lock);
    }
    return pending ? RETRY_MS : HEARTBEAT_MS;
}

void *keeper_main(void *translator)
{
    struct translator *tr = translator;
    for (int64_t expired_ns = 0;;) {
        struct epoll_event events[16];
        int count = epoll_wait(tr->epoll_fd, events, COUNT_OF(events), tend(tr, &expired_ns));
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == 0) /* wake_fd */
                return NULL;
            bury(tr, events[i].data.fd);
        }
    }
}
