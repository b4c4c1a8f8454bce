#!/usr/bin/env bats
# --each-call, on tests/helpers/requests.c, whose spin(n) runs 2n + 1 instructions.
# shellcheck disable=SC2154,SC2016 # tests/lib sets the variables; $ in quotes is for jq

load ../lib/test
load ../lib/fleet
load ../lib/profiling

# measure SCENARIO N OPTION... leaves the JSON of `calls` in $output.
measure() {
    livegrind run -q -o p.lg "${@:3}" -- "$HELPERS/requests" "$1" "$2"
    run -0 --separate-stderr livegrind calls p.lg --json
}

OWN='def own($name): [.functions[] | select(.name == $name)] | first // {Ir: 0, calls: 0};'
ADDS_UP='all(.[] | .slowest[], .typical; ([.functions[].Ir] | add) == .Ir)'

@test "every call is counted, with its exact instructions" {
    for options in '' --timeline --cache-sim=yes '--timeline --branch-sim=yes'; do
        # shellcheck disable=SC2086 # several words
        measure spread 1000 --each-call 'sp?n' $options
        assert_json '.[0] | .function == "spin" and .count == 1000 and .total_Ir == 100101000'
        assert_json '.[0].Ir | .max == 200001 and
            ([.p50 / 100001, .p90 / 180001, .p99 / 198001] | all(. > 0.98 and . < 1.02))'
        assert_json '.[0] | [.slowest[].time_ns] as $t | ($t | length == 20 and . == (sort | reverse))
            and $t[0] == .time_ns.max'
    done
}

slow_requests() {
    (($(grep -c slow server.log) >= $1))
}

names_cause() {
    spawn server "$HELPERS/requests" tail "$1"
    wait_until slow_requests 1
    livegrind attach "$pid" -q --each-call handle
    wait_until slow_requests $(($(grep -c slow server.log) + 4))
    livegrind detach "$pid"
    run -0 livegrind calls last
    head -n 6 <<<"$output" | grep -E "[0-9] m?s $2"
    assert_output --partial 'stretches processor time, but not waits'
}

@test "a lock is named in the first lines" {
    names_cause lock 'waiting in futex, under take_cache_lock'
}

@test "so is a sleep, which each view of the call shows" {
    names_cause sleep 'waiting in clock_nanosleep, under refresh_config'
    run -0 livegrind calls last --json
    local rank
    rank=$(jq '[.[0].slowest[].wait_ns > 0] | index(true) + 1' <<<"$output")
    assert_json --argjson n "$rank" '.[0].slowest[$n - 1].waits[0] | .time_ns > 59e6 and
        .syscall == "clock_nanosleep" and .stack[:3] == ["handle", "serve", "refresh_config"]'
    run -0 livegrind calls last --call "$rank"
    assert_output --partial 'handle → serve → refresh_config'
    run -0 livegrind report last --call "$rank" --json
    assert_json "$OWN"'own("spin").self.Ir == 40001 and own("refresh_config").inclusive.Wait > 59e6'
    run -0 livegrind annotate last serve --call "handle:$rank" -I "$ROOT"
    assert_output --partial 'refresh_config();'
    run -0 livegrind diff last last --call typical --call "$rank" --json
    assert_json '.functions[] | select(.name == "refresh_config") | .old == null and .new.calls == 1'
    run -0 livegrind export last --call "$rank" --format folded --event Wait
    assert_output --regexp '^handle;serve;refresh_config;.* [0-9]{8,}$'
}

@test "so is a large memset" {
    names_cause memset 'running [^ ]*memset[^ ]*, under clear_table'
}

@test "time without a processor is shown as that" {
    measure starved 200 --each-call handle
    assert_json '.[0].slowest[0] | .runnable_ns > 0.7 * .time_ns and .wait_ns == 0'
    assert_json '.[0].causes[0].text | endswith("runnable, but without a processor")'
}

