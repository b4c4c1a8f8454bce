/* deferred_bind.c - finds the functions that deferred.S stands in for. */
#include <dlfcn.h>
#include <unistd.h>

#include "daemon/base/log.h"

struct deferred_function {
    void *_Atomic address;
    const char *name, *library;
};

void *deferred_bind(struct deferred_function *function);

/* Ends the program if the function is missing, as the dynamic linker would have. */
void *deferred_bind(struct deferred_function *function)
{
    void *library = dlopen(function->library, RTLD_LAZY);
    void *address = library ? dlsym(library, function->name) : NULL;
    if (!address) {
        log_line("%s; install livegrind's dependencies again", dlerror());
        _exit(1);
    }
    function->address = address;
    return address;
}
