/* main.c - livegrind-guard. agent/tracer/translate/guard.h says what it is for. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/tracer/translate/guard.h"
#include "common/linux/proc.h"

enum { ROUNDS = 20, ROUND_US = 2000 };

int main(void)
{
    VECTOR(struct host) hosts = { 0 };
    static struct image image;
    struct ward ward;
    ssize_t size;
    setsid();
    while ((size = TEMP_FAILURE_RETRY(recv(STDIN_FILENO, &ward, sizeof ward, 0))) == sizeof ward) {
        size_t kept = 0;
        for (size_t i = 0; i < hosts.count; i++)
            if (hosts.items[i].pid != ward.pid && proc_live_thread(hosts.items[i].pid))
                hosts.items[kept++] = hosts.items[i];
        hosts.count = kept;
        image.descriptor = ward.descriptor;
        vector_push(&hosts,
                    (struct host){ .pid = ward.pid, .runtime = ward.runtime, .image = &image });
    }
    if (size < 0 && !hosts.count) {
        fputs("livegrind-guard is started by livegrind-agent; see 'livegrind --help'\n", stderr);
        return 2;
    }
    for (struct host *host = hosts.items; host < hosts.items + hosts.count; host++) {
        host->memory_fd = memory_open(proc_live_thread(host->pid));
        for (int round = 0;
             round < ROUNDS && host_read_word(host, HOST_CONTROL(host, translated)) &&
             !host_rival(host) && inject_kick(host) == 0;
             round++)
            usleep(ROUND_US);
        host_close(host);
    }
    vector_free(&hosts);
    return 0;
}
