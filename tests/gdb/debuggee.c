/* A program for gdb: two threads, and a round of known work again and again until `stop` is set. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile int stop, rounds, fault;
volatile double ratio = 1.5;

static int square(int number)
{
    int result = number * number;
    return result;
}

static void begin(void)
{
    rounds++;
}

static int work(int limit)
{
    int sum = 0;
    for (int i = 1; i <= limit; i++)
        sum += square(i);
    return sum;
}

static void end(int sum)
{
    if (sum != 385)
        abort();
    if (fault)
        __builtin_trap();
}

static void *idle(void *unused)
{
    while (!stop)
        pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_setname_np(thread, "<idle>");
    puts("ready");
    fflush(stdout);
    while (!stop && access("stop", F_OK) != 0) {
        begin();
        end(work(10));
        usleep(1000);
    }
    puts("ok");
    return stop;
}
