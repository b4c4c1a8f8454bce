#!/usr/bin/env bats
# Hubs on ClickHouse: two shards behind two hubs.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet
load ../lib/stores

setup() {
    sandbox_open
    plan_shards
    start_shards 0 1
}

@test "the store's tests pass on two shards" {
    TEST_CLICKHOUSE_URLS=${shard_urls[*]} "$BUILD/tests/unit/store"
}

@test "sums across two shards equal those of the bodies" {
    TEST_CLICKHOUSE_URLS=${shard_urls[*]} ROUNDS=$(rounds 1 12) "$BUILD/tests/unit/subtotals"
}

@test "the released tables open whole, also after a migration that was cut short" {
    for shard in 0 1; do load_released_shard "$shard" "${shard_urls[shard]}"; done
    ask_clickhouse "${shard_urls[1]}" 'ALTER TABLE livegrind.profiles_local ADD COLUMN incomplete UInt8'
    start_hub hub1 "store = ${shard_urls[1]}"
    start_hub home "store = ${shard_urls[0]}"
    wait_until counts -gt 0 subtotals
    check_released_store
    run -1 livegrind backup copy.db
    assert_output --partial ClickHouse
}

@test "every deletion is erased, and in the end its tombstone" {
    start_hub hub1 "store = ${shard_urls[1]}"
    wait_until ask_clickhouse "${shard_urls[1]}" 'DESCRIBE livegrind.subtotals'
    check_erasing
}

# Appends the total of each answer, or the reason why there was none.
keep_asking() {
    while :; do
        { livegrind report service=cache --json --hub "$1" | jq .totals.Ir; } >>answers 2>&1
    done
}

answered() {
    tail -n 1 answers | grep -qE "$1"
}

@test "a shard that dies amid uploads and queries loses nothing, and no answer is partial" {
    count=$(rounds 15 200)
    start_hub hub1 "store = ${shard_urls[1]}"
    start_hub hub0 "store = ${shard_urls[0]}"
    for host in a b c d; do
        start_host "$host" "$hub"
        at "$host" store_many 15 100 --service cache
    done
    wait_until has_profiles 60 --hub "$hub"
    wait_until counts -gt 0 subtotals
    export -f keep_asking store_many write_work
    spawn asking bash -c "keep_asking $hub"
    asking=$pid
    wait_until answered '^60000$'

    senders=()
    for host in a b c d; do
        at "$host" spawn "sending-$host" bash -c "store_many $count 100 --service cache"
        senders+=("$pid")
    done
    wait_until counts -gt 60 profiles
    stop "${shard_pids[1]}"
    wait_until answered 'shard.* is down'
    for sender in "${senders[@]}"; do finish "$sender"; done
    start_shards 1
    WAIT_SECONDS=300 wait_until answered "^$((60000 + 4000 * count))\$"
    stop "$asking"

    # Profiles only arrive, so a total that falls has lost a shard's share.
    grep -E '^[0-9]+$' answers | sort -cn
    for host in a b c d; do
        assert_equal "$(livegrind history --json --all --host "$host" --hub "$hub" | jq -c 'map(.id) | sort')" \
            "$(at "$host" livegrind history --json --all | jq -c 'map(.id) | sort')"
    done
    run -0 livegrind trend work --by service --json --hub "$hub"
    assert_json ".groups[0].calls == 600 + 40 * $count"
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
