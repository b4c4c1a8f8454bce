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

@test "goroutines that look alike, and whose stacks grow and move" {
    livegrind run -q --each-call main.handle --key main.handle:1:str --fold-keys --timeline -- \
        "$BUILD/tests/services/visits"
    run -0 livegrind calls last --json
    assert_json '.[0].keys | map([.key, .count]) | sort == [range(5) | ["/users/?/page\(.)", 400]]'
    assert_json "$ADDS_UP"
    assert_json 'all(.[0].slowest[].functions[] | select(.name == "main.descend"); .calls == 101)'
}

@test "a JavaScript function" {
    start_node --always-sparkplug --no-opt
    livegrind attach "$server_pid" -q --each-call buildOrder
    curl -fsS "http://127.0.0.1:$port/[1-100]" >/dev/null
    livegrind detach "$server_pid"
    run -0 livegrind calls last --json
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
