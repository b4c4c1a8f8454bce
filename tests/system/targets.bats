#!/usr/bin/env bats
# Every program of tests/targets behaves as it does natively, and is translated and counted.
# One program alone: ONLY=sigtimer make check-targets

load ../lib/test
load ../lib/profiling

programs() {
    ls "$TARGETS/bin"
}

# A program that lacks its CPU or kernel feature must say so natively too.
check_outcome() {
    local program=$1 status=$2
    if ((status == 77)); then
        expect "the native output" "$("$TARGETS/bin/$program" 0)" skip
    else
        expect "the output" "$(<program.log)" ok
        expect "the exit status" "$status" 0
    fi
}

# The function that prints the final "ok" is in the profile only if translation lasted to the end.
last_function() {
    case $1 in
    goroutines) echo '^fmt\.Fprintln$' ;;
    hotjs) echo '^uv_library_shutdown$|^__run_exit_handlers$' ;;
    *) echo 'puts$' ;;
    esac
}

under_run() {
    local status=0
    spawn program livegrind run -q -o profile "$TARGETS/bin/$1" "$(rounds 0.05 3)"
    finish "$pid" 120 || status=$?
    if [[ $1 == rseq ]] && ! has_counted puts profile; then
        livegrind report profile | grep -i 'restartable'
        grep -qx ok program.log
    else
        check_outcome "$1" "$status"
        has_counted "$(last_function "$1")" profile
    fi
}

is_started() {
    is_gone "$1" || [[ $(readlink "/proc/$1/exe") == @($TARGETS/*|*/node) ]]
}

# Only a restartable sequence may send a process back to native, and the user is told.
has_excuse() {
    livegrind status "$2" >status.log
    [[ $1 == rseq ]] && grep -qi restartable status.log
}

while_switched() {
    local status=0 cycle target
    touch keep-going
    spawn program "$TARGETS/bin/$1" "$(rounds 0.2 3)"
    target=$pid
    wait_until is_started "$target"
    for ((cycle = $(rounds 3 100); cycle > 0; cycle--)); do
        switch_rapidly "$target" 2 || break
        livegrind on "$target" -q || break
        is_in_state "$target" on || has_excuse "$1" "$target" || break
    done
    if is_running "$target"; then
        expect "the number of cycles left" "$cycle" 0
        dump_shows_work() { livegrind dump "$target" && has_counted .; }
        wait_until dump_shows_work
    fi
    rm keep-going
    # Now it may end at any moment, in mid-switch too.
    switch_rapidly "$target" 100000 || true
    finish "$target" || status=$?
    check_outcome "$1" "$status"
}

@test "every target program passes under run" {
    # shellcheck disable=SC2046 # one word a program
    tries "target programs under run" under_run $(programs)
}

@test "every target program passes while switched on and off" {
    # shellcheck disable=SC2046
    tries "target programs switched on and off" while_switched $(programs)
}
