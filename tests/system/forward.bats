#!/usr/bin/env bats
# A hub behind a proxy, and what is kept from the network on the way there.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

# start_proxy DIRECTIVE puts nginx in front of $hub, and sets $proxy. It logs to access.log.
start_proxy() {
    local port
    port=$(free_port)
    proxy=http://127.0.0.1:$port
    cp "$ROOT/tests/services/nginx.conf" .
    cat >listen.conf <<END
listen 127.0.0.1:$port;
access_log $WORK/access.log;
client_body_buffer_size 1m;
$1
location / { proxy_pass $hub; }
END
    spawn nginx nginx -p "$WORK" -c nginx.conf -e stderr
    wait_until is_listening "$port"
}

# Stores a profile of about 40 KB, and prints its id.
store_large() {
    awk 'BEGIN { print "events: Ir"; for (; i < 4000; i++) printf "fn=f%.15f\n1 %d\n", rand(), i + 1 }' >large.out
    livegrind import --json large.out | jq -r '.[0].id'
}

has_skipped() {
    curl -fs "$hub/metrics" | grep -x "livegrind_skipped_profiles $1"
}

# skips_large DIRECTIVE REASON
skips_large() {
    start_hub hub
    start_proxy "$1"
    start_host web "$proxy"
    host_pid=$pid
    large=$(at web store_large)
    at web store_work 1 1
    at web store_work 1 2
    wait_until has_profiles 2 --hub "$hub"
    wait_until has_skipped 1
    run -0 at web livegrind status
    assert_output --regexp "skipped 1 profile.*$large.*$2"

    sed -i "s|$proxy|$hub|" web/livegrind.conf
    send_signal HUP "$host_pid"
    wait_until has_profiles 3 --hub "$hub"
    wait_until has_skipped 0
    run -0 at web livegrind status
    refute_output --partial Forwarding
}

@test "a profile over nginx's limit is skipped and reported, and goes once it can" {
    skips_large 'client_max_body_size 10k;' client_max_body_size
}

@test "so is one on which the proxy hangs up" {
    # shellcheck disable=SC2016 # nginx's variable
    skips_large 'if ($content_length ~ .....) { return 444; }' 'cannot use the hub'
}

@test "the hub gets no arguments unless the configuration asks" {
    start_hub hub
    start_host plain "$hub"
    start_host open "$hub" 'arguments = Yes'
    for host in plain open; do
        at $host livegrind run -q -- sh -c '/bin/true --token=hunter2 customer; :'
    done
    wait_until has_profiles 2 --hub "$hub"
    run -0 livegrind export host=plain --hub "$hub" --format json
    assert_json '[.. | .command? // empty] | unique == ["/bin/true", "sh"]'
    run -0 livegrind history --host open --hub "$hub" --json
    assert_json '.[0].command == "sh -c /bin/true --token=*** customer; :"'
}

@test "a token goes to no proxy of the environment's" {
    start_hub hub
    start_proxy ''
    export http_proxy=$proxy all_proxy=$proxy no_proxy='' NO_PROXY=''
    start_host web "$hub"
    at web store_work 1 1
    wait_until has_profiles 1 --hub "$hub"
    [[ ! -s access.log ]]
}

@test "--check refuses a token or a password over plain HTTP beyond loopback" {
    echo lg_0 >token
    check() {
        printf '%s\n' "$@" >check.conf
        livegrindd --check check.conf
    }
    for url in http://hub.invalid HTTP://127.0.0.1.hub.invalid http://localhost@hub.invalid; do
        run -1 check '[forward]' "url = $url" 'token-file = token'
        assert_output --regexp 'check.conf:2: url: .*use https://'
    done
    for url in https://hub.invalid http://localhost:1 http://127.0.0.2 'http://[::1]:1/hub'; do
        check '[forward]' "url = $url" 'token-file = token'
    done
    run -1 check '[hub]' 'listen = 127.0.0.1:1' 'store = http://me:secret@store.invalid'
    refute_output --partial secret
}

@test "a hub speaks no TLS before 1.2" {
    make_certificate
    start_hub hub "cert-file = $WORK/cert.pem" "key-file = $WORK/key.pem"
    shake_hands() {
        openssl s_client -connect "${hub#*//}" -cipher DEFAULT@SECLEVEL=0 "$1" </dev/null
    }
    shake_hands -tls1_3
    shake_hands -tls1_2
    run ! shake_hands -tls1_1
    run ! shake_hands -tls1
}

@test "a browser signs in through a proxy that never sees the token in an address" {
    start_hub hub
    start_proxy ''
    run -0 curl -si -H 'Accept: text/html' "$proxy/"
    assert_output --regexp '^HTTP/1.1 401.*<form method=post'
    run -0 curl -si -d "token=$(<write.token)" "$proxy/"
    assert_output --regexp '^HTTP/1.1 401'
    run -0 curl -si -d "token= $(<read.token)"$'\r\n' "$proxy/"
    assert_output --regexp "^HTTP/1.1 303.*Set-Cookie: livegrind_token=$(<read.token);[^"$'\r'"]*; Secure"
    curl -fs -o /dev/null -b "livegrind_token=$(<read.token)" "$proxy/"
    run ! grep -Ff read.token access.log
}

@test "a reload makes a plain daemon forward, or a hub, as the same process" {
    start_hub hub
    start_daemon web
    host_pid=$pid
    at web store_work 1 1
    printf '[forward]\nurl = %s\ntoken-file = missing\n' "$hub" >web/livegrind.conf
    send_signal HUP "$host_pid"
    wait_until grep 'old configuration stays' web.log
    grep 'livegrind.conf:3: token-file' web.log
    cp write.token web/missing
    send_signal HUP "$host_pid"
    for cost in 2 3 4; do at web store_work 1 "$cost"; done
    wait_until has_profiles 4 --hub "$hub"
    grep reloaded web.log
    assert_equal "$(grep -o 'as process .*' web.log | uniq)" "as process $host_pid"
    at web livegrind shutdown
    finish "$host_pid"
    [[ ! -e web/livegrind.sock ]]

    start_daemon late
    printf '[hub]\nlisten = %s\n' "${hub#*//}" >late/livegrind.conf
    send_signal HUP "$pid"
    wait_until grep 'hub is down.*cannot listen' late.log
    port=$(free_port)
    printf '[hub]\nlisten = 127.0.0.1:%s\n' "$port" >late/livegrind.conf
    send_signal HUP "$pid"
    wait_until curl -fs "http://127.0.0.1:$port/healthz"
}

@test "a daemon that a command starts forwards too" {
    start_hub hub
    printf '[forward]\nurl = %s\ntoken-file = ../write.token\n' "$hub" >home/livegrind.conf
    LIVEGRIND_HOME=home store_work 1 1
    wait_until has_profiles 1 --hub "$hub"
}
