#!/usr/bin/env bats
# The main job: exact counts from an unmodified Redis that was started in the ordinary way.

load ../lib/test
load ../lib/profiling
load ../lib/services

benchmark() {
    redis-benchmark -h 127.0.0.1 -p "$redis_port" -q "$@" >/dev/null
}

count_increments() {
    livegrind attach "$redis_pid"
    livegrind zero "$redis_pid"
    benchmark -t incr -n 10000 -P 10
}

# The last profile has 10,000 calls of incrCommand, and every path to it leads through main.
assert_increments() {
    assert_equal "$(calls_of incrCommand)" 10000
    livegrind export last --format folded -o folded
    grep -E ';incrCommand[; ]' folded >paths
    run -1 grep -vE '(^|;)main;' paths
}

@test "10,000 requests to an idle Redis are 10,000 calls under main" {
    start_redis
    count_increments
    livegrind dump "$redis_pid"
    assert_increments
}

@test "the same when Redis is busy at the attach" {
    start_redis
    start_load redis-benchmark -h 127.0.0.1 -p "$redis_port" -q -t set,get -n 5000 -P 4
    wait_until grep -q finished load.log
    count_increments
    livegrind dump "$redis_pid"
    stop_load
    assert_increments
}

@test "the same when off comes before the dump" {
    start_redis
    count_increments
    livegrind off "$redis_pid"
    is_untraced "$redis_pid"
    benchmark -t incr -n 1000
    livegrind dump "$redis_pid"
    assert_increments
}

@test "Redis answers every request while switched on and off, and saves in the background" {
    start_redis
    start_load redis-benchmark -h 127.0.0.1 -p "$redis_port" -q -c 4 -n 1000 incr total
    saved() { redis info persistence | grep -q rdb_bgsave_in_progress:0; }
    cycles=$(rounds 100 200)
    for _ in 1 2 3 4; do
        redis bgsave schedule
        switch_rapidly "$redis_pid" $((cycles / 4))
    done
    livegrind on "$redis_pid"
    wait_until saved
    livegrind zero "$redis_pid"
    redis bgsave
    wait_until saved
    stop_load
    livegrind detach "$redis_pid"

    assert_equal "$(redis get total)" $((1000 * $(grep -c finished load.log)))
    redis info persistence | grep rdb_last_bgsave_status:ok
    has_counted '^processCommand$'
    assert_equal "$(calls_of rdbSaveKeyValuePair)" 1
    result "Redis: $cycles on/off cycles, no failed request"
}

@test "the demo runs, and shows Redis's functions" {
    run -0 "$ROOT/tests/demo"
    assert_output --partial processCommand
    assert_output --partial "Redis answers PONG, and its tracer is 0"
}