@test "and so it is if the time slice ends as the call begins" {
    measure starved-early 20 --each-call handle
    assert_json '.[0].slowest | length == 20 and all(.runnable_ns > 0.3 * .time_ns)'
}

@test "--slower-than keeps only such calls, and counts them all" {
    measure spread 50 --each-call spin --slower-than 1h
    assert_json '.[0] | .count == 50 and .slowest == []'
}

@test "recursion, longjmp, great depth and calls that outlast the log" {
    for options in '' '--timeline --branch-sim=yes' --timeline; do
        # shellcheck disable=SC2086 # several words
        measure shapes 1 --each-call handle --key handle:2:str $options
        assert_json '.[0].count == 4 and '"$ADDS_UP"
        assert_json "$OWN"'.[0].slowest | INDEX(.key) |
            (.thrown | own("handle").calls == 4) and
            (.deep | .paths_cut and (own("spin") | .calls == 5001 and .Ir == 5001 * 21)) and
            (.long | own("spin") | .calls == 100000 and .Ir == 100000 * 11)'
    done
    assert_json '.[0].slowest | INDEX(.key) | .long.timeline == "wrapped" and .short.timeline == "whole"'
    local total rank
    total=$(jq '.[0].total_Ir' <<<"$output")
    rank=$(jq '[.[0].slowest[].key] | index("short") + 1' <<<"$output")
    run -0 livegrind report p.lg --json
    assert_json --argjson total "$total" "$OWN"'own("handle").inclusive.Ir == $total'
    run -0 livegrind export p.lg --format trace --call "$rank"
    assert_json '[.traceEvents[] | select(.ph == "X")] |
        map(.name) == ["handle", "wander", "spin", "spin", "spin", "spin", "spin"] and
        ([range(2; 6) as $i | .[$i].ts + .[$i].dur <= .[$i + 1].ts + 0.002] | all) and
        .[6].ts + .[6].dur <= .[0].dur + 0.002'
}

@test "a function inside another is measured apart" {
    measure flat 30 --each-call handle --each-call spin --timeline
    assert_json 'map([.function, .count]) == [["handle", 30], ["spin", 3000]] and '"$ADDS_UP"
    assert_json "$OWN"'.[1].Ir.max == 11 and all(.[0].slowest[]; own("spin").Ir == 1100)'
}

@test "a call follows its fiber from thread to thread" {
    measure fibers 4 --each-call handle --key handle:1 --timeline
    assert_json '.[0].keys | map([.key, .count]) == [["3000", 4], ["2000", 4], ["1000", 4]]'
    assert_json "$ADDS_UP"
    assert_json "$OWN"'all(.[0].slowest[]; own("spin").Ir == 4 * (2 * (.key | tonumber) + 1) and
        ([.waits[] | select(.kind == "switched")] | length) == 4)'
}

@test "keys: bad pointers, long strings, stack arguments, and their limit" {
    measure keys 3000 --each-call handle --key handle:2:str
    assert_json '.[0].keys | map(.key) | contains(["(null)", "(unreadable)", "xxx", "x" * 1021 + "..."])'
    assert_json '.[0].keys | length == 2049 and (map(.count) | add) == 3005 and last.other'
    run -0 livegrind calls p.lg -n 0
    assert_output --partial '<b>\x1b[31m\xff'
    measure keys 8 --each-call handle --key handle:7 --key announce:1
    assert_json '.[0].keys | map([.key, .count]) == [["-1000 1000", 2], ["-2 2", 6], ["-1 1", 5]]'
}

@test "keys: folding, and probes inside and before the call" {
    for key in handle:2:str usdt:shop:before:1:str; do
        measure keys 3000 --each-call handle --key $key --fold-keys
        assert_json '.[0].keys[:2] | map([.key, .count]) == [["DELETE ?", 750], ["SELECT ?", 2250]]'
    done
    measure keys 4 --each-call handle --key usdt:shop:inside:1:str --key usdt:shop:inside:2
    assert_json '.[0].keys | map(.key) | sort == ["probed -1", "probed -1000", "probed -2"]'
}

