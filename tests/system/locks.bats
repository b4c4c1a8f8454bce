#!/usr/bin/env bats
# --locks, beside the program's own clock.

load ../lib/test
load ../lib/profiling

setup_file() {
    export LOCKS=$BATS_FILE_TMPDIR/locks
    g++ -O2 -g -pthread -o "$LOCKS" "$ROOT/tests/watched/locks.cc"
}

@test "the waiter has the wait and the holder the blame, for every kind of lock" {
    waited=$(livegrind run -q --locks --heap -o p "$LOCKS")
    run -0 livegrind report p --json
    # shellcheck disable=SC2016 # jq's variable
    assert_json --argjson waited "$waited" '.functions[] | select(.name == "suffer").self.LockWait | . >= 1.2e9 and . <= $waited'
    assert_json '.functions[0] | .name == "hold" and .self.LockBlame >= 1.2e9'
    assert_json '[.locks[] | select(.LockWait >= 3e8).name | sub(" \\(.*"; "")] | sort ==
        ["block from open_account", "homemade", "plain", "readers"]'
    assert_json '.locks[] | select(.name | startswith("block")).pairs[0].waiter.offset == 4000'
    assert_json '[.locks[].pairs[] | select(.waiter.function != "suffer").LockWait] | add // 0 | . < 3e8'
    assert_json 'all(.locks[] | select(.name == "plain").pairs[]; .waiter.file | endswith("/locks.cc"))'
    run -0 livegrind report p
    assert_line --index 3 --partial 'hold ('
}

is_stuck() {
    [[ $(cat "/proc/$1"/task/*/syscall | cut -d ' ' -f 1 | xargs) == '202 202' ]]
}

@test "a wait that began before the attach, and never ends, is counted" {
    spawn stuck "$LOCKS" deadlock
    wait_until is_stuck "$pid"
    livegrind attach -q --locks --for 500ms -o p "$pid"
    run -0 livegrind report p --json
    assert_json '(.locks | map(.name)) == ["plain"] and .functions[0].name == "suffer"'
    assert_json '.totals.LockBlame == 0 and .totals.LockWait > 1e8'
}

@test "Rust's mutex is a lock, and its condition variable and channel are not" {
    command -v rustc >/dev/null || skip "needs rustc"
    rustc -O -o watched "$ROOT/tests/watched/watched.rs"
    livegrind run -q --locks -o p ./watched
    run -0 livegrind report p --json --all
    assert_json '(.locks[0].name | contains("TABLE")) and all(.locks[]; .name | contains("READY") | not)'
    assert_json '[.functions[] | select(.name | contains("park")).inclusive.LockWait] | add == 0'
}
