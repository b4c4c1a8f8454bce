/* serve.c - the reader's main loop, and what it gives up before it reads a byte. */
#include "agent/symbols/reader/binary.h"

#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/symbols/reader/split.h"
#include "common/linux/process.h"

enum { NOBODY = 65534 };
#define MAX_HEAP_BYTES (UINT64_C(8) << 30)

/* In a user namespace that maps only root there is nobody to become, and no privilege outside. */
static bool drop_privileges(void)
{
    if (geteuid() == 0) {
        setgroups(0, NULL);
        if ((setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
            errno != EINVAL && errno != EPERM)
            return false;
    }
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           (syscall(SYS_capset, &header, none) == 0 || geteuid() != 0);
}

/* From here on it can use the descriptors it is given, and memory. It cannot open a file, reach
 * the network or signal anyone. A kernel without seccomp leaves it merely unprivileged. */
static void restrict_system_calls(void)
{
#define ALLOW(name) \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(recvmsg),
        ALLOW(sendmsg),
        ALLOW(poll),
        ALLOW(ppoll),
        ALLOW(pread64),
        ALLOW(close),
        ALLOW(fstat),
        ALLOW(newfstatat),
        ALLOW(fcntl),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(madvise),
        ALLOW(clock_gettime),
        ALLOW(restart_syscall),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    };
#undef ALLOW
    struct sock_fprog program = { COUNT_OF(filter), filter };
    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

static void set_limits(void)
{
    process_allow_more_files();
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_HEAP_BYTES, MAX_HEAP_BYTES });
#endif
}

static void answer_keys(struct binary *b, uint32_t question, const struct buffer *body,
                        struct buffer *answer)
{
    static answerer *const answerers[ASK_COUNT] = {
        [ASK_EXTENTS] = answer_extents,   [ASK_NAME] = answer_name,
        [ASK_MATCH] = answer_match,       [ASK_SYMBOL] = answer_symbol,
        [ASK_VARIABLE] = answer_variable, [ASK_PROBES] = answer_probes,
        [ASK_RULE] = answer_rule,         [ASK_SPLIT_NAMES] = answer_split_names,
        [ASK_LINES] = answer_lines,
    };
    struct buffer value = { 0 };
    struct wire_item rest = { body->data, body->size }, key;
    for (; question < ASK_COUNT && answerers[question] && wire_take(&rest, &key); value.size = 0) {
        answerers[question](b, key, &value);
        if (question == ASK_LINES && key.size)
            key.size = sizeof(uint64_t);
        wire_put(answer, key);
        wire_put(answer, (struct wire_item){ value.data, value.size });
    }
    buffer_free(&value);
}

int serve(int socket)
{
    prctl(PR_SET_NAME, "livegrind-symbols");
    set_limits();
    if (!drop_privileges())
        return 1;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a change of user clears it */
    restrict_system_calls();
    elf_version(EV_CURRENT);

    struct table binaries; /* uint64_t number -> binary */
    table_init(&binaries, sizeof(uint64_t), sizeof(struct binary));
    struct buffer body = { 0 }, answer = { 0 };
    struct wire_header header;
    for (int fds[FILE_COUNT]; wire_receive(socket, &header, &body, fds, -1); answer.size = 0) {
        struct binary *b = table_at(&binaries, &(uint64_t){ header.object });
        errno = 0;
        if (header.question == ASK_IDENTITY || header.question == ASK_CHECKSUM) {
            (header.question == ASK_IDENTITY ? answer_identity : answer_checksum)(fds[0], &answer);
            close(fds[0]);
        } else if (header.question == ASK_LOAD && body.size == sizeof b->image) {
            memcpy(b->fds, fds, sizeof fds);
            memcpy(&b->image, body.data, sizeof b->image);
        } else if (header.question == ASK_LOAD_SPLIT) {
            split_load(b, fds[0]);
        } else {
            answer_keys(b, header.question, &body, &answer);
        }
        /* The libraries take such a failure for a section that is missing. */
        header.doubtful = errno == ENOMEM || errno == EIO;
        header.size = answer.size;
        if (answer.size > WIRE_MAX_SIZE || !wire_send(socket, header, answer.data, NULL, 0, -1))
            break;
    }
    _exit(0); /* what was read is kept to the end */
}
