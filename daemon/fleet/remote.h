/* remote.h - calling a hub's methods: POST /v1/METHOD, as docs/internals/protocol.md has it. */
#ifndef DAEMON_FLEET_REMOTE_H
#define DAEMON_FLEET_REMOTE_H

#include "common/json.h"
#include "daemon/base/fetch.h"

/* request->url is the hub's own, and request->body the parameters or a profile. The hub's refusal
 * comes back with its code. The caller frees *result and *received, also after a failure. */
int remote_call(struct fetcher *f, const struct fetch_request *request, const char *method,
                cJSON **result, struct buffer *received, struct error *err);

#endif
