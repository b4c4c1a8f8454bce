#!/usr/bin/env bats
# Processes of two users that answer to one name.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

# Sets $name, and starts Alice's $service of that name.
start_service() {
    needs_root
    share_programs
    start_daemon home
    name=nap-${WORK##*.}
    cp "$(command -v sleep)" "$name"
    start_as "$ALICE" "$WORK/$name"
    service=$pid
}

# start_as USER PROGRAM [VARIABLE=VALUE...]
start_as() {
    become "$1"
    spawn "$1" "${as[@]}" "${@:3}" "$2" 600
    wait_until has_execed "$pid" "$2"
}

attached_pids() {
    livegrind status --json | jq -c 'map(select(.agent_pid > 0).pid) | sort'
}

assert_refused() {
    run -1 livegrind "$@"
    assert_output --regexp "matches 2 unrelated processes.*give one pid"
    assert_output --partial "$service ($ALICE)"
    assert_output --partial "$pid ($BOB)"
}

@test "a name that another user has taken by preloading draws no attach" {
    start_service
    start_as "$BOB" "$(command -v sleep)" "LD_PRELOAD=$WORK/prefix/lib/liblivegrind.so" "LIVEGRIND_OPTS=--service $name"
    wait_until livegrind status "$name"
    assert_refused attach "$name" --sample
    assert_equal "$(attached_pids)" '[]'
    stop "$service"
    livegrind attach "$name" --sample
    assert_equal "$(attached_pids)" "[$pid]"
}

@test "nor does the name of another user's agent, unless root has an agent of that name" {
    start_service
    start_as "$BOB" "$(command -v sleep)"
    as_user "$BOB" livegrind attach "$pid" --sample --service "$name"
    assert_refused attach "$name" --sample
    assert_refused dump "$name"
    livegrind attach "$service" --sample
    run -0 livegrind off "$name" --json
    assert_json ".pid == $service"
}

@test "of two processes of one name root must choose, and a user means their own" {
    start_service
    start_as "$BOB" "$WORK/$name"
    assert_refused attach "$name" --sample
    as_user "$ALICE" livegrind attach "$name" --sample
    assert_equal "$(attached_pids)" "[$service]"
}

@test "another user's agent is not believed about a process that it cannot trace" {
    start_service
    become "$BOB"
    with_peer "$service" <<'END' 3>&- &
import sys
agent = Peer()
agent.call("agent.hello", pid=int(sys.argv[1]), service="false")
agent.socket.recv(1)
END
    wait_until livegrind status false
    run -0 livegrind attach "$service" --sample --json
    assert_json ".service == \"$name\""
}

@test "a rule that fits processes of two users waits until it names one" {
    start_service
    start_as "$BOB" "$WORK/$name"
    printf '[service nap]\nmatch = %s\noptions = --sample\n' "$name" >rules.conf
    spawn watch livegrind watch --config rules.conf
    wait_until grep 'several users.*user = NAME' watch.log
    assert_equal "$(attached_pids)" '[]'
    echo "user = $ALICE" >>rules.conf
    send_signal HUP "$pid"
    wait_until grep "attached to process $service" watch.log
    assert_equal "$(attached_pids)" "[$service]"

    sed -i 's/user = .*/user = no-such-user/' rules.conf
    run -1 livegrindd --check rules.conf
    assert_output --partial "rules.conf:4: user: there is no user 'no-such-user'"
}
