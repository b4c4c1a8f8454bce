#!/usr/bin/env bats
# Whom a preloaded process lets past Yama. Not every kernel has Yama, so the process is shown its
# setting in a mount namespace, and the tests apply Yama's rule to what it then asks of the kernel:
# the named process and its descendants may trace it.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/profiling
load ../lib/clerk

# start_under SCOPE OPTIONS [PREFIX...] starts Alice's clerk, which notes in $WORK/named whom it names.
start_under() {
    needs_root
    unshare --mount true || skip "needs a mount namespace"
    share_programs
    export LIVEGRIND_HOME=$WORK/alice
    as_user "$ALICE" livegrind status
    cc -shared -fPIC -o note.so -xc - <<END
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
int prctl(int option, long value)
{
    FILE *notes = option == 0x59616d61 ? fopen("$WORK/named", "a") : NULL; /* PR_SET_PTRACER */
    if (notes && fprintf(notes, "%d %ld\n", getpid(), value))
        fclose(notes);
    return syscall(SYS_prctl, option, value, 0L, 0L, 0L);
}
END
    mkdir -p kernel/yama
    echo "$1" >kernel/yama/ptrace_scope
    become "$ALICE"
    start_clerk unshare --mount sh -c 'mount --bind kernel /proc/sys/kernel && exec "$@"' sh "${as[@]}" \
        "LD_PRELOAD=$WORK/note.so $WORK/prefix/lib/liblivegrind.so" "LIVEGRIND_OPTS=--service web $2" "${@:3}"
}

# counts_through_usher PID
counts_through_usher() {
    as_user "$ALICE" livegrind on web
    assert_equal "$(awk -v pid="$1" '$1 == pid { print $2 }' named | uniq)" "$usher"
    assert_equal "$(proc_status "$(status_of "$1" agent_pid)" PPid)" "$usher"
    work 3
    id=$(as_user "$ALICE" livegrind detach web --json | jq -r .id)
    assert_equal "$(calls_of unit_of_work "$id")" 3
}

@test "it names one usher, which starts its agents, follows it through exec and fork, and leaves" {
    start_under 1 '' sh -c '/bin/true; exec "$@"' sh
    usher=$(sandbox_pids_of livegrind-usher)
    run -1 pgrep -P "$puppet"
    counts_through_usher "$puppet"

    child=$(ask daemon)
    wait_until is_gone "$puppet"
    counts_through_usher "$child"
    mkdir -m 777 here
    (cd here && as_user "$ALICE" livegrind attach web --for 10ms -o window.lg)
    [[ -s here/window.lg ]]
    tell quit
    wait_until is_gone "$usher"
}

@test "an agent that it starts at once is the usher's child too" {
    start_under 1 '--dump-every 1h'
    usher=$(sandbox_pids_of livegrind-usher)
    is_in_state web on
    counts_through_usher "$puppet"
    counts_through_usher "$puppet"
}

@test "where Yama is not in the way, it names nobody" {
    start_under 0 ''
    [[ ! -e named && ! $(sandbox_pids_of livegrind-usher) ]]
}
