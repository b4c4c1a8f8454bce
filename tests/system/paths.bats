#!/usr/bin/env bats
# A path in an option means what it means in the process of whoever gave it, and not in the agent.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet; quoted scripts are for another shell

load ../lib/test
load ../lib/profiling
load ../lib/clerk

# unprivileged SCRIPT runs it in bash, and never as root: a mistake here overwrites libraries.
unprivileged() {
    local as=()
    cp "$HELPERS/clerk" .
    if ((EUID == 0)); then
        share_programs
        cp -a "$BUILD/compat" prefix
        chown "$ALICE" home
        become "$ALICE"
    fi
    "${as[@]}" bash -ec "COMPAT=\$(dirname \"\$(command -v livegrind)\")/../compat; $1"
}

@test "a process substitution gets the profile, whatever the agent has under that number" {
    echo 'int f(void) { return 0; }' | cc -shared -fPIC -xc - -o original.so
    for n in {1..80}; do install -m 666 original.so "libx$n.so"; done
    echo 'int main(void) { return 0; }' | cc -xc - -L. -Wl,--no-as-needed,-rpath,"$WORK" -lx{1..80} -o many
    unprivileged 'livegrind run -q -o >(cat >got) ./many; wait $!'
    for n in {1..80}; do cmp original.so "libx$n.so"; done
    has_counted '^main$' ./got
}

@test "every spelling of a descriptor reaches it, under every option and front end" {
    unprivileged '
        ln -s /dev/fd/7 link
        mkdir folder
        job() { "$@" ./clerk <<<"work 4" >/dev/null; }
        job livegrind run -q -o /dev/stderr 2>1.out
        job livegrind run -q -o link 7>2.out
        job livegrind run -q -o /proc/self/fd/7/3.out 7<folder && mv folder/3.out .
        job livegrind run -q -o /proc/thread-self/cwd/4.out
        job livegrind run -q -o /dev/null --callgrind-out-file=/dev/fd/7 7>5.out
        TO=/dev/fd/7 job livegrind run -q -o /dev/null --callgrind-out-file="%q{TO}" 7>6.out
        job "$COMPAT/valgrind" -q --tool=callgrind --callgrind-out-file=/dev/fd/7 7>&1 | cat >7.out
        job env LD_PRELOAD="$COMPAT/../lib/liblivegrind.so" LIVEGRIND_OPTS="-o /dev/fd/7" 7>&1 | cat >8.out
        job "$COMPAT/valgrind" --tool=cachegrind --cachegrind-out-file=/dev/fd/7 --log-file=/dev/fd/8/log.%p \
            7>&1 8<folder | cat >cachegrind'
    for n in {1..8}; do assert_equal "$n: $(calls_of unit_of_work "./$n.out")" "$n: 4"; done
    has_counted '^unit_of_work$' ./cachegrind
    grep -q 'I *refs' folder/log.*
}

@test "a pipe that attach was given gets the last dump and its end, long after attach has returned" {
    mkfifo pipe
    spawn reader sh -c 'cat pipe >got'
    reader=$pid
    start_clerk
    livegrind attach -q "$puppet" -o /dev/fd/9 9>pipe
    work 2
    run -1 livegrind dump "$puppet"
    assert_output --regexp "only one profile.*kept as profile"
    work 5
    livegrind detach "$puppet"
    finish "$reader"
    assert_equal "$(calls_of unit_of_work ./got) $(calls_of unit_of_work last)" "5 2"
}

@test "a descriptor that the user does not have is refused before the program starts" {
    run -0 unprivileged 'for n in {3..12}; do
        eval "livegrind run -o /dev/fd/$n touch ran $n>&-" && exit 9
    done; ! livegrind run -o /proc/self/exe touch ran'
    assert_line "livegrind: cannot write /dev/fd/6: No such file or directory"
    [[ ! -e ran ]]
    start_clerk
    run -1 livegrind attach "$puppet" -o missing/out
    assert_output --partial "cannot write missing/out"
}

@test "Callgrind's dumps follow each other in a stream, after what was in it" {
    echo '# earlier' >all
    livegrind run -q -o out --dump-after=unit_of_work --callgrind-out-file=/dev/fd/7 "$HELPERS/clerk" <<<"work 3" 7>>all
    assert_equal "$(head -1 all) $(grep -c '^part:' all) $(calls_of unit_of_work ./all)" "# earlier 4 3"
}

@test "/dev/tty is the user's terminal" {
    run -0 script -qec 'livegrind run -q -o out --cachegrind-out-file=/dev/tty true >/dev/null 2>&1' /dev/null </dev/null
    assert_output --partial "summary: $(livegrind report out --json | jq .totals.Ir)"
}

@test "a relative path stays in its folder when that is renamed, and a subfolder may be made anew" {
    mkdir -p before/build
    (cd before && livegrind run -q -o build/out sh -c 'mv ../before ../after; rm -r build; mkdir build')
    has_counted . after/build/out
}

@test "on a full disk, the agent keeps the counts but not the caller's pipe" {
    livegrind status
    run -1 timeout 30 bash -o pipefail -c 'livegrind run -q sh -c "rmdir home/spool && : >home/spool" 2>&1 | cat'
    assert_output --partial "the counts are kept"
    rm home/spool && mkdir home/spool
    wait_until has_profiles 1
}
