#!/usr/bin/env bats
# The tests' own tools: a runner that missed a failure would hide every other.

load ../lib/test

@test "closing a sandbox ends its processes, detached ones too" {
    spawn sleeper sleep 60
    setsid -f sleep 61 3>&- >/dev/null 2>&1
    two_sleepers() { [[ $(sandbox_pids_of sleep | wc -l) == 2 ]]; }
    wait_until two_sleepers
    sleepers=$(sandbox_pids_of sleep)
    sandbox_close
    for id in $sleepers; do wait_until is_gone "$id"; done
    sandbox_open
}

@test "finish returns the exit status" {
    spawn failing sh -c 'exit 7'
    finish "$pid" || code=$?
    assert_equal "$code" 7
}

@test "the runner counts a failure, a crash and a program without tests" {
    printf '#!/bin/sh\necho "ok 1 a"; echo "not ok 2 b"; echo "ok 3 c # skip"\n' >fails
    printf '#!/bin/sh\necho "ok 1 a"; exit 139\n' >crashes
    printf '#!/bin/sh\n' >empty
    chmod +x fails crashes empty
    run -1 "$ROOT/tests/run" "$WORK"/{fails,crashes,empty}
    assert_line "2 passed, 3 failed, 1 skipped"
}

@test "a second user is not root" {
    needs_root
    run -0 as_user "$BOB" id -un
    assert_output "$BOB"
}
