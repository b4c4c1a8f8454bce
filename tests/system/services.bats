#!/usr/bin/env bats
# Real servers under load lose no request while switched on and off, and their profiles name their
# hot functions. Redis has a file of its own.

load ../lib/test
load ../lib/profiling
load ../lib/services

teardown() {
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -v -n 15 "$WORK"/*.log "$WORK"/home/*.log || true
    stop_server
    sandbox_close
}

CYCLES=$(rounds 10 200)

# assert_hot REGEX: after a moment of counting, such a function is among the 40 with the most cost:
# of all, or of those in the object $HOT_IN.
assert_hot() {
    is_hot() {
        livegrind dump "$server_pid"
        livegrind report last --native --json | jq -r --arg object "${HOT_IN-}" \
            '[.functions[] | select(.object | endswith($object))] | sort_by(-.self.Ir)[:40][].name' >hot.log
        grep -E "$1" hot.log
    }
    is_in_state "$server_pid" on
    sleep 0.2
    wait_until is_hot "$1"
}

# serves_http NAME REGEX expects a hot function whose name matches.
serves_http() {
    start_http_load
    switch_rapidly "$server_pid" "$CYCLES"
    livegrind on "$server_pid"
    assert_hot "$2"
    livegrind detach "$server_pid"
    stop_http_load
    is_untraced "$server_pid"
    result "$1: $CYCLES on/off cycles, no failed request"
}

@test "nginx, with reloads, in workers forked later" {
    workers_are_new() { ! grep -qwFf old-workers "/proc/$server_pid/task/$server_pid/children"; }
    reload() {
        xargs -n 1 <"/proc/$server_pid/task/$server_pid/children" >old-workers
        send_signal HUP "$server_pid"
    }
    reload_off_and_on() {
        reload
        switch_rapidly "$server_pid" 5
        wait_until workers_are_new
        livegrind on "$server_pid"
        reload
        wait_until workers_are_new
        livegrind zero "$server_pid"
    }
    start_nginx
    serves_http nginx '^ngx_http_parse_header_line$' reload_off_and_on
    run -1 grep -E 'alert|crit|exited on signal' server.log
}

@test "PostgreSQL, in backends forked later" {
    start_postgres
    start_load pgbench --no-vacuum --client 2 --transactions 50
    switch_rapidly "$server_pid" "$CYCLES"
    livegrind on "$server_pid"
    finished=$(grep -c finished load.log || true)
    backends_are_new() { (($(grep -c finished load.log) > finished)); }
    wait_until backends_are_new
    livegrind zero "$server_pid"
    assert_hot '^base_yyparse$'
    livegrind detach "$server_pid"
    stop_load
    assert_equal "$(psql -Atc 'select count(*) from pgbench_history')" $((100 * $(grep -c finished load.log)))
    run -1 grep -E 'terminated by signal|PANIC' server.log
    result "PostgreSQL: $CYCLES on/off cycles, no failed request"
}

# Left alone, V8 sooner or later inlines checksum into its caller, which then has its cost. Under
# this limit it inlines only smaller functions.
INLINED_BYTES=100

@test "Node.js, with its compiled JavaScript named" {
    start_node "--max-inlined-bytecode-size=$INLINED_BYTES"
    HOT_IN='[JavaScript]' serves_http Node.js '^checksum$'
}

@test "a JVM, with its compiled Java named" {
    start_java
    serves_http JVM 'Server\.checksum'
}

@test "a JVM that compiles in threads of its own, through 10,000 switches under make soak" {
    start_java
    CYCLES=$(rounds 30 10000) serves_http 'JVM, at length' 'Server\.checksum'
}

@test "a JVM is counted from its start to its end" {
    run -0 livegrind run -q -o profile java -version
    has_counted '^jni_DestroyJavaVM$' profile
}

@test "a Go server" {
    start_go
    serves_http Go '^main\.checksum$'
}

@test "threaded Python" {
    start_python
    serves_http Python '^_PyEval_EvalFrameDefault$'
}

# serves_newest NAME REGEX [OPTION...]: the same for the newest of a runtime, under "make soak" alone.
serves_newest() {
    [[ ${SOAK-} ]] || skip "make soak"
    has_newer "$1" || skip "needs packages/newer for $1"
    PATH=$BUILD/newer-$1/bin:$PATH PYTHON=python3 "start_$1" "${@:3}"
    serves_http "the newest $1" "$2"
}

@test "the newest Python" {
    serves_newest python '^_PyEval_EvalFrameDefault'
}

@test "the newest Node.js" {
    HOT_IN='[JavaScript]' serves_newest node '^checksum$' --max-{,maglev-}"inlined-bytecode-size=$INLINED_BYTES"
}

@test "the newest JVM" {
    serves_newest java 'Server\.checksum'
}

@test "MongoDB" {
    has_newer mongodb || skip "needs packages/newer for mongodb"
    start_mongodb
    start_load /usr/bin/python3 "$SERVICES/mongo_load.py" "$port" 200
    switch_rapidly "$server_pid" "$(rounds 3 200)"
    livegrind on "$server_pid"
    assert_hot '^mongo::'
    is_in_state "$server_pid" on
    livegrind detach "$server_pid"
    stop_load
    is_untraced "$server_pid"
    result "MongoDB: $(rounds 3 200) on/off cycles, no wrong answer"
}
