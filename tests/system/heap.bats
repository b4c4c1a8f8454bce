#!/usr/bin/env bats
# --heap, beside DHAT and arithmetic.

load ../lib/test
load ../lib/profiling

setup_file() {
    export PROGRAMS=$BATS_FILE_TMPDIR
    gcc -O2 -g -pthread -w -o "$PROGRAMS/blocks" "$ROOT/tests/watched/blocks.c"
    g++ -O2 -g -c -o "$PROGRAMS/forms.o" "$ROOT/tests/watched/forms.cc"
}

# costs FUNCTION self|inclusive [PROFILE] prints Allocs, AllocBytes, LiveBytes and TempAllocs.
costs() {
    livegrind report "${3:-p}" --json | jq -r --arg name "$1" --arg kind "$2" \
        '.functions[] | select(.name == $name)[$kind] | "\(.Allocs) \(.AllocBytes) \(.LiveBytes) \(.TempAllocs)"'
}

assert_like_dhat() {
    valgrind --tool=dhat --run-libc-freeres=no --run-cxx-freeres=no --dhat-out-file=dhat.json "$@" >/dev/null 2>&1
    livegrind run -q --heap -o p -- "$@" >/dev/null
    assert_equal "$(livegrind report p --json | jq -c '.totals | [.Allocs, .AllocBytes, .PeakBytes, .LiveBytes]')" \
        "$(jq -c '[.pps[] | [.tbk, .tb, .gb, .eb]] | transpose | map(add)' dhat.json)"
}

@test "the totals are DHAT's" {
    g++ -o forms "$PROGRAMS/forms.o"
    assert_like_dhat ./forms
    assert_like_dhat sqlite3 :memory: 'create table t as select hex(value) from generate_series(1, 2000); select count(*) from t'
}

@test "every allocator gives the same counts, as a library or linked in" {
    local link expected
    for link in '' -static -l:libjemalloc.so.2 -l:libtcmalloc_minimal.so.4 -l:libmimalloc.so.2 \
        '-l:libjemalloc_pic.a -pthread' '-l:libtcmalloc_minimal.a -pthread'; do
        # shellcheck disable=SC2086 # several words
        g++ -o forms "$PROGRAMS/forms.o" -Wl,--no-as-needed $link
        livegrind run -q --heap -o p ./forms
        assert_equal "$link $(costs allocate self)" "$link ${expected:=$(costs allocate self)}"
        # A chain of 292 calls, and then a tree of 511.
        assert_equal "$link $(costs branch self)" "$link 803 46419 0 803"
        assert_equal "$(costs branch inclusive)" "803 46419 0 803"
    done
    assert_regex "$expected" '^5000 '
}

@test "so does Rust's" {
    command -v rustc >/dev/null || skip "needs rustc"
    rustc -O -o watched "$ROOT/tests/watched/watched.rs"
    livegrind run -q --heap -o p ./watched
    assert_equal "$(costs leak inclusive)" "200 101000 100000 100"
}

@test "each line has what its calls allocated, and a resize that fails changes nothing" {
    livegrind run -q --heap -o p "$PROGRAMS/blocks" sites
    assert_equal "$(costs get self | cut -d ' ' -f 1-3)" "4 7111 111"
    run -0 livegrind annotate p two_sites --events AllocBytes
    assert_output --regexp 'small \*/[[:space:]]+100 .*large \*/[[:space:]]+7,000 '
    run -0 livegrind report p --json
    assert_json '.totals.PeakBytes == 7100 and .allocations[0].path[:2] == ["get", "two_sites"]'
    run -0 livegrind export p --format folded
    assert_output --regexp 'two_sites;get 111$'
}

@test "blocks that other threads free are followed, and the peak is exact" {
    local options
    for options in --separate-threads=no --separate-threads=yes --max-memory=16M; do
        livegrind run -q --heap "$options" -o p "$PROGRAMS/blocks" threads
        assert_equal "$(costs produce self | cut -d ' ' -f 1-3)" "160000 2560000 96"
        run -0 livegrind report p --json
        assert_json '.functions[] | select(.name == "produce").self | .PeakBytes == 4 * 20000 * 24 and .TempAllocs == 80004'
    done
}

@test "a program's own allocator counts once, and its blocks go with their pool" {
    livegrind run -q --alloc-fn pool_take:2 --free-fn pool_give:2 -o p "$PROGRAMS/blocks" pools
    assert_equal "$(costs pools inclusive)" "3000 112000 8000 1000"
    run -0 livegrind run --alloc-fn pool_tak -o p "$PROGRAMS/blocks" pools
    assert_output --partial 'the nearest is pool_take'
    run -2 livegrind run --alloc-fn pool_take:9 true
    run -2 livegrind run --heap --sample true
}

@test "two dumps show what grows, and their sum does not add the levels up" {
    start_puppet "$PROGRAMS/blocks" serve
    livegrind attach -q --heap "$puppet"
    ask leak && ask leak
    livegrind stack "$puppet"
    first=$(livegrind dump "$puppet" --json | jq -r '.. | .id? // empty')
    ask leak
    livegrind dump "$puppet"
    assert_equal "$(costs get self "$first")" "2 2000 2000 0"
    assert_equal "$(costs get self last)" "1 1000 3000 0"
    assert_equal "$(costs get self service=blocks)" "3 3000 3000 0"
    run -3 livegrind diff "$first" last --fail-above LiveBytes=10%
    run -0 livegrind trend get --by service --json
    assert_json '.event == "LiveBytes" and .groups[0].per_call == 2500'
}

@test "a live block takes at most 32 bytes, and too many are no harm" {
    livegrind run -q --heap --max-memory=64M -o p "$PROGRAMS/blocks" hoard 1000000
    assert_equal "$(costs get self)" "1000000 16000000 16000000 0"
    run livegrind run --heap --max-memory=16M -o p "$PROGRAMS/blocks" hoard 1000000
    run -0 livegrind report p --json
    assert_json '.incomplete and (.gaps[0] | contains("--max-memory"))'
}
