# Driving tests/helpers/clerk.c. Load it after ../lib/profiling.

# start_clerk [PREFIX...] sets $puppet. It runs under a name that no other test's process has.
start_clerk() {
    clerk_name=clerk-${WORK##*.}
    [[ -e $WORK/$clerk_name ]] || cp "$HELPERS/clerk" "$WORK/$clerk_name"
    start_puppet "$@" "$WORK/$clerk_name"
}

work() {
    ask work "$1" >/dev/null
}

profile_count() {
    livegrind history --json | jq length
}

has_profiles() {
    (($(profile_count) >= $1))
}

has_no_agent() {
    [[ ! $(sandbox_pids_of livegrind-agent) ]]
}

kill_daemon() {
    local daemon
    daemon=$(sandbox_pids_of livegrindd)
    send_signal KILL "$daemon"
    wait_until is_gone "$daemon"
}
