#!/usr/bin/env bats
# --each-call on real servers, and on every program of tests/targets.
# shellcheck disable=SC2154,SC2016 # tests/lib sets the variables; $ in quotes is for jq

load ../lib/test
load ../lib/profiling
load ../lib/services

teardown() {
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -v -n 15 "$WORK"/*.log || true
    stop_server
    sandbox_close
}

ADDS_UP='all(.[] | .slowest[], .typical // empty; ([.functions[].Ir] | add) == .Ir)'

@test "PostgreSQL's queries rank as in pg_stat_statements, across backends" {
    start_postgres -c shared_preload_libraries=pg_stat_statements
    psql -qc 'CREATE EXTENSION pg_stat_statements' -c 'SELECT pg_stat_statements_reset()' >/dev/null
    livegrind attach "$server_pid" -q --each-call PortalRun --fold-keys \
        --key usdt:postgresql:query__start:1:str
    for n in 1 2 3; do
        psql -q >/dev/null <<<"SELECT sum(abalance + -$n) FROM pgbench_accounts, generate_series(1, 4)
            \\g
            SELECT count(*) FROM pgbench_accounts WHERE aid < 3000$n AND filler <> 'a$n' \\g
            SELECT bbalance + $n FROM pgbench_branches \\g"
    done
    livegrind detach "$server_pid"
    psql -Atc "SELECT json_agg(json_build_array(regexp_replace(query, '\\\$\\d+', '?', 'g'), calls)
        ORDER BY total_exec_time DESC) FROM pg_stat_statements WHERE query LIKE '%pgbench%'" >expected
    for order in Ir time; do
        run -0 livegrind calls last --json --sort $order
        assert_json --slurpfile expected expected '.[0].keys | length == 3 and map([.key, .count]) == $expected[0]'
    done
}

# serves REQUESTS OPTION... leaves the JSON of `calls` in $output.
serves() {
    livegrind attach "$server_pid" -q "${@:2}"
    curl -fsS --parallel --parallel-max 4 "http://127.0.0.1:$port/[1-$1]" >/dev/null 2>&1
    livegrind dump "$server_pid"
    run -0 livegrind calls last --json
}

@test "goroutines, whose stacks grow and move" {
    start_go
    serves 200 --each-call main.answer --key main.checksum:2 --timeline
    assert_json '.[0] | .count == 200 and (.keys | map([.key, .count])) == [["50000", 200]]'
    assert_json "$ADDS_UP"
    assert_json '[.[0] | .slowest[], .typical | .functions[] | select(.name == "main.checksum").Ir] |
        length == 21 and min > 250000 and max - min < 20'
}

@test "a JavaScript function" {
    start_node --sparkplug --always-sparkplug --max-lazy --no-opt
    serves 100 --each-call buildOrder
    assert_json '.[0] | .function == "buildOrder" and .count == 100'
    assert_json "$ADDS_UP"
}

is_unharmed() {
    local status=0 native=0
    "$TARGETS/bin/$1" 0 >/dev/null || native=$?
    livegrind run -q -o profile --each-call '*' --timeline --key '_*:1:str' -- \
        "$TARGETS/bin/$1" "$(rounds 0.01 3)" >/dev/null || status=$?
    expect "the exit status" "$status" "$native"
    livegrind calls profile --json | jq -e "$ADDS_UP"
}

@test "programs behave as they do natively with every function measured, and any argument a key" {
    local programs=(altstack coroutines exceptions faults flags goroutines oddflow regs sigtimer spawn)
    [[ ! ${SOAK-} ]] || mapfile -t programs < <(ls "$TARGETS/bin")
    tries programs is_unharmed "${programs[@]}"
}
