#!/usr/bin/env bats
# --sample: by the kernel's CPU clock, and by ptrace where perf_event_open is refused.
# shellcheck disable=SC2016,SC2154 # jq expands its own variables; the sandbox sets the others

load ../lib/test
load ../lib/profiling

without_perf() {
    "$HELPERS/confine" --refuse=perf_event_open -- "$@"
}

with_perf() {
    "$@"
}

thread_in_pause() {
    grep -l '^34 ' "/proc/$pid"/task/*/syscall
}

# finds_shares WAY [PERIOD-US]: the three functions of "shares" are within 3 points of 60, 30 and
# 10%. It runs until there are enough samples to make that over four standard deviations.
finds_shares() {
    local runs=0
    output='{}'
    rm -f part.*
    while (($(jq '.samples // 0' <<<"$output") < 7000)); do
        ((++runs <= 20)) || fail "too few samples"
        "$1" livegrind run -q --sample=50% -o "part.$runs" "$HELPERS/shares" 1 "${@:2}"
        livegrind merge part.* -o profile
        run -0 livegrind report profile --json
    done
    assert_json ".totals.CpuTime / $runs | . > 0.8e9 and . < 1.2e9"
    assert_json '
        (.functions | map({ (.name): .inclusive.CpuTime }) | add) as $cost
        | ($cost.sixty + $cost.thirty + $cost.ten) as $all
        | [$cost.sixty / $all - 0.6, $cost.thirty / $all - 0.3, $cost.ten / $all - 0.1]
        | all(fabs < 0.03)'
}

@test "shares of 60, 30 and 10% are found, also when the work is periodic" {
    for period_us in "" 1000; do
        finds_shares with_perf $period_us
        assert_json '.sampled and .samples == .totals.Samples'
        assert_json '(.functions[] | select(.name == "main").inclusive.CpuTime) > 0.97 * .totals.CpuTime'
    done
    run -0 livegrind report profile
    assert_output --regexp 'margin[[:space:]]of[[:space:]]error'
}

@test "without perf_event_open, brief stops find the same" {
    finds_shares without_perf
}

@test "--wall shows where a thread waits, without stopping it" {
    for way in with_perf without_perf; do
        spawn shares "$HELPERS/shares" 60
        wait_until thread_in_pause
        sleeper=$(dirname "$(thread_in_pause)")
        before=$(grep ctxt_switches "$sleeper/status")
        "$way" livegrind attach "$pid" -q --sample=20% --wall --for 400ms
        assert_equal "$(grep ctxt_switches "$sleeper/status")" "$before"
        is_untraced "$pid"
        run -0 livegrind report last --json
        assert_json '.totals.WallTime as $all | .functions[] | select(.name == "sleeper").inclusive
            | .CpuTime == 0 and .WallTime > 0.4 * $all and .WallTime < 0.65 * $all'
        stop "$pid"
    done
}

@test "--engine=step adds the shares of instructions and simulated events, and claims no total" {
    livegrind run -q --sample=50% --engine=step --branch-sim=yes -o profile "$HELPERS/shares" 0.5
    run -0 livegrind report profile --json
    # The loop is imul, dec and jnz.
    assert_json '.sampled and (.totals | has("Ir") | not) and (.totals.Bc / .totals.Steps - 1 / 3 | fabs) < 0.05'
    assert_json '.totals.Steps <= 64 * .totals.Samples'
    assert_json 'any(.functions[]; .name == "main" and .inclusive.Steps > 0)'
}

@test "processes that start later are sampled and named" {
    for way in with_perf without_perf; do
        "$way" livegrind run -q --sample=20% -o profile sh -c '"$1" 0.3; true' sh "$HELPERS/shares"
        run -0 livegrind report profile --json
        assert_json 'any(.functions[]; .name == "sixty" and .self.Samples > 0)'
    done
}

@test "a stop cuts no wait or transfer short" {
    seconds=$(rounds 0.3 10)
    for program in "$HELPERS/bulk" "$TARGETS"/bin/{transfers,blocking,sigtimer,sigqueue,stopcont,churn,spawn}; do
        [[ $program == */bulk ]] && length=$(rounds 1.5 30) || length=$seconds
        run -0 without_perf livegrind run -q --sample=50% -o profile "$program" "$length"
        assert_output ok
    done
}

@test "windows of steps leave no trace in the program" {
    for program in "$TARGETS"/bin/{flags,sigtimer,sigmasked}; do
        run -0 livegrind run -q --sample=50% --engine=step -o profile "$program" "$(rounds 0.3 10)"
        assert_output ok
    done
}

@test "a live Redis is sampled, dumped and let go" {
    start_redis
    spawn load redis-benchmark -h 127.0.0.1 -p "$redis_port" -t incr -P 16 -l
    livegrind attach "$redis_pid" -q --sample=10%
    is_in_state "$redis_pid" sampling
    sampled_a_command() {
        livegrind dump "$redis_pid" &&
            livegrind callers last processCommand | grep -q processInputBuffer
    }
    wait_until sampled_a_command
    livegrind off "$redis_pid"
    is_in_state "$redis_pid" off
    is_untraced "$redis_pid"
    livegrind detach "$redis_pid"
    assert_equal "$(redis ping)" PONG
}

@test "the samples of a server that switches at every request add up to its processor time" {
    start_redis
    spawn load redis-benchmark -h 127.0.0.1 -p "$redis_port" -t incr -c 1 -l
    let_run "$redis_pid" 100
    livegrind attach "$redis_pid" -q --sample=50%
    let_run "$redis_pid" 1000
    livegrind detach "$redis_pid"
    run -0 livegrind report last --json
    assert_json '.totals.CpuTime / (.user_ns + .system_ns) | . > 0.7 and . < 1.3'
}

@test "an ordinary user samples their own process, and is refused another's" {
    needs_root
    share_programs
    cp "$HELPERS/shares" .
    export LIVEGRIND_HOME=$WORK/alice
    as_user "$ALICE" livegrind run -q --sample=20% -o profile ./shares 0.3
    run -0 livegrind report profile --json
    assert_json 'any(.functions[]; .name == "sixty" and .self.Samples > 0)'
    spawn shares ./shares 60
    run -1 as_user "$ALICE" livegrind attach "$pid" --sample
    assert_output --partial "root"
}
