/* main.c - bin/livegrindd, the daemon without a fleet. See daemon/fleet/fleet.h. */
#include "daemon/command_line.h"

int main(int argc, char **argv)
{
    (void)argc;
    return command_line_run(argv, NULL);
}
