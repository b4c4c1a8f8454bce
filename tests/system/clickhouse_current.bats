#!/usr/bin/env bats
# A hub on the current ClickHouse, as one server. clickhouse.bats has Debian's, as two shards.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet
load ../lib/stores

@test "the store's tests pass" {
    start_current_clickhouse cluster
    TEST_CLICKHOUSE_URLS=${shard_urls[0]} "$BUILD/tests/unit/store"
}

@test "sums equal those of the bodies" {
    start_current_clickhouse cluster
    TEST_CLICKHOUSE_URLS=${shard_urls[0]} ROUNDS=$(rounds 1 12) "$BUILD/tests/unit/subtotals"
    counts -gt 0 subtotals
}

@test "the released tables open whole, and are synced from then on" {
    start_current_clickhouse
    load_released_shard 0 "${shard_urls[0]}" Distributed
    load_released_shard 1 "${shard_urls[0]}" Distributed
    start_hub home "store = ${shard_urls[0]}"
    check_released_store
    for table in profiles_local bodies_local; do
        run -0 ask_clickhouse "${shard_urls[0]}" "SHOW CREATE TABLE livegrind.$table"
        assert_output --partial 'fsync_after_insert = 1'
    done
}

@test "every deletion is erased, and in the end its tombstone" {
    start_current_clickhouse
    check_erasing
}
