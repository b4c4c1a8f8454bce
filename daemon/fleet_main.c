/* fleet_main.c - lib/livegrind/livegrindd, the daemon with a fleet. See daemon/fleet/fleet.h. */
#include <string.h>
#include <unistd.h>

#include "daemon/command_line.h"
#include "daemon/fleet/relay.h"

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--relay") == 0)
        return relay_serve(argv[2], STDIN_FILENO);
    return command_line_run(argv, &fleet_ops);
}
