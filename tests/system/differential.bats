#!/usr/bin/env bats
# Random programs, run natively, stepped and translated. SEEDS="7 8" picks the programs.

load ../lib/test
load ../differential/compare

seeds() {
    echo "${SEEDS:-$(seq "$(rounds "$1" "$2")")}"
}

# agree SEED OPTION... compares the three ways to run one program.
agree() {
    local program=./random-$1
    [[ -e $program ]] || build_random "$1"
    "$program" >native.out
    count step --engine=step "${@:2}" -- "$program"
    count translate "${@:2}" -- "$program"
    cmp native.out step.out || fail "$program ends in another state when it is stepped"
    cmp native.out translate.out || fail "$program ends in another state when it is translated"
    assert_same_costs step.costs translate.costs "$program"
}

@test "the engines agree with the native run, and on every event, call and jump" {
    for seed in $(seeds 4 200); do
        agree "$seed" "${SIMULATION[@]}" --collect-jumps=yes
    done
}

@test "they agree without simulation, for which other code is generated" {
    for seed in $(seeds 2 100); do
        agree $((seed + 1000)) --call-paths="$( ((seed % 3)) && echo yes || echo no)"
    done
}

@test "they agree with only one of the simulations" {
    for seed in $(seeds 1 50); do
        agree $((seed + 2000)) --branch-sim=yes
        agree $((seed + 2000)) --cache-sim=yes --I1=512,1,32 --D1=2048,4,32 --LL=8192,2,64
    done
}

@test "every event of every instruction equals Callgrind's" {
    for seed in $(seeds 2 100); do
        build_random "$seed" callgrind
        count_with_callgrind theirs "${SIMULATION[@]}" "./random-$seed"
        grep '^self' theirs.costs >theirs.self
        for engine in step translate; do
            count ours "--engine=$engine" "${SIMULATION[@]}" -- "./random-$seed"
            # Callgrind leaves the three instructions of the exit out of its body.
            grep '^self' ours.costs | head -n -3 >ours.self
            assert_same_costs theirs.self ours.self "./random-$seed"
            assert_equal "$(totals_of ours.callgrind)" "$(totals_of theirs.callgrind)"
        done
    done
}

@test "the engines agree on the functions and call paths of a dynamically linked program" {
    [[ ${SOAK-} ]] || skip "takes over 100,000 steps"
    gcc -O2 -Wl,-z,lazy -o linked "$ROOT/tests/differential/programs/linked.c"
    for engine in step translate; do
        livegrind run -q -o profile --repeatable "--engine=$engine" -- ./linked
        livegrind report --json profile | jq -c '.functions[] | [.name, .calls, .self, .inclusive]' | sort >"$engine"
        livegrind export profile --format folded | sort >>"$engine"
    done
    grep -q _dl_runtime_resolve step
    diff step translate
}
