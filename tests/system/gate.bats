#!/usr/bin/env bats
# What `diff` judges, and what makes two runs alike. The costs are planted, and known by arithmetic.
# shellcheck disable=SC2016 # quoted scripts are for another shell

load ../lib/test
load ../lib/profiling

# loop NAME N prints a function of exactly 2 N + 2 instructions.
loop() {
    printf '.globl %s\n.type %s, @function\n%s: mov $%d, %%ecx\n1: dec %%ecx\njnz 1b\nret\n.size %s, . - %s\n' \
        "$1" "$1" "$1" "$2" "$1" "$1"
}

# record NAME LIBRARY SHARED OWN: first() calls the library and shared(), second() calls shared()
# and own(), and the library calls back own().
record() {
    cc -shared -Wl,-z,noexecstack,-z,now -xassembler <(loop in_library "$2") -xc - -o libwork.so \
        <<<'void through_library(void (*f)(void)) { f(); }'
    cc -Wl,-z,noexecstack,-z,now,-rpath,"$WORK" -xassembler <(loop shared "$3" && loop own "$4") -xc - -L. -lwork -o program <<'END'
void in_library(void), through_library(void (*)(void)), shared(void), own(void);
void first(void) { in_library(); shared(); }
void second(void) { shared(); through_library(own); }
int main(void) { first(); second(); return 0; }
END
    livegrind run -q --repeatable -o "$1" ./program
}

@test "--without takes out an object's own code, or a function with all under it" {
    record old 100000 1000 1000
    record new 200000 1500 1010
    run -3 livegrind diff old new --ignore libwork.so --fail-above 5%
    run -0 livegrind diff old new --without libwork --fail-above 5% --json
    assert_json '.change.Ir == 2 * 2 * 500 + 2 * 10 and .without == ["libwork"]'
    run -0 livegrind diff old new --without first --json
    assert_json '.change.Ir == 2 * 500 + 2 * 10'
    run -3 livegrind diff old new --without libwork.so --function first --function second --fail-above 5% --json
    assert_json '[.gate.checks[] | [.function, .new - .old]] == [["first", 1000], ["second", 1020]]'
    run -1 livegrind diff old new --without libwrok --fail-above 5%
    assert_output --partial "neither profile"

    for side in old new; do livegrind export "$side" --format callgrind -o "$side.out"; done
    run -0 livegrind diff old.out new.out --without libwork.so --json
    assert_json '.change.Ir == 2020'
    livegrind run -q --repeatable -o other true
    livegrind diff other new --without libwork.so
}

@test "each --function is judged, and --markdown ends with the paths that changed" {
    record old 1000 1000 1000
    record new 1000 1000 3000
    for order in "first second" "second first"; do
        run -3 livegrind diff old new --function "${order% *}" --function "${order#* }" --fail-above 5%
        assert_line --partial "PASS: Ir of first is 0%"
        assert_line --partial "FAIL: Ir of second"
    done
    run -3 livegrind diff old new --fail-above 1% --markdown
    assert_equal "${lines[-1]}" '| 2,002 | 6,002 | +4,000 | +199.8% | main → second → through\_library → own |'
    [[ ${lines[-2]} == '| --'* ]]
}

@test "diff warns when only one side is repeatable" {
    livegrind run -q -o plain true
    livegrind run -q -o pinned --repeatable true
    run -0 livegrind diff plain pinned
    assert_output --partial "Only the new profile says that it was recorded with --repeatable"
    run -0 livegrind diff pinned pinned
    refute_output --partial repeatable
}

@test "--clean-env leaves only the variables that are named, and keeps them from the status" {
    run -0 env KEPT=1 LOST=2 livegrind run -q -o out --clean-env --env LC_ALL=C.UTF-8 --env KEPT --env UNSET --env A=b=c env
    assert_output $'A=b=c\nKEPT=1\nLC_ALL=C.UTF-8\nPATH=/usr/local/bin:/usr/bin:/bin'
    assert_equal "$(livegrind export out --format json | jq -r .locale)" LC_ALL=C.UTF-8
    run -0 livegrind run -q --env TOKEN=hunter2 sh -c 'echo "$SANDBOX $TOKEN"; livegrind status --json | grep -c "hunter[2]"; true'
    assert_output "$WORK hunter2"$'\n0'
    run -2 livegrind attach $$ --clean-env
}

@test "--clean-env fixes the stack, and with --repeatable every count" {
    mkdir -p a/much/longer/folder
    cc -xc - -o where <<<$'#include <stdio.h>\nint main(void) { char here; printf("%p\\n", &here); }'
    cp where a/much/longer/folder
    words=()
    for word in a bb cccccccccccccccccccccc ddddd; do
        words+=("$word")
        livegrind run -q -o out --clean-env --env "A=${words[*]}" a/much/longer/folder/where "${words[@]}"
        FILLER=${words[*]} PATH=$WORK:$PATH livegrind run -q -o out --clean-env where
    done | sort -u >addresses
    assert_equal "$(wc -l <addresses)" 1
    for size in 1 999 50000; do
        FILLER=$(printf '%*s' "$size" '') livegrind run -q -o out --clean-env --repeatable --cache-sim=yes ./where >/dev/null
        livegrind report out --json | jq -c .totals
    done | sort -u >totals
    assert_equal "$(wc -l <totals)" 1
    printf '#!/bin/sh\necho "$0"\n' >script && chmod +x script
    assert_equal "$(livegrind run -q -o out --clean-env ./script)" ./script
}

@test "CodSpeed's options are accepted, and --obj-skip charges a library to its callers" {
    record whole 1000 1000 1000
    ln -s . link
    "$BUILD/compat/valgrind" -q --tool=callgrind --trace-children=yes --cache-sim=yes --I1=32768,8,64 \
        --D1=32768,8,64 --LL=8388608,16,64 --collect-systime=nsec --read-inline-info=yes --compress-strings=no \
        --combine-dumps=yes --dump-line=no --trace-children-skip='*esbuild' --obj-skip="$WORK/link/libwork.so" \
        --obj-skip=/no/such/libpython.so --callgrind-out-file=out --log-file=log ./program
    before=$(livegrind report whole --json | jq '.functions[] | select(.name == "first").self.Ir')
    run -0 livegrind report out --json
    assert_json --argjson before "$before" '.functions[] | select(.name == "first").self.Ir == $before + 2002'
    assert_json 'all(.functions[]; .name | test("_library") | not)'
    grep -A12 '^fn=second' out | grep -q '^cfn=own'
}
