/* What common/linux/proc.h says about children of this test, and why it says they cannot be had. */
#include "tests/lib/unit.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/linux/maps.h"
#include "common/linux/proc.h"

enum { NOBODY = 65534 };

static pid_t target;

/* The child prepares itself, and then waits to be killed. */
static pid_t start(void (*prepare)(void))
{
    int ready[2];
    char byte;
    assert_int_equal(pipe(ready), 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        if (prepare)
            prepare();
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 0);
    close(ready[0]);
    return child;
}

static void end(pid_t child)
{
    assert_true(child > 1);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void *wait_for_ever(void *unused)
{
    while (pause() < 0) {
    }
    return unused;
}

static void exit_thread(int signal UNUSED)
{
    syscall(SYS_exit, 0); // NOLINT(bugprone-signal-handler): a bare system call is safe here
}

static void add_thread_and_child(void)
{
    pthread_t thread;
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }
    signal(SIGUSR1, exit_thread);
    pthread_create(&thread, NULL, wait_for_ever, NULL);
}

static void assert_refused(pid_t pid, const char *words)
{
    struct error err;
    assert_true(proc_check_target(pid, &err) < 0);
    if (!strstr(err.message, words))
        fail_msg("'%s' does not say '%s'", err.message, words);
}

static void threads_and_descendants_are_found(void **state UNUSED)
{
    struct pid_list list = { 0 };
    pid_t child = start(add_thread_and_child);
    proc_descendants(child, &list);
    assert_int_equal(list.pids.count, 2);
    assert_int_equal(proc_status_number(list.pids.items[1], "PPid", 10, 0), child);
    assert_int_equal(proc_threads(child, &list), 0);
    assert_int_equal(list.pids.count, 2);
    pid_t second = list.pids.items[1];
    assert_refused(second, "is a thread of process");

    syscall(SYS_tgkill, child, child, SIGUSR1);
    while (proc_live_thread(child) != second)
        usleep(1000);
    assert_int_equal(proc_threads(child, &list), 0);
    assert_int_equal(list.pids.count, 1);
    assert_int_equal(proc_check_target(child, NULL), 0);
    char *command = proc_command(child);
    assert_non_null(strstr(command, "proc"));
    free(command);
    end(child);
    vector_free(&list.pids);
}

static void seize_target(void)
{
    ptrace(PTRACE_SEIZE, target, NULL, NULL);
}

static void allow_any_tracer(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static void what_is_traced_or_over_is_refused(void **state UNUSED)
{
    target = start(allow_any_tracer);
    pid_t rival = start(seize_target);
    assert_refused(target, "already traced by process");
    end(rival);
    kill(target, SIGKILL);
    waitid(P_PID, (id_t)target, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
    assert_refused(target, "has ended");
    end(target);
    assert_refused(target, "no such process");
}

static void become_nobody(void)
{
    if (setgid(NOBODY) < 0 || setuid(NOBODY) < 0)
        _exit(2);
}

static void forbid_ptrace(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(filter), filter });
}

/* A real seize must fail, and its explanation hold these words. */
static void assert_explained(void (*prepare_target)(void), void (*prepare_tracer)(void),
                             const char *words)
{
    target = start(prepare_target);
    pid_t tracer = fork();
    if (tracer == 0) {
        struct error err = { 0 };
        prepare_tracer();
        if (ptrace(PTRACE_SEIZE, target, NULL, NULL) < 0)
            proc_explain_refusal(target, errno, &err);
        _exit(strstr(err.message, words) ? 0 : 1 + !fprintf(stderr, "said: %s\n", err.message));
    }
    int status = -1;
    waitpid(tracer, &status, 0);
    end(target);
    assert_int_equal(status, 0);
}

static void a_refused_seize_is_explained(void **state UNUSED)
{
    assert_explained(NULL, forbid_ptrace, "seccomp");
    if (geteuid() != 0)
        skip();
    assert_explained(NULL, become_nobody, "belongs to user root");
    assert_explained(become_nobody, become_nobody, "not dumpable");
}

static void one_mapping_is_as_the_list_has_it(void **state UNUSED)
{
    struct maps all, one;
    target = start(NULL);
    assert_int_equal(maps_read(target, &all, NULL), 0);
    for (const struct mapping *m = all.list.items; m < all.list.items + all.list.count; m++) {
        assert_int_equal(maps_read_at(target, &(uint64_t){ m->end - 1 }, 1, &one, NULL), 0);
        const struct mapping *same = maps_find(&one, m->start);
        assert_non_null(same);
        assert_memory_equal(same, m, offsetof(struct mapping, shared) + sizeof m->shared);
        assert_string_equal(same->path, m->path);
        maps_free(&one);
    }
    assert_int_equal(maps_read_at(target, &(uint64_t){ 0 }, 1, &one, NULL), 0);
    assert_null(maps_find(&one, 0));
    maps_free(&one);
    maps_free(&all);
    end(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_descendants_are_found),
        cmocka_unit_test(what_is_traced_or_over_is_refused),
        cmocka_unit_test(one_mapping_is_as_the_list_has_it),
        cmocka_unit_test(a_refused_seize_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
