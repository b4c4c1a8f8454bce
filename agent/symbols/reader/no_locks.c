/* no_locks.c - libdw takes a read-write lock for every entry that it decodes, which doubles the
 * cost of a walk. Only one thread of this program uses libdw, and nothing else uses such locks, so
 * these take the place of the C library's. */
#include <pthread.h>

#define DO_NOTHING(name)             \
    int name(pthread_rwlock_t *lock) \
    {                                \
        (void)lock;                  \
        return 0;                    \
    }

DO_NOTHING(pthread_rwlock_rdlock)
DO_NOTHING(pthread_rwlock_tryrdlock)
DO_NOTHING(pthread_rwlock_wrlock)
DO_NOTHING(pthread_rwlock_unlock)
