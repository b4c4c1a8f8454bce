#!/usr/bin/env bats
# What must not leak: passwords in command lines, and files that a profile only names.
# shellcheck disable=SC2154,SC2016 # tests/lib sets the variables; $ in quotes is for jq

load ../lib/test
load ../lib/fleet

ARGUMENTS=(--password 'hunter2 and more' postgres://me:hunter2@db/shop 1000)
MASKED='/bin/true --password *** postgres://me:***@db/shop 1000'

has_command() {
    livegrind export "$1" --format json "${@:3}" >export.json
    run -0 jq -c '[.. | .command? // empty] | unique' export.json
    assert_output "[\"$2\"]"
}

# Writes a profile that names the file $1 as the source of main.
name_source() {
    printf 'events: Ir\nfl=%s\nfn=main\n1 5\n' "$1" >named.out
}

# build_elsewhere STATEMENT builds ./program. Without a C library, its exports are quick.
build_elsewhere() {
    echo "int main(void) { $1 } /* confidential */" >elsewhere/main.c
    cc -g -static -nostdlib -e main -o program "$WORK/elsewhere/main.c"
}

unpack_page() {
    python3 -c 'import base64, json, re, sys, zlib
answers = json.loads(re.search("id=answers>([^<]*)", sys.stdin.read())[1])
print([zlib.decompress(base64.b64decode(answer)) for answer in answers.values()])'
}

# shows_text PROFILE [OPTION...] says how many of annotate and the HTML export have the file's content.
shows_text() {
    livegrind annotate "$1" main "${@:2}" >shown || exit
    livegrind export "$1" --format html "${@:2}" | unpack_page >>shown || exit
    echo "$(grep -c confidential shown) of 2"
}

@test "passwords are masked in stored profiles and our files, and stay in Valgrind's" {
    livegrind run -q -- /bin/true "${ARGUMENTS[@]}"
    has_command last "$MASKED"
    run -0 livegrind history --json
    assert_json --arg command "$MASKED" '.[0].command == $command'
    livegrind run -q -o own.lg -- /bin/true "${ARGUMENTS[@]}"
    has_command own.lg "$MASKED"

    "$BUILD/compat/valgrind" -q --tool=callgrind --callgrind-out-file=callgrind.out /bin/true --token=hunter2
    grep -x 'cmd: */bin/true --token=hunter2' callgrind.out
    livegrind import callgrind.out
    has_command last '/bin/true --token=***'
}

@test "profiles and exports are created for their owner alone" {
    umask 000
    livegrind run -q -o run.lg --callgrind-out-file callgrind.out -- /bin/true
    livegrind merge run.lg run.lg -o sum.lg
    livegrind export run.lg -o page.html
    livegrind export run.lg -o flame.svg
    "$BUILD/compat/cg_merge" -o merged.out callgrind.out
    assert_equal "$(stat -c %a run.lg callgrind.out sum.lg page.html flame.svg merged.out | sort -u)" 600
}

@test "last is the caller's own, and another user's profile reads no file elsewhere" {
    needs_root
    share_programs
    start_daemon home
    mkdir elsewhere here
    build_elsewhere '__asm__("syscall" : : "a"(231), "D"(0));' # exit_group(0)
    cd here
    as_user "$ALICE" livegrind run -q -- ../program
    as_user "$ALICE" livegrind run -q -o ../alice.lg -- ../program
    theirs=$(livegrind history --json | jq -r '.[0].id')
    run -1 livegrind report last
    livegrind run -q -- ../program
    livegrind run -q -o own.lg -- ../program
    as_user "$ALICE" livegrind run -q -- /bin/true
    has_command last ../program
    run -1 livegrind report last~1

    assert_equal "$(shows_text last), $(shows_text own.lg)" "2 of 2, 2 of 2"
    assert_equal "$(shows_text "$theirs"), $(shows_text ../alice.lg)" "0 of 2, 0 of 2"
    assert_equal "$(shows_text "$theirs" -I ../elsewhere)" "2 of 2"
    livegrind merge last "$theirs" -o sum.lg
    livegrind import own.lg
    assert_equal "$(shows_text sum.lg), $(shows_text last)" "0 of 2, 0 of 2"
}

@test "nor does root's profile of another user's process, whose program names the files" {
    needs_root
    share_programs
    mkdir elsewhere here
    build_elsewhere 'for (;;);'
    cd here
    become "$ALICE"
    spawn program "${as[@]}" ../program
    wait_until has_execed "$pid" ../program
    livegrind attach "$pid"
    let_run "$pid" 10
    livegrind detach "$pid"
    stop "$pid"
    assert_equal "$(shows_text last), $(shows_text last -I ../elsewhere)" "0 of 2, 2 of 2"
}

@test "an imported profile reads sources only under the working directory and -I" {
    mkdir elsewhere here here-too
    echo confidential | tee elsewhere/a.c here/a.c here-too/a.c
    cd here
    ln -s ../elsewhere link
    for path in "$WORK/elsewhere/a.c" ../elsewhere/a.c link/a.c "$WORK/here-too/a.c"; do
        name_source "$path"
        assert_equal "$(shows_text named.out)" "0 of 2"
    done
    livegrind import named.out
    run -0 livegrind annotate last main
    assert_output --partial 'allow its folder with -I DIR'
    assert_equal "$(shows_text last), $(shows_text last -I ../here-too)" "0 of 2, 2 of 2"
    name_source "$WORK/here/a.c"
    assert_equal "$(shows_text named.out)" "2 of 2"
}
