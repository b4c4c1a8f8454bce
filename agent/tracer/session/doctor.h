/* doctor.h - what would stop an attach, found without changing anything. */
#ifndef AGENT_SESSION_DOCTOR_H
#define AGENT_SESSION_DOCTOR_H

#include <sys/types.h>

#include "common/json.h"
#include "schema/options/options.h"

/* An array of {"check", "level": "ok"|"warning"|"error", "message"} about a process, or about this
 * machine if pid is 0. The caller owns it. */
cJSON *doctor_examine(pid_t pid, const struct options *options);

#endif
