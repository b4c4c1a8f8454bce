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
    assert_same_paths "$program"
    [[ $* == *--call-paths=no* ]] || assert_paths_add_up translate.profile
}

# agree_on OPTION... -- PROGRAM does that for one whose addresses --repeatable must fix.
agree_on() {
    for engine in step translate; do
        livegrind run -q -o "$engine.profile" --repeatable --clean-env "--engine=$engine" "$@"
    done
    assert_same_paths "$*" "${COMPARED-.}"
    assert_paths_add_up step.profile
    assert_paths_add_up translate.profile
}

# agree_with_native PROGRAM OPTION... does so under each option in turn, and checks what it prints.
agree_with_native() {
    for option in "${@:2}"; do
        run -0 agree_on "$option" -- "$1"
        assert_output "$("$1" && "$1")"
    done
}

build_fibers() {
    gcc -O2 -static -pthread -o fibers "$ROOT/tests/differential/programs/fibers.c"
}

@test "the engines agree with the native run, and on every event, call, jump and path" {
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

@test "they fold deep recursion alike where several sites have led to one path" {
    agree 2048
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
    gcc -O2 -Wl,-z,lazy -o linked "$ROOT/tests/differential/programs/linked.c"
    agree_on -- ./linked
    grep -q '^path .*;main;_dl_runtime_resolve[a-z_]* ' step.paths
    assert grep -q '^flags false false false$' step.paths
}

@test "they agree on jumps into the middle of other functions" {
    gcc -O2 -static -o middles "$ROOT/tests/differential/programs/middles.c"
    agree_with_native ./middles --call-paths=yes --branch-sim=yes
    # Of ten leaps, three have ended their call.
    assert grep -q '^path .*;main;leap_from;leap;arrival 630 ' translate.paths
    assert grep -q '^path .*;main;leap_from;arrival 270 ' translate.paths
}

@test "flags reach a function that takes another's place in a chain of tail calls" {
    gcc -O2 -o middles "$ROOT/tests/differential/programs/middles.c"
    assert_equal "$(livegrind run -q -o profile ./middles hop)" "$(./middles hop)"
}

@test "they agree on contexts, which are roots, and on handlers that nest and are jumped out of" {
    build_fibers
    agree_on -- ./fibers contexts handlers
    # A turn works twice. Three fibers end after two turns, and three are left in their third.
    assert grep -q '^path twice;take_turn;work 12 ' step.paths
    assert grep -q '^path for_ever;take_turn;work 15 ' step.paths
    assert grep -q '^flags false false false$' step.paths
    assert grep -q '^path on_inner;work 6 ' step.paths
    assert grep -q '^path .*;main;handlers;work 2 ' step.paths
}

@test "they agree on fibers that change threads, and on a fork on a fiber" {
    build_fibers
    # How long a join waits is up to the scheduler.
    COMPARED='^flags|for_ever|run_all' agree_on -- ./fibers threads
    assert grep -q '^path for_ever;take_turn;work 21 ' step.paths
    agree_on -- ./fibers forks
}

@test "they agree on what --toggle-collect and --fn-skip leave" {
    build_fibers
    agree_on --toggle-collect=twice --toggle-collect=on_outer --toggle-collect=work --fn-skip=take_turn \
        -- ./fibers contexts handlers
}

@test "a rule acts at the entry of a root" {
    build_random 1
    for engine in step translate; do
        livegrind run -q "--engine=$engine" --dump-before=handler "--callgrind-out-file=$engine" -- ./random-1 >state
        grep -h '^summary:' "$engine".* | sort >"dumps-$engine"
    done
    assert [ -s dumps-step ]
    diff dumps-step dumps-translate
}

@test "the paths of every function add up to its self cost, in real programs too" {
    for program in coroutines recursion oddflow parked altstack churn spawn exceptions jit linkage_{static,stripped}; do
        livegrind run -q -o profile -- "$TARGETS/bin/$program" 0
        assert_paths_add_up profile
    done
}

@test "they agree on iretq, with which .NET catches an exception" {
    gcc -O2 -D_GNU_SOURCE -static -o restores "$ROOT/tests/differential/programs/restores.c"
    agree_with_native ./restores --call-paths=yes --cache-sim=yes
    assert grep -q '^path .*;main;try_once;caught 100 ' translate.paths
    assert grep -q '^path .*;main;replace_call;replacement 100 ' translate.paths
    assert grep -q '^path .*;main;neighbour;run_into 100 ' translate.paths
    assert grep -q '^path fiber;visited 100 ' translate.paths
    for failure in trap selector address alignment; do
        for engine in step translate; do
            assert_equal "$(livegrind run -q -o profile "--engine=$engine" ./restores "$failure")" "$(./restores "$failure")"
        done
    done
}

@test "a jump to a function that a perf map lists is a call in either engine" {
    gcc -O2 -static -o logged "$ROOT/tests/differential/programs/logged.c"
    for engine in step translate; do
        livegrind run -q -o profile "--engine=$engine" ./logged >printed
        read -r sum map <printed
        rm "$map"
        assert_equal "$sum" 1000
        run -0 livegrind report profile --json --all
        assert_json '[.functions[] | select(.name | test("^(stub|add_)")) | [.name, .calls, .self.Ir, .inclusive.Ir]] |
            sort == [["add_one", 500, 1000, 1000], ["add_two", 200, 400, 800], ["stub", 500, 500, 1900]]'
        assert_json '[.functions[] | select(.name == "small" or .name == "body") | [.calls, .self.Ir]] == [[100, 200], [100, 200]]'
        assert_paths_add_up profile
    done
}

@test "entries of a perf map that overlap stop neither the program nor the count" {
    gcc -O2 -static -o overlaps "$ROOT/tests/differential/programs/overlaps.c"
    for engine in step translate; do
        timeout -k 1 60 livegrind run -q -o profile "--engine=$engine" ./overlaps >printed
        rm "$(<printed)"
        livegrind report profile --json --all |
            jq '[.incomplete, ([.functions[] | select(.object == "[generated]").self.Ir] | add)]' >"$engine.total"
    done
    assert_equal "$(<translate.total)" "$(<step.total)"
}
