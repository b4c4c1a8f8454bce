#!/usr/bin/env bats
# Real second users, and peers that send too much, too slowly, or nonsense.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

share_daemon() {
    needs_root
    share_programs
    printf 'events: Ir\nfn=secret\n1 5\n' >work.out
    start_daemon home
}

@test "one user cannot see, pin or delete another's profiles" {
    share_daemon
    as_user "$ALICE" livegrind import work.out --service private
    id=$(livegrind history --json | jq -r '.[0].id')
    run -0 as_user "$BOB" livegrind history --json
    assert_json '. == []'
    for command in "report $id" 'report service=private' "pin $id" 'delete last' 'trend secret' shutdown; do
        # shellcheck disable=SC2086
        run -1 as_user "$BOB" livegrind $command
    done
    run ! as_user "$BOB" cat home/livegrind.db home/livegrind.db-wal
    as_user "$ALICE" livegrind delete "$id"
}

@test "one user cannot see or control another's targets" {
    share_daemon
    become "$ALICE"
    spawn target "${as[@]}" sleep 600
    wait_until has_execed "$pid" "$(command -v sleep)"
    as_user "$ALICE" livegrind attach "$pid" --sample --service private
    run -0 as_user "$BOB" livegrind status --json
    assert_json '. == []'
    for command in 'dump private' 'off private' 'detach private'; do
        # shellcheck disable=SC2086
        run -1 as_user "$BOB" livegrind $command
    done
    as_user "$BOB" livegrind off --all
    become "$BOB"
    with_peer "$pid" <<<'import sys; assert Peer().call("target.off", target=sys.argv[1])["error"]["code"] == 3'
    run -0 livegrind status --json
    assert_json 'map(.state) == ["sampling"]'
    livegrind dump private
    run -0 as_user "$ALICE" livegrind history --json
    assert_json 'length == 1'
}

@test "the spool gives the daemon nothing that its user could not read" {
    share_daemon
    livegrind import work.out
    at other livegrind import work.out
    at other livegrind export last --format livegrind -o root.profile
    chmod 600 root.profile
    as_user "$BOB" ln -s "$WORK/root.profile" home/spool/link.profile
    as_user "$BOB" mkfifo home/spool/fifo.profile
    has_profiles 1
    run ! as_user "$BOB" ls home/spool
}

@test "oversized, malformed and slow requests are refused while others are served" {
    start_hub home
    with_peer "${hub##*:}" <<'END'
import sys, time
slow, web = Peer(), socket.create_connection(("127.0.0.1", int(sys.argv[1])))
slow.socket.sendall(frame(b"J", b"{}" * 500)[:20])
web.sendall(b"GET /healthz HTTP/1.1\r\nSlow: ")
for bad in (b"GET / HTTP/1.1\r\n\r\n", b"LG\x01J\xff\xff\xff\xff", frame(b"J", b"{"),
            frame(b"J", b"[" * 100000), frame(b"J", b"[]"), frame(b"J", b"{}"),
            frame(b"B", b"x"), frame(b"J", b"{}", version=2),
            frame(b"J", b'{"method": "profile.put", "body": 9999999999}')):
    peer = Peer()
    peer.socket.sendall(bad)
    assert peer.receive()["error"]["message"], bad
assert Peer().call("no.such")["error"]["code"] == -32601
for method in ("profile.put", "profile.get", "profile.trend", "agent.hello", "agent.update"):
    assert "error" in Peer().call(method, profile=[1], function=2, pid="x"), method
assert Peer().call("profile.list")["result"] == []

# Both trickle, so only a deadline for the whole request ends them.
try:
    for step in range(200):
        web.sendall(b"x")
        if step < 20:
            slow.socket.sendall(b" ")
        time.sleep(0.1)
    sys.exit("the slow HTTP request is still open")
except (BrokenPipeError, ConnectionResetError):
    assert slow.receive()["error"]["code"] == 110  # ETIMEDOUT
END
}
