#!/usr/bin/env bats
# LD_PRELOAD=liblivegrind.so.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet and $clerk_name; $ in quotes is for jq

load ../lib/test
load ../lib/profiling
load ../lib/clerk

# preload OPTIONS sets the array $preload to a command prefix.
preload() {
    preload=(env "LD_PRELOAD=$(dirname "$(command -v livegrind)")/../lib/liblivegrind.so" "LIVEGRIND_OPTS=$1")
}

footprint() {
    find "/proc/$puppet"/{fd,task} -maxdepth 1 | wc -l
    grep -E '^(Sig(Pnd|Blk|Ign|Cgt)|ShdPnd|TracerPid)' "/proc/$puppet/status"
    pgrep -c -P "$puppet" || true
}

@test "a process registers by name with its options, and stays native until it is switched on" {
    start_clerk
    native=$(footprint)
    stop "$puppet"
    livegrind status
    preload "--service web --label 'a=b \"c\"' --branch-sim"
    start_clerk "${preload[@]}"
    assert_equal "$(footprint)" "$native"
    wait_until is_in_state web off
    has_no_agent
    livegrind off web

    livegrind on web
    work 5
    run -0 livegrind dump web --json
    assert_json '.service == "web" and .totals.Bc > 0'
    assert_equal "$(calls_of unit_of_work)" 5
    assert_equal "$(livegrind history --label 'a=b "c"' --json | jq length)" 1
}

@test "an ordinary user finds a process by name after it has become a daemon" {
    needs_root
    share_programs
    export LIVEGRIND_HOME=$WORK/alice
    as_user "$ALICE" livegrind status
    become "$ALICE"
    preload "--service web"
    start_clerk "${as[@]}" "${preload[@]}"
    child=$(ask daemon)
    wait_until is_gone "$puppet"
    run -0 as_user "$ALICE" livegrind on web --json
    assert_json --argjson child "$child" '.pid == $child and .state == "on"'
}

@test "options that ask for work start one agent at once, which is no child" {
    livegrind status
    preload "--service web --dump-every 1h"
    start_clerk "${preload[@]}" sh -c '/bin/true; exec "$@"' sh
    work 3
    assert_equal "$(sandbox_pids_of livegrind-agent | wc -l)" 1
    run -1 pgrep -P "$puppet"
    livegrind dump web
    assert_equal "$(calls_of unit_of_work)" 3
}

@test "with no daemon or a hung one, the program starts as usual and prints nothing" {
    preload "--dump-every 1h"
    run -0 "${preload[@]}" echo alive
    assert_output alive
    assert_equal "$(ls home)" ""
    livegrind status
    send_signal STOP "$(sandbox_pids_of livegrindd)"
    run -0 timeout 20 "${preload[@]}" echo alive
    assert_output alive
}

@test "a mistake in LIVEGRIND_OPTS shows in the status, and not in the program" {
    livegrind status
    preload "--servise web"
    start_clerk "${preload[@]}"
    wait_until is_in_state "$puppet" off
    run -0 livegrind status "$clerk_name"
    assert_output --partial "LIVEGRIND_OPTS: unknown option '--servise'"
    [[ ! -s puppet.log ]]

    preload "--service small --dump-every 1h --max-memory 1M"
    start_clerk "${preload[@]}"
    explained() { [[ $(status_of small reason) == *--max-memory* ]]; }
    wait_until explained
}

@test "where seccomp kills for ptrace, a process waits in standby and is counted by name" {
    confined=("$HELPERS/confine" --kill=ptrace --)
    "${confined[@]}" livegrind status
    preload "--service web"
    start_clerk "${confined[@]}" "${preload[@]}" sh -c 'exec "$@"' sh
    wait_until is_in_state web standby
    work 100
    for calls in 5 6; do
        "${confined[@]}" livegrind on web
        work "$calls"
        "${confined[@]}" livegrind off web
        livegrind dump web
        assert_equal "$(calls_of unit_of_work)" "$calls"
        livegrind on web --for 10ms
    done
    run -1 pgrep -P "$puppet"

    preload "--service native --standby=no"
    start_clerk "${confined[@]}" "${preload[@]}"
    wait_until is_in_state native off
}
