#!/usr/bin/env bats
# Hubs on ClickHouse: two shards behind two hubs.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet

setup() {
    sandbox_open
    plan_shards
    start_shards 0 1
}

@test "the store's tests pass on two shards" {
    TEST_CLICKHOUSE_URLS=${shard_urls[*]} "$BUILD/tests/unit/store"
}

@test "with a shard down, uploads wait and queries say so" {
    start_hub hub0 "store = ${shard_urls[0]}"
    first=$hub
    start_hub hub1 "store = ${shard_urls[1]}"
    wait_until curl -fs "$first/healthz"
    hosts=(a b c d)
    for host in "${hosts[@]}"; do
        start_host "$host" "$first"
        at "$host" store_work 10 100 --service cache --label version=1
    done
    wait_until has_profiles 4 --hub "$hub"
    for url in "${shard_urls[@]}"; do
        (($(curl -fs "$url" -d 'SELECT count() FROM livegrind.profiles_local') > 0))
    done

    stop "${shard_pids[1]}"
    for host in "${hosts[@]}"; do
        at "$host" store_work 10 150 --service cache --label version=2
    done
    for url in "$first" "$hub"; do
        for query in history 'trend work' 'report service=cache'; do
            # shellcheck disable=SC2086
            run -1 livegrind $query --hub "$url"
            assert_output --regexp '^livegrind: .*shard.* is down'
        done
    done

    start_shards 1
    wait_until has_profiles 8 --hub "$hub"
    run -0 livegrind trend work --by version --json --hub "$first"
    assert_json '[.groups[] | [.key, .profiles, .per_call]] == [["1", 4, 100], ["2", 4, 150]]'
    run -0 livegrind report service=cache --json --hub "$hub"
    assert_json '.totals.Ir == 4 * 1000 + 4 * 1500'
}
