/* config.h - livegrind.conf, which the daemon and `livegrind watch` both read.
 * docs/reference/daemon.md describes every key. */
#ifndef SCHEMA_OPTIONS_CONFIG_H
#define SCHEMA_OPTIONS_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"

/* Texts that were not given are NULL, and durations and sizes 0, unless a default is named. Paths
 * are absolute if that of the file was. */
struct config_service {
    char *name;
    char *match, *unit, *cgroup; /* at least one */
    char *user;                  /* a name, a number or "*" */
    char *options;               /* accepted by options_parse_text() */
};

struct config {
    char *host; /* default: the host name */
    int64_t keep_ns;
    int64_t hourly_after_ns, daily_after_ns; /* default: a tenth and a third of keep_ns */
    uint64_t max_size;
    int64_t idle_exit_ns; /* default: 10 minutes */
    VECTOR(struct config_service) services;
    struct {
        char *url, *token_file, *ca_file;
        bool arguments, keys;
    } forward;
    struct {
        char *listen, *cert_file, *key_file;
        char *store;             /* ClickHouse's URL; NULL for SQLite */
        char *token_file;        /* default: `tokens` beside the configuration */
        int64_t silent_after_ns; /* default: 5 minutes */
    } hub;
    struct config_origin *origin;
};

/* A missing file gives the defaults. A mistake is reported as "FILE:LINE: cause". The files that
 * it names are not opened. The caller owns *out. */
int config_load(const char *path, struct config **out, struct error *err);
/* Puts "FILE:LINE: key" in front of an error that a key's value led to. Returns -err->code. */
int config_blame(const struct config *c, const char *section, const char *key, struct error *err);
/* Accepts NULL. */
void config_free(struct config *c);

#endif
