#!/usr/bin/env bats
# Cache and branch simulation, on programs whose counts are known by arithmetic or from Callgrind.
# shellcheck disable=SC2016 # jq's variables

load ../lib/test
load ../differential/compare

CACHES=('--I1=32768,8,64' '--D1=32768,8,64' '--LL=8388608,16,64')
BOTH=(--cache-sim=yes --branch-sim=yes "${CACHES[@]}")
EXACT=$ROOT/tests/targets/exact

report() {
    run -0 livegrind report --json "$@"
}

# assert_expected PROGRAM OPTION... checks its rows of expected.tsv and calls.tsv.
assert_expected() {
    local ir dr dw bc bi d1mr
    read -r _ ir dr dw bc bi d1mr < <(grep "^$1"$'\t' "$EXACT/expected.tsv")
    count ours "${BOTH[@]}" "${@:2}" -- "$TARGETS/exact/$1"
    report ours.profile
    assert_json ".totals | [.Ir, .Dr, .Dw, .Bc, .Bi, .D1mr] == [$ir, $dr, $dw, $bc, $bi, $d1mr]"
    assert_equal "$(awk -v OFS='\t' -v program="$1" '
        sub(/^fn=/, "") { caller = $0 == "(below main)" ? "_start" : $0 }
        sub(/^cfn=/, "") { arc = caller OFS $0 }
        sub(/^calls=/, "") { calls[arc] += $1; getline; cost[arc] += $2 }
        END { for (arc in calls) print program, arc, calls[arc], cost[arc] }' ours.callgrind | sort)" \
        "$(grep "^$1"$'\t' "$EXACT/calls.tsv" | sort)"
}

exact_programs() {
    tail -n +2 "$EXACT/expected.tsv" | cut -f 1
}

@test "the translator counts what arithmetic says" {
    for program in $(exact_programs); do
        assert_expected "$program"
    done
}

@test "so does the step engine" {
    for program in $(rounds indirect "$(exact_programs)"); do
        assert_expected "$program" --engine=step
    done
}

@test "the calls of a long run have Callgrind's inclusive costs, in all 13 events" {
    gcc -nostdlib -static -I"$ROOT" -o long "$ROOT/tests/differential/programs/long.S"
    count_with_callgrind theirs "${BOTH[@]}" ./long
    grep ^call theirs.costs >theirs.calls
    for paths in yes no; do
        count ours "${BOTH[@]}" "--call-paths=$paths" -- ./long
        grep ^call ours.costs >ours.calls
        assert_same_costs theirs.calls ours.calls long
    done
}

@test "all 13 totals equal Callgrind's" {
    for program in $(exact_programs); do
        count ours "${BOTH[@]}" -- "$TARGETS/exact/$program"
        count_with_callgrind theirs "${BOTH[@]}" "$TARGETS/exact/$program"
        assert_equal "$(grep ^events: ours.callgrind)" "$(grep ^events: theirs.callgrind)"
        assert_equal "$(totals_of ours.callgrind)" "$(totals_of theirs.callgrind)"
    done
}

@test "a cache of one set knows the order of the two lines of any instruction" {
    gcc -nostdlib -static -I"$ROOT" -o straddle "$ROOT/tests/differential/programs/straddle.S"
    livegrind run -q -o profile --I1=128,2,64 ./straddle
    report profile
    assert_json '.totals.I1mr == 300'
}

@test "--repeatable gives the same counts 20 times of 20" {
    seq 500 | rev >lines
    for round in $(seq 20); do
        livegrind run -q -o profile --repeatable --cache-sim=yes --branch-sim=yes -- sort lines >/dev/null
        livegrind report --json profile >"report.$round"
    done
    run -0 jq -s 'map([.totals, (.functions | sort_by(.object, .name))]) | [length, (unique | length)]' report.*
    assert_json '. == [20, 1]'
    report profile
    assert_json '.totals | length == 13 and .Ir > 100000 and .D1mr > 0 and .Bcm > 0'
}

@test "a live target's simulation is switched on, and its geometry changed, without a restart" {
    spawn target "$TARGETS/bin/backtrace" 30
    wait_until has_execed "$pid" "$TARGETS/bin/backtrace"
    livegrind attach "$pid"
    for size in 256 1048576; do
        livegrind on "$pid" --cache-sim=yes --branch-sim=yes "--D1=$size,2,64"
        let_run "$pid" 100
        livegrind dump "$pid"
        report last
        assert_json '(.events | length) == 13 and ([.functions[].self.D1mr] | add) == .totals.D1mr'
        assert_json '.totals as $all | all(.functions[]; .self.Dr <= .inclusive.Dr and .inclusive.Dr <= $all.Dr)'
        rates+=("$(jq '.totals | .D1mr / .Dr' <<<"$output")")
    done
    livegrind detach "$pid"
    output="[${rates[0]}, ${rates[1]}]" assert_json '.[0] > 2 * .[1]'
}

@test "an impossible geometry is refused with the nearest valid one" {
    run -2 livegrind run --D1=33000,8,64 -- true
    assert_output --partial 32768,8,64
}
