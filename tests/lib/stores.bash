# What every store must pass, for the bats files of each. Load it after fleet.
# shellcheck disable=SC2154 # tests/lib sets the variables

# store_many COUNT PER_CALL [IMPORT OPTION...] stores profiles in which main calls work ten times.
store_many() {
    local file=$WORK/many.$BASHPID files=() i
    write_work 10 "$2" >"$file"
    for ((i = 0; i < $1; i++)); do files+=("$file"); done
    livegrind import "${@:3}" "${files[@]}" >/dev/null
}

# The daemon holds a store of tests/fixtures/store, whose README says what is in it.
check_released_store() {
    run -0 livegrind history --json
    assert_json 'length == 81 and all(.incomplete == false)'
    assert_json 'map(select(.pinned) | [.service, .note, .totals.Ir]) == [["kept", "a note", 7]]'
    run -0 livegrind report service=cache --json
    assert_json '.totals.Ir == 40 * 1000 + 40 * 1500 + 6 * 5050'
    run -0 livegrind trend work service=cache --by version --json
    assert_json '[.groups[] | [.key, .profiles, .per_call]] == [["1", 40, 100], ["2", 40, 150]]'
    run -0 livegrind trend f7 --by service --json
    assert_json '.groups[0].inclusive == 6 * 7'
    run -0 livegrind changes service=cache --by version --json
    assert_json '[.steps[].functions[] | [.function, .change]] == [["work", 0.5]]'
}

# load_released_shard NUMBER URL [PATTERN] runs those statements of a fixture that do not match.
load_released_shard() {
    local statement
    while read -r statement; do
        ask_clickhouse "$2" "$statement"
    done < <(zcat "$ROOT/tests/fixtures/store/clickhouse-1-shard$1.sql.gz" | grep -v "${3:-^$}")
}

# counts COMPARISON NUMBER TABLE_AND_WHERE checks the number of rows that the first shard sees.
counts() {
    local count
    count=$(ask_clickhouse "${shard_urls[0]}" "SELECT count() FROM livegrind.$3") && test "$count" "$1" "$2"
}

# Host a is on the first shard.
check_erasing() {
    local ids=() id
    export LIVEGRIND_HOME=$WORK/hub0
    start_hub hub0 "store = ${shard_urls[0]}"
    for id in 1 2 3; do ids+=("$(store_work 1 "$id" --host a)"); done
    for id in "${ids[@]:1}"; do
        livegrind delete "$id"
        wait_until counts -eq 0 "bodies_local WHERE id = '$id'"
        wait_until counts -eq 0 "profiles_local WHERE id = '$id' AND deleted = 0"
    done
    stop "$pid"
    ask_clickhouse "${shard_urls[0]}" "INSERT INTO livegrind.profiles_local (id, stored_ns, deleted)
        VALUES ('old', $(date -d '15 days ago' +%s%N), 1)"
    start_hub hub0 "store = ${shard_urls[0]}"
    WAIT_SECONDS=120 wait_until counts -eq 0 "profiles_local WHERE id = 'old'"
    counts -eq 2 'profiles_local WHERE deleted = 1'
    run -0 livegrind report host=a --json
    assert_json '.totals.Ir == 1'
}
