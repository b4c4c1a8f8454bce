#!/usr/bin/env bats
# `livegrind watch` and `livegrind -H`.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet, $pid and $clerk_name; $ in quotes is for jq

load ../lib/test
load ../lib/profiling
load ../lib/clerk

write_rule() {
    printf '[service cache]\r\nmatch = %s\r\noptions = %s\r\n' "$clerk_name" "$1" >home/livegrind.conf
}

is_served() {
    [[ $(status_of cache pid) == "$puppet" ]]
}

@test "a rule counts on a schedule with its labels, and finds the process after a restart" {
    start_clerk
    write_rule "--for 20ms --every 100ms --label tier=cache"
    spawn watch livegrind watch
    watcher=$pid
    wait_until has_profiles 3
    run -0 livegrind history --service cache --label tier=cache --json
    assert_json 'length >= 3'

    stop "$puppet"
    start_clerk
    wait_until is_served
    send_signal TERM "$watcher"
    finish "$watcher"
    has_no_agent
    work 1
}

@test "a bad reload keeps the rules, a good one replaces them, and agents end with the watcher" {
    start_clerk
    write_rule "--label release=1"
    spawn watch livegrind watch
    watcher=$pid
    wait_until is_served
    agent=$(status_of cache agent_pid)
    work 2

    write_rule "--for ever"
    send_signal HUP "$watcher"
    wait_until grep -q 'livegrind.conf:3.*old rules' watch.log
    assert_equal "$(status_of cache agent_pid)" "$agent"

    write_rule "--label release=2"
    send_signal HUP "$watcher"
    wait_until is_gone "$agent"
    wait_until is_served
    work 3
    stop "$watcher"
    wait_until has_no_agent
    assert_equal "$(calls_of unit_of_work release=1) $(calls_of unit_of_work release=2)" "2 3"
}

# Sets $port, and LIVEGRIND_SSH to a client that reads none of the user's own files.
start_sshd() {
    port=$(free_port)
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f user_key
    cat >sshd_config <<END
ListenAddress 127.0.0.1:$port
HostKey $WORK/host_key
AuthorizedKeysFile $WORK/user_key.pub
PidFile none
StrictModes no
UsePAM no
SetEnv PATH=$BUILD/bin:/usr/bin LIVEGRIND_HOME=$LIVEGRIND_HOME SANDBOX=$WORK
END
    # As root it insists on a folder in /run, so it gets a /run of its own.
    local private=()
    ((EUID)) || private=(unshare --mount sh -c 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"' sh)
    spawn sshd "${private[@]}" /usr/sbin/sshd -D -e -f "$WORK/sshd_config"
    wait_until is_listening "$port"
    echo "[127.0.0.1]:$port $(<host_key.pub)" >known_hosts
    export LIVEGRIND_SSH="ssh -F none -i $WORK/user_key -oIdentityAgent=none -oUserKnownHostsFile=$WORK/known_hosts"
}

@test "-H runs commands over ssh, on one host or several, with their words and statuses intact" {
    ((EUID)) || unshare --mount true || skip "needs a mount namespace"
    start_sshd
    start_clerk
    host=$(id -un)@127.0.0.1:$port
    name="it's \$(a) \"name\"; x"
    livegrind -H "$host" attach "$puppet" --service "$name"
    assert_equal "$(status_of "$puppet" service)" "$name"
    run -2 livegrind -H "$host" off

    run -1 --separate-stderr livegrind -H "$host,127.0.0.1:$port,127.0.0.1:$(free_port)" status --json
    assert_json --argjson pid "$puppet" 'map(.status) == [0, 0, 1] and .[1].result[0].pid == $pid'
    run -2 livegrind -H -oProxyCommand=false status
}
