#!/usr/bin/env bats
# history, trend, selectors, pin, delete and retention, from the command line.

load ../lib/test
load ../lib/fleet

@test "history filters, and selectors compare releases over all hosts" {
    for host in a b; do
        store_work 10 100 --service cache --host "$host" --label version=1
        store_work 50 120 --service cache --host "$host" --label version=2 --label 'odd=x,y'
    done
    id=$(store_work 1 1 --service other)
    run -0 livegrind history --json
    assert_json "length == 5 and .[0].id == \"$id\" and .[1].totals == {Ir: 6000}"
    has_profiles 1 --service cache --host b --label version=1
    has_profiles 2 --label odd=x,y
    has_profiles 5 --since yesterday --until '2999-01-01 00:00'
    has_profiles 0 --until 2h
    run -0 --separate-stderr livegrind history --json -n 2
    assert_json 'length == 2'
    run -2 livegrind history --since 03/04/2025
    assert_output --partial 'year first'

    run -0 livegrind trend work --by version --service cache
    assert_line --regexp '^2 .* 120 .*#+ +\+20\.0% +<- slower$'
    run -0 livegrind trend work --by host service=cache --json
    assert_json 'all(.groups[]; .changed | not)'
    run -1 livegrind trend nothing
    run -3 livegrind diff service=cache,version=1 version=2,since=1h --per work --fail-above 19%
    run -0 livegrind diff service=cache,version=1 version=2,since=1h --per work --fail-above 21%
}

@test "changes lists what moved from each release to the next" {
    run -2 livegrind changes
    assert_output --partial 'what names a release'
    for host in 1 2 3; do
        store_work 10 $((98 + host)) --service cache --host "$host" --label version=9
    done
    run -1 livegrind changes --by version
    assert_output --partial 'nothing to compare'
    run -1 livegrind changes --by release
    assert_output --partial 'has a release'
    for host in 1 2 3; do
        store_work 70 150 --service cache --host "$host" --label version=10
    done
    for host in 1 2 3; do
        store_work 10 $((140 + 10 * host)) --service cache --host "$host" --label 'version=a,b'
    done
    run -0 livegrind changes service=cache --by version
    assert_line 'version 10 (3 profiles, 3 hosts) -> a,b (3 profiles, 3 hosts)'
    assert_line 'No function moved by more than its spread.'
    assert_line --regexp '^ *\+50\.0% +100 +\+-1(\.0+)? +150 .* \+33\.33% +work$'
    run -0 livegrind changes --by version --steps 1 --json
    assert_json '.releases == 3 and (.steps | length) == 1'
    run -0 livegrind report "$(jq -r '.steps[0].after.selector' <<<"$output")" --json
    assert_json '.totals.Ir == 1500 + 1600 + 1700'
}

@test "delete takes its arguments as they stood, and all or none" {
    kept=$(store_work 1 1)
    store_work 1 2
    store_work 1 3
    livegrind pin "${kept:0:8}"
    run -1 livegrind delete last last~2
    assert_output --partial 'is pinned'
    run -1 livegrind delete last ffffffffffff
    has_profiles 3
    livegrind delete last last~1 last
    run -0 livegrind history --json
    assert_json "map([.id, .pinned]) == [[\"$kept\", true]]"
    livegrind pin --remove last
    livegrind delete last
    has_profiles 0
}

@test "retention follows a reload, and spares what is pinned" {
    start_daemon home
    kept=$(store_work 1 1)
    livegrind pin last
    store_work 1 2
    printf '[daemon]\nkeep = 10ms\n' >home/livegrind.conf
    # shellcheck disable=SC2154 # start_daemon sets it
    send_signal HUP "$pid"
    wait_until has_profiles 1
    livegrind report "$kept"
}
