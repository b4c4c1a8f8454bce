/* target.h - commands to a TARGET, named as the user names it: a pid, a service, a systemd unit or
 * cgroup:PATH. They go through the daemon, which is started if need be. docs/internals/agent.md
 * describes the records and the methods. The caller owns every result. */
#ifndef CTL_CONTROL_TARGET_H
#define CTL_CONTROL_TARGET_H

#include "ctl/control/agent.h"
#include "schema/profile/profile.h"

enum { PID_TEXT_SIZE = 16 };

/* Calls "target.VERB" of its agent. Takes params. It, result and body may each be NULL. A target
 * without an agent is -ESRCH. */
int target_call(const char *name, const char *verb, cJSON *params, cJSON **result,
                struct buffer *body, struct error *err);
/* "on", "off", "zero" or "dump", without options. "on" attaches if need be. */
int target_command(const char *name, const char *verb, struct error *err);

/* The records of the targets that match, or with a NULL name of all, as their agents last sent. */
int target_list(const char *name, cJSON **records, struct error *err);
/* The counts since the last dump or zero, without lines. record may be NULL. */
int target_costs(const char *name, struct profile **profile, cJSON **record, struct error *err);
/* [{"pid", "tid", "frames": [{"function", "object", "file", "line", "address", "calls", "cost"}]}],
 * the outermost frame first. */
int target_stacks(const char *name, cJSON **stacks, struct error *err);
/* Appends the output of a monitor command. "instrumentation on" attaches if need be. An unknown
 * command is -ENOENT. */
int target_monitor(const char *name, const char *command, struct buffer *reply, struct error *err);

/* The process that `name` means, whether or not it has an agent. `records` is target_list() of that
 * name, or NULL. If the process has registered itself, its LIVEGRIND_OPTS are applied to
 * `registered`, which may be NULL. */
int target_resolve(const char *name, const cJSON *records, pid_t *pid, struct options *registered,
                   struct error *err);
/* Refuses a name that leads to another user's agent, if a third user's process answers to it too.
 */
int target_check_agents(const char *name, const cJSON *records, struct error *err);
/* Says why a target has no agent here. Returns a negative value. */
int target_refuse_unattached(const char *name, struct error *err);
/* The pid that `name` spells, or 0. */
pid_t target_pid(const char *name);

/* Switches it on, with a new agent if it has none. With `wait`, returns only when the session has
 * ended, or Ctrl-C has ended it; *record then has the "dump", and body the profile. record and body
 * may be NULL. */
int target_on(const char *name, const struct options *o, bool wait, cJSON **record,
              struct buffer *body, struct error *err);

#endif
