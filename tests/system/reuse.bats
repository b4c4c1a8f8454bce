#!/usr/bin/env bats
# A forked child begins with the code of its parent or of an earlier child, and the next "on" with
# that of the last. No count is lost or taken twice for it, and code that has changed never runs as
# it was.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet; $ in quotes is for jq

load ../lib/test
load ../lib/profiling

CALLS=20000 # enough to be recompiled

# make_library NAME NUMBER
make_library() {
    cc -O2 -fcf-protection=none -shared -fPIC -o "lib$1.so" -x c - <<<"int number(void) { return $2; }"
}

start_changer() {
    make_library 1 1
    make_library 2 2
    start_puppet "$HELPERS/changer"
}

# counted_code_returns NUMBER switches on, runs the current code, and switches off.
counted_code_returns() {
    livegrind on "$puppet" -q
    assert_equal "$(ask call "$CALLS")" $(($1 * CALLS))
    is_in_state "$puppet" on
    livegrind off "$puppet"
}

arena_inode() {
    awk '/memfd:/ { print $5; exit }' "/proc/$puppet/maps"
}

@test "counts add up over many switches, with dumps between some" {
    start_puppet
    local cycle cycles total=0
    cycles=$(rounds 12 500)
    for ((cycle = 1; cycle <= cycles; cycle++)); do
        livegrind on "$puppet" -q
        ask work $((1000 * cycle))
        arena_inode >>arenas
        livegrind off "$puppet"
        ask work 7
        total=$((total + 1000 * cycle))
        ((cycle % 4 == 0)) || continue
        livegrind dump "$puppet"
        assert_equal "$(calls_of unit_of_work)" "$total"
        total=0
    done
    (($(sort -u arenas | wc -l) <= cycles / 2))
}

@test "counts add up over hundreds of children, however they end" {
    start_changer
    livegrind on "$puppet" -q
    local children
    for children in "$(rounds 200 2000)" 10 100; do
        assert_equal "$(ask fork "$children")" "$children"
        livegrind dump "$puppet"
        assert_equal "$(calls_of unit_of_work)" $((children * (children + 1) / 2))
    done
}

# A process that comes to a library for the first time sleeps until the agent has described it.
@test "children that live at the same time each begin with their parent's code" {
    local libraries=40 children=3 number
    make_library 0 1
    for ((number = 1; number < libraries; number++)); do cp lib0.so "lib$number.so"; done
    run -0 livegrind run -q -o out "$HELPERS/prefork" "$children" ./lib*.so
    assert_equal "${#lines[@]}" "$children"
    for sleeps in "${lines[@]}"; do assert [ "$sleeps" -lt $((libraries / 4)) ]; done
    run -0 livegrind report out --json --all
    assert_json "[.functions[] | select(.name == \"number\") | .calls] | add == $libraries * ($children + 1)"
}

@test "dumps that are taken while children come and go add up" {
    start_changer
    livegrind on "$puppet" -q
    local children total=0 last=
    children=$(rounds 400 5000)
    tell fork "$children"
    until [[ $last ]]; do
        read -r -t 0.2 last <&8 || true
        livegrind dump "$puppet"
        total=$((total + $(calls_of unit_of_work)))
    done
    assert_equal "$total" $((children * (children + 1) / 2))
}

@test "what children counted before a zero is gone" {
    start_changer
    livegrind on "$puppet" -q
    ask fork 100
    livegrind zero "$puppet"
    ask fork 10
    livegrind dump "$puppet"
    assert_equal "$(calls_of unit_of_work)" 55
}

@test "each child runs its own code, where its siblings had other code" {
    start_changer
    ask load 1
    livegrind on "$puppet" -q
    assert_equal "$(ask vary "$(rounds 100 2000)")" "$(rounds 100 2000)"
}

@test "so does one whose elder sibling was killed before it could start" {
    start_changer
    ask load 1
    livegrind on "$puppet" -q
    assert_equal "$(ask cull "$(rounds 100 2000)")" "$(rounds 100 2000)"
}

@test "another library in the place of one that was counted" {
    start_changer
    counted_code_returns_after_load() {
        assert_equal "$(ask load "$1")" "$address"
        counted_code_returns "$1"
    }
    address=$(ask load 1)
    counted_code_returns 1
    counted_code_returns_after_load 2
    counted_code_returns_after_load 1
    livegrind dump "$puppet"
    run -0 livegrind report last --json
    assert_json --argjson calls "$CALLS" \
        '[.functions[] | select(.name == "number")] | sort_by(.object) | map(.calls) == [2 * $calls, $calls]'
}

@test "a library that is written anew, or deleted once it is loaded" {
    start_changer
    local number
    for number in 3 4 5 6; do
        make_library 3 "$number"
        ask load 3
        ((number < 5)) || rm lib3.so
        counted_code_returns "$number"
        ask load 1
    done
}

@test "text that is patched, and then is the file's again" {
    start_changer
    ask load 1
    counted_code_returns 1
    ask patch 5
    counted_code_returns 5
    ask patch 6
    counted_code_returns 6
    ask load 1
    counted_code_returns 1
}

@test "generated code that is replaced" {
    start_changer
    local way number
    for way in generate patch map; do
        for number in 1 2; do
            ask "$way" "$number"
            counted_code_returns "$number"
        done
    done
}

@test "threads that fill --max-memory with code together are counted on, through flushes" {
    start_changer
    livegrind on "$puppet" -q --max-memory 32M
    made=$(ask crowd "$(rounds 1000 20000)")
    livegrind dump "$puppet"
    assert_equal "$(calls_of unit_of_work)" "$made"
}
