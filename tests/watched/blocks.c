/* Allocates in ways whose counts are plain arithmetic. The first argument chooses one. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))
enum { THREADS = 4, EACH = 20000, POOL_BYTES = 100000 };

static void *volatile sink;
static void *blocks[THREADS][EACH];
static pthread_barrier_t all_made;

APART static void *get(size_t size)
{
    return sink = malloc(size);
}

APART static void two_sites(void)
{
    get(100);        /* small */
    free(get(7000)); /* large */
    get(1);
    void *old = get(10);
    if (!(sink = realloc(old, SIZE_MAX / 4)))
        sink = old;
}

APART static void *produce(size_t size)
{
    void *block = malloc(size);
    sink = NULL;
    return block;
}

/* Each frees what its neighbour has made, but the first block. */
static void *exchange(void *argument)
{
    intptr_t self = (intptr_t)argument;
    for (int i = 0; i < EACH; i++) {
        free(produce(8));
        blocks[self][i] = produce(24);
    }
    pthread_barrier_wait(&all_made);
    for (int i = 1; i < EACH; i++)
        free(blocks[(self + 1) % THREADS][i]);
    return NULL;
}

static void threads(void)
{
    pthread_t ids[THREADS];
    pthread_barrier_init(&all_made, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&ids[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

struct pool {
    char *start;
    size_t used;
};

APART void *pool_take(struct pool *pool, size_t size);
APART void *pool_take(struct pool *pool, size_t size)
{
    pool->start = pool->start ?: malloc(POOL_BYTES);
    pool->used += size;
    return pool->start + pool->used - size;
}

APART void pool_give(struct pool *pool, void *block);
APART void pool_give(struct pool *pool, void *block)
{
    (void)pool;
    sink = block;
}

APART static void pools(void)
{
    static struct pool kept, dropped;
    for (int i = 0; i < 1000; i++) {
        pool_take(&dropped, 88);
        pool_take(&kept, 8);
        pool_give(&kept, pool_take(&kept, 16));
    }
    free(dropped.start);
}

/* For each line, frees a block that is older than any profile, and leaks 1000 bytes. */
static void serve(void)
{
    for (int i = 0; i < EACH; i++)
        blocks[0][i] = malloc(50);
    char line[64];
    for (int i = 0; fgets(line, sizeof line, stdin); i++) {
        free(blocks[0][i]);
        get(1000);
        puts("0");
        fflush(stdout);
    }
}

APART static void hoard(long count)
{
    while (count-- > 0)
        get(16);
}

/* Two threads that do little but allocate. */
static void *churn(void *count)
{
    void *ring[64] = { 0 };
    for (intptr_t i = 0; i < (intptr_t)count; i++) {
        free(ring[i % 64]);
        ring[i % 64] = malloc(16 + i % 200);
    }
    for (int i = 0; i < 64; i++)
        free(ring[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    pthread_t other;
    if (strcmp(argv[1], "sites") == 0) {
        two_sites();
    } else if (strcmp(argv[1], "threads") == 0) {
        threads();
    } else if (strcmp(argv[1], "pools") == 0) {
        pools();
    } else if (strcmp(argv[1], "serve") == 0) {
        serve();
    } else if (strcmp(argv[1], "hoard") == 0) {
        hoard(count);
    } else {
        pthread_create(&other, NULL, churn, (void *)count);
        churn((void *)count);
        pthread_join(other, NULL);
    }
    return 0;
}
