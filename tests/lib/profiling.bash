# Asking livegrind about a target, driving tests/helpers/puppet.c, and counting repeated tries.

HELPERS=$BUILD/tests/helpers

# status_of PID FIELD prints one field of "livegrind status".
status_of() {
    livegrind status "$1" --json | jq -r ".[0].$2"
}

is_in_state() {
    [[ $(livegrind status "$1" --json) =~ \"state\":[[:space:]]*\"$2\" ]]
}

# calls_of FUNCTION [PROFILE]
calls_of() {
    livegrind report "${2:-last}" --json | jq --arg name "$1" '[.functions[] | select(.name == $name).calls] | add // 0'
}

# has_counted REGEX [PROFILE] succeeds if a function with such a name has run instructions.
has_counted() {
    livegrind report "${2:-last}" --json |
        jq -e --arg name "$1" 'any(.functions[]; .self.Ir > 0 and (.name | test($name)))' >/dev/null
}

# switch_rapidly PID CYCLES
switch_rapidly() {
    local cycle
    for ((cycle = 0; cycle < $2; cycle++)); do
        livegrind on "$1" -q && livegrind off "$1" || return
    done >/dev/null
}

# start_puppet [COMMAND...] starts the puppet, or COMMAND if that ends by running it. Sets $puppet.
start_puppet() {
    rm -f commands answers
    mkfifo commands answers
    exec 7<>commands 8<>answers
    spawn puppet sh -c 'exec "$@" <&7 >&8 7>&- 8>&-' sh "${@:-$HELPERS/puppet}"
    puppet=$pid
    ask state >/dev/null
}

tell() {
    echo "$*" >&7
}

ask() {
    local answer
    tell "$@"
    read -r -t 60 answer <&8
    echo "${answer:-no answer to \"$*\"}"
    [[ $answer =~ ^-?[0-9]+$ ]]
}

# expect DESCRIPTION ACTUAL EXPECTED is assert_equal for the functions that "tries" runs.
expect() {
    [[ $2 == "$3" ]] || { echo "$1 is '$2', expected '$3'" >&2 && return 1; }
}

# counts_exactly PID: a fresh attach to the puppet counts its work to the call.
counts_exactly() {
    livegrind on "$1" -q
    livegrind zero "$1"
    ask work 1234
    livegrind dump "$1"
    expect "the number of calls" "$(calls_of unit_of_work)" 1234
    livegrind detach "$1"
}

# What the kernel and the puppet itself know of its handlers, masks, stacks, descriptors and threads.
puppet_state() {
    ask state
    grep -E '^(SigIgn|SigCgt|TracerPid|Threads)' "/proc/$puppet/status"
    ls "/proc/$puppet/fd"
    cat "/proc/$puppet"/task/*/children
}

# is_native PID: nothing traces it, and each thread is asleep in code that was loaded from a file.
is_native() {
    local task words
    is_untraced "$1" || return
    for task in "/proc/$1"/task/*; do
        until read -ra words <"$task/syscall" && [[ ${words[0]} != running ]]; do
            [[ -e $task ]] || return
        done
        while IFS='- ' read -r start end _; do
            ((words[-1] < 16#$start || words[-1] >= 16#$end)) || continue 2
        done < <(grep -E ' r-xp .* /(usr|lib)' "/proc/$1/maps")
        return 1
    done
}

# tries LABEL FUNCTION ITEM... calls FUNCTION with each ITEM, in a sandbox of its own, and reports
# how many passed. The first command that fails ends a try. ONLY=REGEX picks among the items.
tries() {
    local label=$1 function=$2 item passed=0 tried=0 log=$WORK/try.out
    for item in "${@:3}"; do
        [[ $item =~ ^(${ONLY:-.*})$ ]] || continue
        try "$log" "$function" "$item" &
        if wait $!; then
            passed=$((passed + 1))
        else
            echo "--- $function $item" && tail -n 25 "$log"
        fi
        tried=$((tried + 1))
    done
    result "$label: $passed of $tried"
    ((tried > 0 && passed == tried))
}

try() {
    exec >"$1" 2>&1
    trap - DEBUG
    trap 'echo "failed: $BASH_COMMAND" >&2' ERR
    trap '(($? == 0)) || tail -v -n 6 "$WORK"/*.log "$WORK"/home/*.log 2>/dev/null; sandbox_close' EXIT
    sandbox_open
    "${@:2}"
}
