#!/usr/bin/env bats
# --simulate-wb, --simulate-hwpref and --cacheuse, beside Callgrind's.

load ../lib/test
load ../differential/compare

ENGINES=(step translate)
REFINEMENTS=(--simulate-wb=yes --simulate-hwpref=yes '--simulate-wb=yes --simulate-hwpref=yes' --cacheuse=yes)

# Callgrind lists no Ir for the last block of a program, and may leave the block out.
before_last_block() {
    awk 'NR == FNR { if ($1 == "self" && $3) listed[$2]; next } $1 == "self" && $2 in listed' \
        theirs.costs "$1.costs" >"$1.rest"
}

# assert_like_callgrind PROGRAM OPTION...
assert_like_callgrind() {
    local refinement options engine
    for refinement in "${REFINEMENTS[@]}"; do
        read -ra options <<<"$refinement ${*:2}"
        count_with_callgrind theirs "${options[@]}" "$1" 2>warnings
        before_last_block theirs
        for engine in "${ENGINES[@]}"; do
            count ours "--engine=$engine" "${options[@]}" -- "$1"
            assert_equal "$(grep ^events: ours.callgrind)" "$(grep ^events: theirs.callgrind)"
            assert_equal "$refinement $(totals_of ours.callgrind)" "$refinement $(totals_of theirs.callgrind)"
            before_last_block ours
            assert_same_costs theirs.rest ours.rest "$1"
        done
    done
}

@test "every instruction of the exact programs has Callgrind's counts" {
    for program in $(rounds indirect 'fib indirect loop nested stride'); do
        assert_like_callgrind "$TARGETS/exact/$program" --I1=32768,8,64 --D1=32768,8,64 --LL=65536,4,64
    done
}

@test "so has a program that reads and writes up, down and across lines" {
    gcc -nostdlib -static -I"$ROOT" -o sweeps "$ROOT/tests/differential/programs/sweeps.S"
    assert_like_callgrind ./sweeps --I1=128,1,64 --D1=512,2,64 --LL=2048,4,64 --collect-bus=yes
    assert_like_callgrind ./sweeps --I1=128,2,32 --D1=768,3,32 --LL=2048,2,128 --branch-sim=yes
    run -0 livegrind report --json ours.profile
    assert_json '.totals | .AcCost1 > 0 and .SpLoss2 > 0'
}

@test "and so have random programs" {
    for seed in $(seq "$(rounds 1 10)"); do
        build_random "$seed" callgrind
        assert_like_callgrind "./random-$seed" "${SIMULATION[@]}"
    done
}
