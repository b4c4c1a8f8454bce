/* confine [RULE...] -- COMMAND runs COMMAND under a seccomp filter like those of systemd.
 *
 *   --only=A,B,...   any other system call kills the process (SystemCallFilter=)
 *   --kill=A,B,...   these kill it
 *   --refuse=A,B,... these fail with EPERM
 *   --no-wx          no memory both writable and executable (MemoryDenyWriteExecute=) */
#include "tests/targets/check.h"

#include <seccomp.h>

static void load(scmp_filter_ctx filter)
{
    CHECK_EQ(seccomp_load(filter), 0);
    seccomp_release(filter);
}

static void filter_calls(char *names, uint32_t listed, uint32_t others)
{
    scmp_filter_ctx filter = seccomp_init(others);
    for (char *name; (name = strsep(&names, ","));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0) /* systemd's groups also name the calls of other architectures */
            CHECK_EQ(seccomp_rule_add(filter, listed, number, 0), 0);
    }
    load(filter);
}

static void deny_protection(scmp_filter_ctx filter, int call, int bits)
{
    CHECK_EQ(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                              SCMP_A2(SCMP_CMP_MASKED_EQ, bits, bits)),
             0);
}

static void deny_writable_code(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    deny_protection(filter, SCMP_SYS(mmap), PROT_WRITE | PROT_EXEC);
    deny_protection(filter, SCMP_SYS(mprotect), PROT_EXEC);
    deny_protection(filter, SCMP_SYS(pkey_mprotect), PROT_EXEC);
    load(filter);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i++) {
        if (strncmp(argv[i], "--only=", 7) == 0)
            filter_calls(argv[i] + 7, SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS);
        else if (strncmp(argv[i], "--kill=", 7) == 0)
            filter_calls(argv[i] + 7, SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW);
        else if (strncmp(argv[i], "--refuse=", 9) == 0)
            filter_calls(argv[i] + 9, SCMP_ACT_ERRNO(EPERM), SCMP_ACT_ALLOW);
        else if (strcmp(argv[i], "--no-wx") == 0)
            deny_writable_code();
        else if (strcmp(argv[i], "--") != 0)
            break;
        else if (execvp(argv[i + 1], argv + i + 1) < 0)
            fail("cannot run %s: %s", argv[i + 1], strerror(errno));
    }
    fail("usage: confine [--no-wx] [--kill|refuse=CALLS] [--only=CALLS] -- COMMAND");
}
