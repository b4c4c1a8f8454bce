#!/usr/bin/env bats
# "livegrind web" and its HTTP API, as a script sees them: who is served, and what is read.

load ../lib/test

# start_web ARGUMENT... sets $site, $token and $pid. The array $as may name another user.
start_web() {
    spawn web "${as[@]}" livegrind web "$@"
    wait_until grep -q token= web.log
    [[ $(<web.log) =~ ^(http://127.0.0.1:[0-9]+)/\?token=([0-9a-f]{24})$ ]]
    site=${BASH_REMATCH[1]} token=${BASH_REMATCH[2]}
}

# api ROUTE [CURL-OPTION...]
api() {
    curl -sS --noproxy '*' -H "Authorization: Bearer $token" "${@:2}" "$site/viewer/v1/$1"
}

# http_status PATH [CURL-OPTION...]
http_status() {
    curl -sS --noproxy '*' -o /dev/null -w '%{http_code}' "${@:2}" "$site$1"
}

# profile_of FILE prints a profile whose function number 1 is on line 1 of FILE.
profile_of() {
    printf 'events: Ir\nfl=%s\nfn=main\n1 9007199254740993\n' "$1"
}

@test "a file is served without a daemon, with exact counts, until Ctrl-C" {
    profile_of a.c >profile
    start_web profile
    run api 'profile?profile=profile'
    assert_output --partial '"totals":[9007199254740993]'
    assert_equal "$(ls "$LIVEGRIND_HOME")" ""
    send_signal INT "$pid"
    finish "$pid"
}

@test "without the token nothing is served" {
    profile_of a.c >profile
    start_web profile
    for path in / /viewer/v1/site '/viewer/v1/profile?profile=profile' /other /open; do
        assert_equal "$(http_status "$path")" 401
        assert_equal "$(http_status "$path" -H "Authorization: Bearer ${token%?}x")" 401
    done
    assert_equal "$(http_status "/?token=$token")" 200
}

@test "another site's page is refused, even with the token" {
    start_web
    local press="/viewer/v1/control?token=$token&action=off&target=none"
    for header in 'Origin: http://example.test' 'Origin: null' 'Origin: http://127.0.0.1:1' \
        'Sec-Fetch-Site: cross-site' 'Host: example.test' 'Host: localhost.example.test'; do
        assert_equal "$header $(http_status "$press" -X POST -H "$header")" "$header 403"
    done
    assert_equal "$(http_status "/?token=$token" -H 'Host: example.test')" 403
    assert_equal "$(http_status "/viewer/v1/site?token=$token" -H "Origin: $site")" 200
    run api 'control?action=off&target=none'
    assert_json '.error.message == "there is no route GET control"'
}

@test "the browser is given an address that works once" {
    printf '#!/bin/sh\necho "%s" >opened\n' "\$1" >browser
    chmod +x browser
    BROWSER=$WORK/browser start_web
    wait_until test -s opened
    refute grep -q "$token" opened
    run curl -sS --noproxy '*' -o /dev/null -w '%{redirect_url}' "$(<opened)"
    assert_output "$site/?token=$token"
    assert_equal "$(http_status "$(sed 's|.*/|/|' opened)")" 401
}

@test "only the sources that a profile names are read, and a request cannot name a file" {
    echo 'int main;' >a.c
    profile_of "$WORK/a.c" | tee other >profile
    start_web profile
    run api 'source?profile=profile&function=1'
    assert_json '.files[0].lines[0].text == "int main;"'
    run api "profile?profile=$WORK/other"
    assert_json 'has("error")'
    run api 'source?profile=profile&function=2'
    assert_json '.error.message | test("number from 0 to 1")'

    mkfifo pipe
    run api upload --data-binary "$(profile_of "$WORK/pipe")"$'\n'
    run api "source?function=1&profile=$(jq -r .profile <<<"$output")" --max-time 20
    assert_json '.note and (.files[0].lines[0] | has("text") | not)'
}

@test "sources are read with the rights of whoever is looking" {
    needs_root
    share_programs
    echo 'the secret' >a.c
    chmod 600 a.c
    profile_of "$WORK/a.c" >profile
    become "$ALICE"
    start_web profile
    run api 'source?profile=profile&function=1'
    refute_output --partial secret
    assert_json '.note | test("a.c")'
}

@test "a bad file, a bad port and a port in use are refused at the start" {
    printf 'events: Ir\nfn=main\n1 2 x\n' >bad
    run -1 livegrind web bad
    assert_output --regexp 'bad.*3'
    run -2 livegrind web --port 70000
    start_web
    run -1 livegrind web --port "${site##*:}"
    assert_output --partial "in use"
}

@test "the viewer spells numbers as the command line does" {
    gcc -D_GNU_SOURCE -I "$ROOT" -o spell "$ROOT/tests/browser/spell.c" "$ROOT/common/numbers.c"
    node --test-reporter=spec "$ROOT/tests/browser/numbers.js"
}
