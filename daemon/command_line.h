/* command_line.h - livegrindd's options. */
#ifndef DAEMON_COMMAND_LINE_H
#define DAEMON_COMMAND_LINE_H

#include "daemon/fleet/fleet.h"

/* Does what they say, and returns the exit status. `ops` is NULL in the program without a fleet. */
int command_line_run(char **argv, const struct fleet_ops *ops);

#endif
