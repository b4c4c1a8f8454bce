#!/usr/bin/env bats
# Whichever process is killed, and whenever, the target stays correct and no dump is lost.

load ../lib/test
load ../lib/profiling

# Those of forwarding are tried with a hub.
fault_points() {
    grep -rhoP 'fault_point\("\K[^"]+' "$ROOT"/{agent,ctl,daemon,schema} --exclude-dir fleet | sort -u
}

kill_all() {
    local id
    for id in $(sandbox_pids_of "$1"); do
        send_signal KILL "$id" 2>/dev/null || true
        wait_until is_gone "$id"
    done
}

# With no agent the puppet returns to native by itself, as it was, and can be profiled again.
check_recovery() {
    kill_all livegrind-agent
    ask work 1000
    is_as_before() { puppet_state >after.log && cmp -s before after.log && is_native "$puppet"; }
    wait_until is_as_before
    counts_exactly "$puppet"
    tell quit
    finish "$puppet"
}

dies_at() {
    start_puppet
    puppet_state >before
    # shellcheck disable=SC2016 # the inner shell expands it
    LIVEGRIND_FAULT=$1 spawn reaper "$HELPERS/measure" /dev/null \
        sh -ec 'for c in on zero dump off on detach; do livegrind $c $0; done' "$puppet"
    # An agent that dies while it starts is reaped by the command, which says so.
    wait_until grep -qE 'died: Killed|livegrind-agent [0-9]+ died' reaper.log
    kill_all livegrindd # it has the fault in its environment
    check_recovery
}

dies_at_random() {
    local victims=(livegrind-agent livegrind-agent livegrindd livegrind) switcher
    RANDOM=$((${SEED:-1} * 1000 + $1))
    start_puppet
    puppet_state >before
    livegrind status
    # shellcheck disable=SC2016 # the inner shell expands it
    spawn switcher timeout 60 sh -c 'while :; do for c in on dump off on detach; do livegrind $c $0; done; done' "$puppet"
    switcher=$pid
    sleep "0.$(printf %03d $((RANDOM % 300)))"
    kill_all "${victims[$1 % 4]}"
    ask work 1000
    stop "$switcher"
    check_recovery
}

@test "a death at any named step leaves the target correct" {
    # shellcheck disable=SC2046 # one word a step
    tries "kill -9 at named steps" dies_at $(fault_points)
}

@test "a death at a random instant leaves the target correct" {
    # shellcheck disable=SC2046
    tries "kill -9 at random instants" dies_at_random $(seq "$(rounds 8 200)")
}

counts_survive() {
    start_puppet
    livegrind attach "$puppet"
    ask work 5000
    "$@"
    finish "$puppet" || true
    wait_until livegrind report last
    assert_equal "$(calls_of unit_of_work)" 5000
}

@test "counts survive the target's crash" {
    counts_survive tell crash
}

@test "counts survive the target's kill -9" {
    kill_puppet() { send_signal KILL "$puppet"; }
    counts_survive kill_puppet
}

@test "an acknowledged dump survives the daemon's death" {
    start_puppet
    livegrind attach "$puppet"
    ask work 777
    id=$(livegrind dump "$puppet" --json | jq -r .id)
    kill_all livegrindd
    assert_equal "$(calls_of unit_of_work "$id")" 777
}

@test "a dump made while the daemon is down arrives later, once" {
    start_puppet
    livegrind attach "$puppet"
    ask work 888
    agent=$(status_of "$puppet" agent_pid)
    kill_all livegrindd
    tell quit
    finish "$puppet"
    is_spooled() { find "$LIVEGRIND_HOME/spool" -type f | grep -q .; }
    wait_until is_spooled
    wait_until livegrind report last
    wait_until is_gone "$agent"
    livegrind shutdown
    run -0 livegrind history --json
    assert_json 'length == 1'
    assert_equal "$(calls_of unit_of_work)" 888
}
