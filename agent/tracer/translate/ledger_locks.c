/* Locks, condition variables, semaphores and barriers all sleep on futexes. They are told apart by
 * the names of the functions that lead to the system call, from the innermost outwards. */
#include <fnmatch.h>
#include <string.h>

#include "agent/tracer/translate/ledger.h"

/* The first pattern that matches a function counts. WAITS_UNKNOWN is plumbing, which says nothing.
 */
static const struct {
    enum wait_cause cause;
    const char *patterns; /* between spaces; ? stands for a space too */
} known[] = {
    { WAITS_FOR_RWLOCK, "*pthread_rwlock_*" },
    { WAITS_FOR_WORK,
      "*pthread_cond_* *pthread_*join* *pthread_barrier_* cnd_* thrd_join sem_* __new_sem_* "
      "do_futex_wait* __pthread_exit *sigwait* aio_suspend* gomp_*barrier* gomp_sem_* "
      "GOMP_barrier* "
      "GOMP_parallel* gomp_thread_start __kmp_suspend* g_cond_* runtime.note* "
      "std::condition_variable* std::__1::condition_variable* std::__atomic_futex_unsigned* "
      "std::__future_base* std::latch* std::barrier* std::*semaphore* std::__atomic_semaphore* "
      "std::*::condvar::* std::*::thread_parking::* "
      "std::thread::*park* std::sync::mp[ms]c::* std::sync::barrier::* "
      "parking_lot::condvar::* absl::*CondVar::* absl::*Mutex::Await* "
      "absl::*Notification::* folly::*Baton* folly::*LifoSem* folly::*EventCount* "
      "QWaitCondition::* QSemaphore::* tbb::*semaphore*" },
    { WAITS_FOR_LOCK,
      "*pthread_mutex_* *__lll_lock_* *__lll_unlock_* __lock __unlock __lockfile __unlockfile "
      "mtx_* "
      "*pthread_once* __cxa_guard_* gomp_mutex_* GOMP_critical_* omp_*set_*lock* g_mutex_* "
      "runtime.lock* runtime.unlock* __gthread_*mutex* std::*mutex::* "
      "std::__shared_mutex_pthread::* "
      "std::__glibcxx_rwlock_* std::lock_guard<* std::unique_lock<* std::shared_lock<* "
      "std::scoped_lock<* std::__1::lock_guard<* std::__1::unique_lock<* std::*::mutex::* "
      "std::*::rwlock::* std::sys::*::once::* std::sys::*::futex_mutex::* "
      "std::sys::*::futex_rwlock::* parking_lot::raw_* lock_api::* "
      "core::ptr::drop_in_place*<std::sync::*Guard<* core::ptr::drop_in_place*<lock_api::*Guard<* "
      "absl::*Mutex::* absl::*SpinLock::* folly::SharedMutex* QBasicMutex::* QMutex::*" },
    { WAITS_UNKNOWN,
      "syscall futex sys_futex futex_* *__futex_* __timedwait* __wait __wake __syscall_c* "
      "__cp_begin __internal_syscall_cancel runtime.futex* std::*::futex::futex_* "
      "std::*__atomic_wait* std::*__atomic_notify* std::__detail::__platform_* "
      "std::__detail::__waiter* parking_lot_core::* AbslInternal* "
      "absl::*_internal::* folly::detail::futex*" },
};

/* Whether the function's place says more than its name. */
enum { NAMELESS = COUNT_OF(known), NAMELESS_IN_GLIBC, ORDINARY };

static unsigned match(const char *name)
{
    name += *name == '<'; /* Rust writes a method as Type::name, or as <Type>::name */
    for (unsigned i = 0; i < COUNT_OF(known); i++) {
        char *patterns = xstrdup(known[i].patterns), *rest = patterns;
        const char *pattern;
        while ((pattern = strsep(&rest, " ")) && fnmatch(pattern, name, 0) != 0)
            ;
        bool matched = pattern != NULL;
        free(patterns);
        if (matched)
            return i;
    }
    return ORDINARY;
}

static unsigned classify(struct stay *stay, struct place function)
{
    struct symbols *symbols = stay->translator->symbols;
    if (!stay->lock_functions.key_size)
        table_init(&stay->lock_functions, sizeof function, sizeof(uint64_t));
    uint64_t *class = table_at(&stay->lock_functions, &function);
    if (*class)
        return *class - 1;
    const struct object *object = symbols_object(symbols, function.object);
    const struct extent *extent = object_find_extent(object, function.address);
    const char *name = extent ? symbols_name(symbols, object, extent - object->extents) : NULL;
    *class = 1 + (name                                 ? match(name)
                  : strstr(object->path, "/libc.so.6") ? NAMELESS_IN_GLIBC
                                                       : NAMELESS);
    return *class - 1;
}

/* Without glibc's symbols, the mutex that a condition variable takes back is known by its call. */
enum wait_cause ledger_judge_wait(struct stay *stay, uint32_t *trail, uint32_t flags)
{
    enum wait_cause cause = WAITS_UNKNOWN;
    uint32_t leaf = ledger_trail(stay, *trail).caller;
    for (uint32_t number = leaf; number;) {
        struct trail call = ledger_trail(stay, number);
        unsigned class = call.has_function ? classify(stay, call.function) : ORDINARY;
        if (class == ORDINARY)
            break;
        if (class == NAMELESS_IN_GLIBC && number == leaf && flags & WAIT_LIKE_MUTEX)
            cause = WAITS_FOR_LOCK;
        if (class < COUNT_OF(known) && cause == WAITS_UNKNOWN)
            cause = known[class].cause;
        if (class < COUNT_OF(known) && call.caller)
            *trail = number;
        number = call.caller;
    }
    return cause;
}

void ledger_review_waits(struct stay *stay)
{
    struct ledger_row *rows = ledger_rows(stay);
    for (uint32_t last = ledger_last_row(stay); stay->rows_reviewed < last;) {
        const struct ledger_row *row = &rows[++stay->rows_reviewed];
        uint32_t head = row->head, waiter = head & ROW_MASK, outer = waiter;
        if (head >> ROW_BITS == ROW_WAIT && waiter < last &&
            ledger_judge_wait(stay, &outer, row->detail) == WAITS_FOR_WORK)
            rows[waiter].idle = true;
    }
}
