#!/usr/bin/env bats
# Our callgrind_annotate, cg_annotate, cg_merge and cg_diff against Valgrind's, on Valgrind's files.
# VALGRIND may name a Valgrind of 3.21 or later, for the newer layout of cg_annotate.

load ../lib/test

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cp "$ROOT"/tests/fixtures/programs/calls.[ch] .
    cc -g -O0 -static -o calls calls.c
    local run=(/usr/bin/valgrind -q --cache-sim=yes '--I1=1024,2,64' '--D1=1024,2,64' '--LL=8192,4,64')
    "${run[@]}" --tool=callgrind --callgrind-out-file=callgrind.out --dump-instr=yes ./calls
    "${run[@]}" --tool=cachegrind --cachegrind-out-file=short ./calls
    "${run[@]}" --tool=cachegrind --cachegrind-out-file=long ./calls longer
}

setup() {
    sandbox_open
    cd "$BATS_FILE_TMPDIR" || return
}

# same FILTER PROGRAM ARGUMENT... Where the original's order is that of a hash, FILTER is sort.
same() {
    "$2" "${@:3}" | "$1" >"$WORK/theirs"
    "$BUILD/compat/${2##*/}" "${@:3}" | "$1" >"$WORK/ours"
    (($(wc -l <"$WORK/theirs") > 10))
    diff "$WORK/theirs" "$WORK/ours"
}

@test "callgrind_annotate prints what Valgrind's prints" {
    local original=/usr/bin/callgrind_annotate
    same cat $original --auto=no
    same cat $original --inclusive=yes --threshold=100 --show-percs=no --auto=no callgrind.out
    same cat $original --auto=no --show=Dr,Ir --sort=Dw:90,Ir:50 --context=1 -I=/usr callgrind.out calls.h
    same sort $original --tree=both --threshold=100 --auto=no callgrind.out
    same sort $original --tree=caller --inclusive=yes --auto=no callgrind.out
    same sort $original long
}

@test "cg_annotate prints what Valgrind's prints" {
    same cat /usr/bin/cg_annotate --auto=no short
    same cat /usr/bin/cg_annotate --auto=no --show-percs=no --sort=Dr,Ir --threshold=2 --context=0 short "$PWD/calls.c"
    same sort /usr/bin/cg_annotate --threshold=0 --show=D1mr,Ir long
}

@test "cg_merge and cg_diff write what Valgrind's write" {
    same cat /usr/bin/cg_merge short long short
    # shellcheck disable=SC2016 # Perl's variable
    same sort /usr/bin/cg_diff '--mod-filename=s/.*\/(\w+)\.[ch]/$1/' --mod-funcname=s/_+//g long short
    "$BUILD/compat/cg_diff" long short >"$WORK/difference"
    same sort /usr/bin/cg_annotate --auto=no "$WORK/difference"
}

without_invocation() {
    grep -v '^Invocation:'
}

@test "cg_annotate has the newer layout too" {
    run -0 "$BUILD/compat/cg_annotate" --diff --no-annotate --no-show-percs --show=Ir short long
    read -r _ before _ < <(tail -n 1 short)
    read -r _ after _ < <(tail -n 1 long)
    assert_equal "$(grep 'PROGRAM TOTALS' <<<"$output" | tr -dc 0-9)" $((after - before))
    assert_line '-- Function:file summary'

    [[ ${VALGRIND-} ]] || return 0
    same without_invocation "${VALGRIND%/*}/cg_annotate" --annotate short
    same without_invocation "${VALGRIND%/*}/cg_annotate" --diff --threshold 1 short long
    same without_invocation "${VALGRIND%/*}/cg_annotate" --mod-funcname=s/^_+// short long short
}

@test "mistakes end with a message and a status that is not 0" {
    PATH=$BUILD/compat:$PATH
    run -1 callgrind_annotate --show=Nothing callgrind.out
    assert_output --partial "\`Nothing' did not appear"
    run -1 cg_annotate --threshold=30 short
    run -1 cg_annotate short missing.c
    assert_output --partial 'missing.c not found'
    run -1 cg_merge short callgrind.out
    assert_output --partial "events don't match"
    run -1 cg_diff --mod-filename='s/(/x/' short long
    assert_output --partial 'missing closing parenthesis'
}
