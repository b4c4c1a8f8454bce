#!/usr/bin/env bats
# --sharing, on threads that take strict turns, so that the counts are plain arithmetic.

load ../lib/test

setup_file() {
    export SHARING=$BATS_FILE_TMPDIR/sharing
    gcc -O2 -g -pthread -o "$SHARING" "$ROOT/tests/watched/sharing.c"
}

# moves INDEX [OPTION...] prints FalseShare and TrueShare of the counters.
moves() {
    livegrind run -q --sharing "${@:2}" -o p "$SHARING" "$1"
    livegrind report p --json | jq -r '.functions[] | select(.name == "bump").self | "\(.FalseShare) \(.TrueShare)"'
}

@test "neighbours share falsely, one counter truly, and padded ones not at all" {
    assert_equal "$(moves 0)" "0 999"
    assert_equal "$(moves 8)" "0 0"
    assert_equal "$(moves 7)" "999 0"
    run -0 livegrind report p --json
    assert_json '.cache_lines[] | select(.name == "counters") |
        [.pairs[] | select(.user.function == "bump") | [.writer.offset, .user.offset, .writer.line, .user.line]] == [[0, 56, 15, 15], [56, 0, 15, 15]]'
    run -0 livegrind report p
    assert_output --partial 'counters +56'
    assert_output --partial 'how the threads interleave'
}

@test "it goes with the other options, and changes none of their counts" {
    local options events='.totals | del(.FalseShare, .TrueShare)'
    assert_equal "$(moves 1 --heap --locks --separate-threads)" "999 0"
    for options in --cache-sim=no --branch-sim --cache-sim; do
        assert_equal "$(moves 1 "$options")" "999 0"
        livegrind run -q --repeatable "$options" -o without /bin/true
        livegrind run -q --repeatable "$options" --sharing -o with /bin/true
        assert_equal "$(livegrind report with --json | jq -c "$events")" "$(livegrind report without --json | jq -c "$events")"
    done
}

@test "programs that are easy to disturb run as they do natively, with heap and locks too" {
    local program
    for program in $(rounds 'rseq churn coroutines exceptions flags sigtimer spawn' "$(ls "$TARGETS/bin")"); do
        run livegrind run -q --heap --locks --sharing -o p "$TARGETS/bin/$program" "$(rounds 0.03 1)"
        assert_regex "$program $output" "^$program (ok|skip)$"
    done
}
