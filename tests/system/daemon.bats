#!/usr/bin/env bats
# The daemon's life: starting, crashing, a full disk, reloading, and routing to agents.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

no_daemon() {
    [[ ! $(sandbox_pids_of livegrindd) ]]
}

one_daemon() {
    [[ $(sandbox_pids_of livegrindd) =~ ^[0-9]+$ ]]
}

# Puts a profile in the spool, as an agent does while the daemon is down, and sets $id.
spool_one() {
    id=$(at other store_work 3 5)
    mkdir -p home/spool
    at other livegrind export last --format livegrind -o "home/spool/$id.profile"
    at other livegrind shutdown
}

@test "commands that race start one daemon, whatever the length of its path" {
    LIVEGRIND_HOME=$WORK/$(printf 'long%.0s' {1..40})
    racers=()
    for cost in 1 2 3 4 5 6; do
        store_work 1 "$cost" &
        racers+=($!)
    done
    for racer in "${racers[@]}"; do wait "$racer"; done
    has_profiles 6
    wait_until one_daemon
    livegrind shutdown
    no_daemon
    livegrind shutdown
}

@test "an idle daemon leaves, and the history is there for the next" {
    printf '[daemon]\nidle-exit = 100ms\n' >home/livegrind.conf
    store_work 1 1
    wait_until no_daemon
    has_profiles 1
}

@test "a spooled dump is stored once, wherever the daemon dies" {
    spool_one
    for point in store-before-commit store-after-commit; do
        LIVEGRIND_FAULT=$point spawn daemon livegrindd
        wait_until is_gone "$pid"
        [[ -e home/spool/$id.profile ]]
    done
    echo nonsense >home/spool/broken.profile
    run -0 livegrind history --json
    assert_json "map(.id) == [\"$id\"]"
    assert_equal "$(ls home/spool)" broken.profile.refused
}

@test "a full disk gives a clear error, and loses nothing" {
    needs_root
    spool_one
    mv "home/spool/$id.profile" .
    export -f store_work write_work has_profiles
    # shellcheck disable=SC2016 # the inner shell expands it
    WORK=$WORK run -0 unshare --mount bash -ec '
        mount -t tmpfs -o size=2m tmpfs home
        store_work 1 1
        cp "$1.profile" home/spool/waiting
        cat /dev/zero >home/filler 2>/dev/null || true
        mv home/spool/waiting "home/spool/$1.profile"
        if store_work 1 2; then exit 1; fi
        has_profiles 1
        rm home/filler
        has_profiles 2
        livegrind shutdown
        cat /dev/zero >home/filler 2>/dev/null || true
        if livegrind history; then exit 1; fi
        [[ $(livegrind shutdown) == *stopped* ]]
        livegrind history || rm home/filler
        has_profiles 2
        livegrind shutdown' bash "$id"
    assert_output --partial 'no space left on the disk'
}

@test "SIGHUP reloads, and a mistake leaves the old configuration" {
    start_daemon home '[daemon]' 'host = first'
    printf '[daemon]\nhost = second\n' >home/livegrind.conf
    send_signal HUP "$pid"
    wait_until grep reloaded home.log
    printf '[daemon]\nhost = third\nkeep = soon\n' >home/livegrind.conf
    send_signal HUP "$pid"
    wait_until grep 'livegrind.conf:3: keep' home.log
    store_work 1 1
    has_profiles 1 --host second
    run -1 livegrindd --check
    assert_output --partial "livegrind.conf:3: keep: 'soon' is not a duration"
    send_signal TERM "$pid"
    finish "$pid"
    run -1 livegrind history
    assert_output --partial 'livegrind.conf:3'
}

@test "socket activation, readiness and the watchdog" {
    spawn notices python3 -uc '
import socket
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.bind("notify")
while True: print(s.recv(4096).decode())'
    wait_until test -S notify
    spawn activated systemd-socket-activate -l "$LIVEGRIND_HOME/livegrind.sock" -E LIVEGRIND_HOME \
        -E SANDBOX -E "NOTIFY_SOCKET=$WORK/notify" -E WATCHDOG_USEC=300000 "$BUILD/bin/livegrindd"
    wait_until grep Listening activated.log
    store_work 1 1
    assert_equal "$(sandbox_pids_of livegrindd)" "$pid"
    wait_until grep READY=1 notices.log
    wait_until grep WATCHDOG=1 notices.log
    livegrind shutdown
    finish "$pid"
    [[ -S home/livegrind.sock ]]
}

@test "a target and its counts outlast the daemon's stop and its death" {
    spawn target "$BUILD/tests/helpers/spin" 1 1000000
    wait_until has_execed "$pid" "$BUILD/tests/helpers/spin"
    livegrind attach "$pid" --service spinner -q
    livegrind shutdown
    let_run "$pid" 10
    livegrind dump spinner
    send_signal KILL "$(sandbox_pids_of livegrindd)"
    let_run "$pid" 10
    livegrind dump spinner
    run -0 livegrind history --service spinner --json
    assert_json 'length == 2 and all(.totals.Ir > 0)'
}

@test "commands reach an agent one at a time, and fail when it goes" {
    livegrind history
    with_peer <<'END'
agent, first, second, waiter = Peer(), Peer(), Peer(), Peer()
agent.call("agent.hello", pid=os.getpid(), pids=[7], service="web")
first.send(id="a", method="target.zero", params={"target": "web", "count": 2**63 - 1})
request = agent.receive()
assert request["params"]["count"] == 2**63 - 1
second.send(id=2, method="target.dump", params={"target": 7})
second.call("daemon.info")
waiter.send(id=3, method="target.wait", params={"target": "cgroup:/", "concurrent": True})
assert agent.receive()["method"] == "target.wait"
agent.send(id=request["id"], result={"done": True})
assert first.receive() == {"jsonrpc": "2.0", "id": "a", "result": {"done": True}}
assert agent.receive()["method"] == "target.dump"
agent.socket.shutdown(socket.SHUT_RDWR)
assert second.receive()["error"]["code"] == waiter.receive()["error"]["code"] == 32  # EPIPE
assert first.call("target.zero", target="web")["error"]["code"] == 3  # ESRCH
END
}

@test "a restarted daemon knows its preloaded processes, and waits for its agents" {
    livegrind history
    with_peer <<'END'
import subprocess
Peer().call("process.register", service="preloaded")
agent = Peer()
agent.call("agent.hello", pid=1, service="attached")
subprocess.run("livegrind shutdown && livegrind history", shell=True, check=True)
command = Peer()
command.send(id=2, method="targets.list")
assert command.call("daemon.info")["id"] == 1
agent = Peer()
agent.call("agent.hello", pid=1, service="attached")
assert sorted(t["service"] for t in command.receive()["result"]) == ["attached", "preloaded"]
END
    run -0 livegrind status --json
    assert_json 'length == 0'
}
