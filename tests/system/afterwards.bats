#!/usr/bin/env bats
# Off is native: nothing of ours is left running, and nothing piles up.

load ../lib/test
load ../lib/profiling

@test "after off: no tracer, and the program's own handlers, masks, stacks, descriptors and threads" {
    start_puppet
    before=$(puppet_state)
    own_view=$(ask state)
    livegrind attach "$puppet"
    assert_equal "$(ask state)" "$own_view"
    run ! is_native "$puppet"
    livegrind off "$puppet"
    assert_equal "$(puppet_state)" "$before"
    wait_until is_native "$puppet"
}

attach_and_detach() {
    local cycle
    for ((cycle = 0; cycle < $1; cycle++)); do
        livegrind attach "$puppet" -q && ask work 10 && livegrind detach "$puppet" || return
    done >/dev/null
}

@test "mappings and memory do not grow with attach and detach" {
    start_puppet
    attach_and_detach 3
    mappings=$(wc -l <"/proc/$puppet/maps")
    size=$(proc_status "$puppet" VmSize)
    resident=$(proc_status "$puppet" VmRSS)
    cycles=$(rounds 15 1000)
    attach_and_detach "$cycles"
    assert_equal "$(wc -l <"/proc/$puppet/maps")" "$mappings"
    assert_equal "$(proc_status "$puppet" VmSize)" "$size"
    # Pages of the C library are touched for the first time now and then.
    assert [ "$(proc_status "$puppet" VmRSS)" -le $((resident + 512)) ]
    result "$cycles attach/detach cycles: $resident KB resident before, $(proc_status "$puppet" VmRSS) KB after"
}