@test "a name that matches nothing is reported" {
    livegrind run -q -o p.lg --each-call handel -- "$HELPERS/requests" flat 1
    run -1 livegrind calls p.lg
    assert_output --partial 'matched no function; the nearest is handle'
    livegrind run -q -o p.lg --each-call handle --key usdt:shop:none:1 -- "$HELPERS/requests" flat 1
    run -0 livegrind calls p.lg
    assert_output --partial '--key gave no call a key'
}

@test "a program that forbids reading the clock comes to no harm" {
    run livegrind run -o p.lg --each-call handle --timeline -- "$HELPERS/requests" forbid-clock 5
    assert_output --partial 'went native'
    run -0 livegrind report p.lg --json
    assert_json '.exit_status == 0'
}

@test "percentiles survive sums, and serve the trend and the gate" {
    for count in 100 100 200; do
        livegrind run -q --each-call spin --label version=$count -- "$HELPERS/requests" spread $count
    done
    run -0 livegrind calls version=100 --json
    assert_json '.[0] | .count == 200 and .Ir.max == 20001 and (.slowest | length) == 20'
    run -0 livegrind trend spin --percentile p99 --event Ir --by version --json
    assert_json '.groups | map(.calls) == [200, 200] and .[1].changed and
        ([.[0].per_call / 19801, .[1].per_call / 39601] | all(. > 0.98 and . < 1.02))'
    run -0 livegrind diff last~2 last~1 --fail-above p99=0%
    run -3 livegrind diff last~1 last --fail-above p99=90%
    assert_output --partial 'FAIL: p99 of spin'
    livegrind run -q -- "$HELPERS/requests" spread 100
    run -1 livegrind diff last~2 last --fail-above p99=1%
    assert_output --partial 'no call of spin was measured in the new profile'
}

@test "keys reach the hub only if the configuration asks" {
    start_hub hub
    start_host plain "$hub"
    start_host open "$hub" 'keys = yes'
    for host in plain open; do
        at $host livegrind run -q --each-call handle --key handle:2:str -- "$HELPERS/requests" keys 4
    done
    wait_until has_profiles 2 --hub "$hub"
    run -0 livegrind calls host=plain --hub "$hub" --json
    assert_json '.[0] | (.keys | map([.key, .count])) == [["(other keys)", 9]] and all(.slowest[]; .key == null)'
    run -0 livegrind calls host=open --hub "$hub" --json
    assert_json 'any(.[0].keys[]; .key == "SELECT 1")'
}

@test "the viewer's page of calls, served and exported" {
    measure shapes 1 --each-call handle --key handle:2:str --timeline
    node --test-reporter=spec "$ROOT/tests/browser/measured.js"
}

# unit_of_work is called so many times, and then measured so many.
measures_work() {
    ask work "$1"
    livegrind dump "$puppet"
    run -0 livegrind calls last --json
    assert_json --argjson count "$2" '.[0] | .count == $count and (.slowest | length) == 20 and
        .slowest[0].time_ns == .time_ns.max'
}

@test "each dump has its own calls, through zero, off, on and kill -9" {
    start_puppet
    livegrind attach "$puppet" -q
    livegrind on "$puppet" -q --each-call unit_of_work
    measures_work 100 100
    ask work 7
    livegrind zero "$puppet"
    measures_work 200 200
    ask work 50
    livegrind off "$puppet"
    ask work 9
    livegrind on "$puppet" -q
    measures_work 300 350
    livegrind on "$puppet" -q --timeline
    ask work 400
    send_signal KILL "$puppet"
    wait_until has_profiles 4
    run -0 livegrind calls last --json
    assert_json '.[0] | .count == 400 and .slowest[0].timeline == "whole"'
}
