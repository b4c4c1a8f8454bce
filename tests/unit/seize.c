/* Waiting for a process's first thread while it is killed, and what the impatience may cut short.
 */
#include "tests/lib/unit.h"

#include <asm/processor-flags.h>
#include <errno.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include "agent/tracer/sample/halt.h"
#include "agent/tracer/seize.h"
#include "agent/tracer/translate/tracee.h"
#include "common/clock.h"
#include "common/linux/proc.h"

struct target {
    pid_t pid, idle_thread;
};

static int ready[2], go[2];

static void *idle(UNUSED void *argument)
{
    struct target t = { getpid(), gettid() };
    if (write(ready[1], &t, sizeof t) == sizeof t)
        pause();
    _exit(1);
}

/* The delay lets the tracer begin its wait. */
static void *exec_when_told(UNUSED void *argument)
{
    if (read(go[0], &(char){ 0 }, 1) == 1 && usleep(30000) == 0)
        execlp("sleep", "sleep", "100", NULL);
    _exit(1);
}

/* Like a real one, it is no child of its tracer. */
static struct target start_target(void)
{
    assert_int_equal(pipe(ready), 0);
    assert_int_equal(pipe(go), 0);
    if (fork() == 0) {
        if (fork() != 0)
            _exit(wait(NULL) < 0);
        pthread_t thread;
        pthread_create(&thread, NULL, exec_when_told, NULL);
        pthread_create(&thread, NULL, idle, NULL);
        for (;;)
            pause();
    }
    struct target t;
    assert_int_equal(read(ready[0], &t, sizeof t), sizeof t);
    return t;
}

static bool await_stop(pid_t tid)
{
    int status;
    struct impatience impatience = impatience_begin();
    bool stopped = seize_await_stop(tid, &status);
    impatience_end(&impatience);
    return stopped;
}

static void hold(pid_t tid)
{
    assert_int_equal(seize_thread(tid, 0), 0);
    assert_true(await_stop(tid));
}

static void see_first_thread_end(const struct target *t)
{
    hold(t->pid);
    assert_int_equal(ptrace(PTRACE_CONT, t->pid, NULL, NULL), 0);
    assert_int_equal(write(go[1], "", 1), 1);
    assert_false(await_stop(t->pid));
    kill(t->pid, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

static void a_wait_ends_when_the_exec_has_taken_the_id(UNUSED void **state)
{
    struct target t = start_target();
    see_first_thread_end(&t);
}

static void a_wait_ends_when_the_exec_waits_for_another_held_thread(UNUSED void **state)
{
    struct target t = start_target();
    hold(t.idle_thread);
    see_first_thread_end(&t);
}

static pid_t thread_that_execs(const struct target *t)
{
    struct pid_list threads = { 0 };
    proc_threads(t->pid, &threads);
    pid_t second = threads.pids.items[1];
    vector_free(&threads.pids);
    return second;
}

/* A thread that is seized early in its exec stops only at the end of it. */
static void a_switch_lets_go_of_a_stopped_thread_that_an_exec_waits_for(UNUSED void **state)
{
    struct target t = start_target();
    struct tracee threads[2];
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 10 * NS_PER_SECOND;
    assert_int_equal(tracee_seize(&threads[0], t.pid), 0);
    assert_int_equal(tracee_seize(&threads[1], thread_that_execs(&t)), 0);
    assert_true(tracee_await(threads, 2, deadline_ns));
    threads[1].state = TRACEE_RUNNING;
    assert_int_equal(ptrace(PTRACE_CONT, threads[1].tid, NULL, NULL), 0);
    assert_int_equal(write(go[1], "", 1), 1);
    bool settled = tracee_await(threads, 2, deadline_ns);
    kill(t.pid, SIGKILL);
    ptrace(PTRACE_DETACH, t.pid, NULL, NULL);
    for (pid_t tid; (tid = waitpid(-1, NULL, __WALL)) > 0;)
        ptrace(PTRACE_DETACH, tid, NULL, NULL);
    assert_true(settled);
    assert_int_equal(threads[0].state, TRACEE_GONE);
}

struct sampling {
    struct halts halts;
    struct target target;
};

/* The first thread cannot be collected before the other one that is held. */
static int kill_in_window(void *context, pid_t tid, UNUSED const struct user_regs_struct *regs,
                          UNUSED bool may_step)
{
    struct sampling *s = context;
    assert_int_equal(halts_request(&s->halts, tid, s->target.idle_thread), 0);
    kill(tid, SIGKILL);
    assert_false(await_stop(tid));
    return -ESRCH;
}

static void ignore_resumed(UNUSED void *context)
{
}

static void ignore_released(UNUSED void *context, UNUSED pid_t tid)
{
}

static void a_process_killed_while_it_is_stepped_is_handed_to_its_parent(UNUSED void **state)
{
    struct sampling s = {
        .halts = { &s, kill_in_window, ignore_resumed, ignore_released },
        .target = start_target(),
    };
    assert_int_equal(halts_request(&s.halts, s.target.pid, s.target.pid), 0);
    while (s.halts.pending.count)
        halts_serve(&s.halts);
    halts_free(&s.halts);
    assert_int_equal(waitpid(s.target.pid, NULL, __WALL | WNOHANG), -1);
    assert_true(wait(NULL) > 0);
}

static void lose_patience(UNUSED int signal)
{
    raise(SIGRTMIN);
}

/* The trap flag brings the timer's signal before each instruction, and so before the system call,
 * which is also where a call stands that is about to be begun again. */
static void impatience_skips_no_request_but_a_seize(UNUSED void **state)
{
    struct sigaction on_step = { .sa_handler = lose_patience };
    sigfillset(&on_step.sa_mask);
    sigaction(SIGTRAP, &on_step, NULL);
    struct impatience impatience = impatience_begin();
    __writeeflags(__readeflags() | X86_EFLAGS_TF);
    int error = ptrace(PTRACE_SINGLESTEP, 0, NULL, NULL) < 0 ? errno : 0;
    __writeeflags(__readeflags() & ~X86_EFLAGS_TF);
    impatience_end(&impatience);
    assert_int_equal(error, ESRCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_when_the_exec_has_taken_the_id),
        cmocka_unit_test(a_wait_ends_when_the_exec_waits_for_another_held_thread),
        cmocka_unit_test(a_switch_lets_go_of_a_stopped_thread_that_an_exec_waits_for),
        cmocka_unit_test(a_process_killed_while_it_is_stepped_is_handed_to_its_parent),
        cmocka_unit_test(impatience_skips_no_request_but_a_seize),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
