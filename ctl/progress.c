/* progress.c - a line that shows long work going on. A thread draws it, so the work needs no hooks.
 */
#include "ctl/terminal.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "common/memory.h"

enum { TICK_NS = 100000000, TICKS_PER_SECOND = 10, QUIET_TICKS = 5, CLOCK_COLUMNS = 16 };

static struct {
    char *what; /* NULL while nothing is shown */
    pthread_t thread;
    sem_t ended;
} progress;

static bool wait_tick(void)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += TICK_NS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_clockwait(&progress.ended, CLOCK_MONOTONIC, &until) != 0;
}

static void *draw(void *unused)
{
    int ticks = 0, columns = 0;
    while (wait_tick())
        if (++ticks >= QUIET_TICKS)
            columns =
                fprintf(stderr, "\r%s... %.1f s", progress.what, (double)ticks / TICKS_PER_SECOND);
    if (columns > 0)
        fputs("\r\033[K", stderr);
    return unused;
}

void progress_begin(const char *what)
{
    progress_end();
    if (!isatty(STDERR_FILENO))
        return;
    progress.what = terminal_fit(what, terminal_width(stderr) - CLOCK_COLUMNS);
    sem_init(&progress.ended, 0, 0);
    if (pthread_create(&progress.thread, NULL, draw, NULL) != 0) {
        free(progress.what);
        progress.what = NULL;
    }
}

void progress_end(void)
{
    if (!progress.what)
        return;
    sem_post(&progress.ended);
    pthread_join(progress.thread, NULL);
    sem_destroy(&progress.ended);
    free(progress.what);
    progress.what = NULL;
}
