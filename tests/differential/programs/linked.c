/* What random programs lack: a loader, lazy binding, a callback, a signal handler and a longjmp. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static jmp_buf escape;
static volatile int effects;

static void on_signal(int number)
{
    effects += number;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

__attribute__((noinline)) static void descend(int levels)
{
    if (levels == 0)
        longjmp(escape, 1);
    if (effects)
        descend(levels - 1);
    effects++;
}

int main(void)
{
    const char *words[] = { "c", "a", "b" };
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    qsort(words, 3, sizeof(*words), compare);
    if (!setjmp(escape))
        descend(3);
    return puts(words[0]) < 0;
}
