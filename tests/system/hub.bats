#!/usr/bin/env bats
# Forwarding to a hub, reading from it, and its tokens.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

# status_for PATH [CURL OPTION...]
status_for() {
    curl -s -o /dev/null -w '%{http_code}' "${@:2}" "$hub$1"
}

all_forwarded() {
    at web livegrind history --json | jq -e 'all(.forwarded)'
}

@test "profiles reach a hub over HTTPS, from a host that trusts it" {
    make_certificate
    start_hub hub "cert-file = $WORK/cert.pem" "key-file = $WORK/key.pem" 'silent-after = 600ms'
    start_host wary "$hub"
    at wary store_work 1 1
    start_host web "$hub" "ca-file = $WORK/cert.pem"
    id=$(at web store_work 10 7 --service cache)

    run -1 livegrind history --hub "$hub"
    assert_output --partial LIVEGRIND_CA_FILE
    export LIVEGRIND_CA_FILE=$WORK/cert.pem LIVEGRIND_HUB=$hub
    wait_until has_profiles 1 --host web
    run -0 livegrind report "$id" --json
    assert_json '.totals.Ir == 70'
    wait_until grep certificate wary.log
    has_profiles 1

    stop "$pid"
    wait_until eval 'livegrind hosts --silent | grep "^web .*silent for"'
    run -0 livegrind history
    assert_output --partial '1 host has gone silent: web'
    [[ ! -e home/livegrind.db ]]
}

@test "each profile arrives exactly once, whoever dies when" {
    start_hub hub
    stop "$pid"
    start_host web "$hub"
    host_pid=$pid
    for cost in 1 2 4; do at web store_work 1 "$cost"; done
    for point in store-before-commit store-after-commit; do
        LIVEGRIND_FAULT=$point at hub spawn hub livegrindd
        wait_until is_gone "$pid"
    done
    stop "$host_pid"
    start_daemon hub
    LIVEGRIND_FAULT=forward-after-upload at web spawn web livegrindd
    wait_until is_gone "$pid"
    start_daemon web
    wait_until all_forwarded
    has_profiles 3 --hub "$hub"
    run -0 livegrind report host=web --hub "$hub" --json
    assert_json '.totals.Ir == 7'
}

@test "each profile arrives exactly once through kills of the hub at random" {
    start_hub hub
    hub_pid=$pid
    start_host web "$hub"
    kills=$(rounds 3 200)
    for ((round = 0; round < kills; round++)); do
        at web store_work 1 1
        sleep "0.00$((RANDOM % 10))"
        stop "$hub_pid"
        start_daemon hub
        hub_pid=$pid
    done
    wait_until all_forwarded
    has_profiles "$kills" --hub "$hub"
    result "uploads stored once through a kill of the hub: $kills of $kills"
}

@test "a stopped hub holds up neither a host nor its shutdown" {
    start_hub hub
    hub_pid=$pid
    send_signal STOP "$hub_pid"
    start_host web "$hub"
    at web store_work 1 1
    at web timeout 20 livegrind shutdown
    send_signal CONT "$hub_pid"
    start_daemon web
    wait_until has_profiles 1 --hub "$hub"
}

@test "tokens, limits, health and metrics" {
    start_hub hub
    reader=(--oauth2-bearer "$(<read.token)") writer=(--oauth2-bearer "$(<write.token)")
    run ! grep -Ff read.token tokens
    for path in / /v1/profile.list /viewer/v1/summary /elsewhere; do
        assert_equal "$(status_for $path)" 401
        assert_equal "$(status_for $path --oauth2-bearer wrong)" 401
        assert_equal "$(status_for $path "${writer[@]}")" 403
    done
    assert_equal "$(status_for /v1/profile.list "${reader[@]}")" 200
    assert_equal "$(status_for /v1/profile.list "${reader[@]}" -d '{"filter')" 400
    assert_equal "$(status_for /v1/profile.delete "${reader[@]}" -d '{"profile": "last"}')" 403
    assert_equal "$(status_for /v1/target.off "${reader[@]}")" 404
    assert_equal "$(status_for /v1/profile.put "${reader[@]}" -d x)" 403
    assert_equal "$(status_for /v1/profile.put "${writer[@]}" -d x)" 400
    assert_equal "$(status_for /v1/profile.put "${writer[@]}" -d x -H 'Content-Length: 999999999')" 413
    assert_equal "$(status_for /healthz)" 200
    run -0 curl -fs "$hub/metrics"
    assert_line 'livegrind_upload_failures_total 1'
    assert_line 'livegrind_profiles 0'

    LIVEGRIND_TOKEN=$(<write.token) run -1 livegrind history --hub "$hub"
    assert_output --partial "scope 'read'"
    tr '\n' '\r' <tokens >joined
    run -1 livegrind token --list --file joined
    assert_output --partial 'joined:1: expected'
    livegrind token test --revoke --file tokens
    assert_equal "$(status_for /v1/profile.list "${reader[@]}")" 401
}
