#!/usr/bin/env bats
# A system call that a switch interrupts ends as it does natively, however large or many.

load ../lib/test
load ../lib/profiling

start_waiter() {
    rm -f go
    spawn waiter "$HELPERS/waiter" "$1"
    wait_until grep -q ready waiter.log
}

# /proc shows the number of the call that a thread sleeps in.
is_in_transfer() {
    grep -qE '^(20|46|47) ' "/proc/$1/syscall"
}

# transfers_after ENGINE COMMAND... attaches in mid-transfer, runs the commands, and lets it go on.
transfers_after() {
    for call in writev sendmsg recvmsg; do
        start_waiter "$call"
        wait_until is_in_transfer "$pid"
        livegrind attach "$pid" "--engine=$1"
        for command in "${@:2}"; do
            livegrind "$command" "$pid"
        done
        touch go
        finish "$pid" || fail "$call: $(<waiter.log)"
    done
}

@test "a transfer of 1,024 buffers is finished while on" {
    transfers_after translate
    transfers_after translate off on
}

@test "it is finished natively after off" {
    transfers_after translate off
    transfers_after translate off on off
}

@test "the step engine finishes it too" {
    transfers_after step off
    transfers_after step off on off
}

# If a timeout began again at each switch, it would never end.
@test "thousands of timeouts run out while the process is switched on and off" {
    start_waiter crowd
    local give_up=$((SECONDS + 60))
    while ((SECONDS < give_up)) && switch_rapidly "$pid" 1; do :; done
    ((SECONDS < give_up)) || fail "the waits are still going on"
    finish "$pid"
}
