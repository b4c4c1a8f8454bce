/* fleet.h - all that the daemon does only in a fleet, or under a service manager.
 *
 * That takes over thirty libraries, and loading them takes longer than the rest of a short life. So
 * there are two programs. bin/livegrindd links none of this folder. When it finds that it needs
 * some, it becomes lib/livegrind/livegrindd, which is the same daemon with this table filled in. */
#ifndef DAEMON_FLEET_FLEET_H
#define DAEMON_FLEET_FLEET_H

#include "daemon/archive/archive.h"

struct fleet;

struct fleet_ops {
    /* Whether the addresses and files that [hub] and [forward] name can be used. */
    int (*check)(const struct config *config, struct error *err);
    struct store *(*open_store)(const char *url);

    /* Has no hub, and forwards nothing, until it is told to. */
    struct fleet *(*create)(struct archive *a);
    /* Replaces the hub by the one of `config`, if that has one. After a failure there is none. */
    int (*run_hub)(struct fleet *f, const struct config *config, struct error *err);
    /* Starts a->forwarder, which follows the archive's configuration. */
    void (*run_forwarder)(struct fleet *f);
    /* Adds to the result of `daemon.info`. */
    void (*describe)(struct fleet *f, const struct caller *caller, cJSON *info);
    /* Waits for the work under way. The forwarder may be woken, in vain, until destroy(). */
    void (*stop)(struct fleet *f);
    void (*destroy)(struct fleet *f);

    /* *fd is the listening socket that the service manager has passed, or -1. */
    int (*passed_socket)(int *fd, struct error *err);
    void (*tell_manager)(const char *state);
    /* How often the manager wants to hear from us, or 0. */
    uint64_t (*watchdog_us)(void);
};

extern const struct fleet_ops fleet_ops;

#endif
