/* prefork CHILDREN LIBRARY... calls number() in each library. Then so many children, which all live
 * at once, do the same, and print how often they slept meanwhile. */
#include "tests/targets/check.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int (*functions[256])(void);
static int count;

static long sleeps(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_nvcsw;
}

static long call_all(void)
{
    long before = sleeps();
    for (int i = 0; i < count; i++)
        functions[i]();
    return sleeps() - before;
}

int main(int argc, char **argv)
{
    int all_forked[2];
    CHECK(argc > 2 && argc < COUNT(functions) && pipe(all_forked) == 0);
    for (; count < argc - 2; count++)
        CHECK(functions[count] = dlsym(dlopen(argv[count + 2], RTLD_NOW), "number"));
    call_all();
    for (long child = strtol(argv[1], NULL, 10); child > 0; child--) {
        if (fork())
            continue;
        close(all_forked[1]);
        CHECK(read(all_forked[0], &child, 1) == 0);
        return printf("%ld\n", call_all()) < 0;
    }
    close(all_forked[1]);
    while (wait(NULL) > 0)
        ;
    return 0;
}
