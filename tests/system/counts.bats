#!/usr/bin/env bats
# "run" against its oracles: arithmetic, the native run, and Valgrind's own reader.

load ../lib/test
load ../lib/profiling

# Prints "caller callee calls inclusive" for each arc of a Callgrind file, summed over call sites.
arcs_of() {
    awk 'function name(text,  id) {
            sub(/^[a-z]+=/, "", text)
            if (text !~ /^\([0-9]+\)/) return text
            id = text; sub(/\).*/, "", id)
            if (sub(/^\([0-9]+\) /, "", text)) names[id] = text
            return names[id]
        }
        /^fn=/ { caller = name($0) }
        /^cfn=/ { callee = name($0) }
        /^calls=/ { arc = caller "\t" callee; calls[arc] += substr($1, 7); getline; cost[arc] += $NF }
        END { for (arc in calls) print arc "\t" calls[arc] "\t" cost[arc] }' "$1" | sort
}

expected() {
    awk -v program="$2" '$1 == program' "$ROOT/tests/targets/exact/$1.tsv" | cut -f 2- | sort
}

is_exact() {
    livegrind run -q -o profile "$TARGETS/exact/$1"
    expect Ir "$(livegrind report profile --json | jq .totals.Ir)" "$(expected expected "$1" | cut -f 1)"
    livegrind export profile --format callgrind -o callgrind.out
    diff <(expected calls "$1") <(arcs_of callgrind.out)
}

prints_the_same() {
    local command
    command=$(awk -F '\t' -v name="$1" '$1 == name { print $2 }' "$BUILD/tests/workloads/workloads.tsv")
    command=${command/-o \/dev\/null/-o -}
    cd "$BUILD/tests/workloads" || return
    eval "$command" >"$WORK/native" </dev/null
    eval "livegrind run -q -o $WORK/profile -- $command" >"$WORK/profiled" </dev/null
    cmp "$WORK/native" "$WORK/profiled"
    test -s "$WORK/native"
    livegrind report "$WORK/profile" --json | jq -e '.totals.Ir > 1e8'
}

@test "run gives the exact Ir and call arcs" {
    tries "exact programs" is_exact fib indirect loop nested stride
}

@test "the workloads print what they print natively" {
    tries "workloads" prints_the_same primes gzip sqlite python verilog cc1
}

@test "callgrind_annotate reads the export without a warning and shows the same totals" {
    livegrind run -q -o profile "$TARGETS/bin/exceptions" 0
    livegrind export profile --format callgrind -o callgrind.out
    run -0 --separate-stderr /usr/bin/callgrind_annotate --auto=no callgrind.out
    assert_equal "$stderr" ""
    refute_output --partial WARNING
    assert_equal "$(awk '/PROGRAM TOTALS/ { gsub(",", ""); print $1 }' <<<"$output")" \
        "$(livegrind report profile --json | jq .totals.Ir)"
}
