/* 700 threads meet at a barrier again and again, and each adds its share to a sum. */
#include "check.h"

enum { THREADS = 700 };
static pthread_barrier_t barrier;
static _Atomic long sum, stop;

static void *member(void *share)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        if (stop)
            return NULL;
        sum += (long)share;
        pthread_barrier_wait(&barrier);
    }
}

static void one_round(void)
{
    sum = 0;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK_EQ(sum, THREADS * (THREADS + 1) / 2);
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    CHECK_EQ(pthread_barrier_init(&barrier, NULL, THREADS + 1), 0);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(member, i + 1);
    repeat(duration(argc, argv), one_round);
    stop = 1;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    return ok();
}
