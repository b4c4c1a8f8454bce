#include "ctl/control/usher.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "common/linux/tracing.h"
#include "schema/protocol/process_socket.h"
#include "schema/protocol/usher.h"

#define PATIENCE_MS 5000

/* Returns the agent's pid, or 0. */
static pid_t ask_for_agent(int fd)
{
    pid_t agent;
    bool answered = send(fd, &(char){ USHER_START }, 1, MSG_NOSIGNAL) == 1 &&
                    poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS) > 0 &&
                    read(fd, &agent, sizeof agent) == sizeof agent;
    return answered ? agent : 0;
}

int usher_spawn_agent(struct agent *a, pid_t pid, struct error *err)
{
    struct ucred usher;
    int fd = process_socket_connect(USHER_SOCKET, pid, &usher);
    bool usable = fd >= 0 && usher.uid == geteuid() && !tracing_is_privileged(getpid());
    pid_t agent = usable ? ask_for_agent(fd) : 0;
    if (agent > 0) {
        fcntl(fd, F_SETFL, 0);
        *a = (struct agent){ .pid = agent, .fd = fd, .client = client_adopt(fd) };
        return 0;
    }
    if (fd >= 0)
        close(fd);
    return agent_spawn(a, NULL, err);
}
