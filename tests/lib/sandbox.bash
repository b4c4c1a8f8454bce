# A private world for one test or benchmark: its own folder, LIVEGRIND_HOME, ports and processes.
# Nothing started in it outlives sandbox_close, and nothing outside it is ever signalled.
#
#   $ROOT, $BUILD   the source and build trees; $BUILD/bin is first on PATH
#   $TARGETS        the built tests/targets: $TARGETS/bin/NAME and $TARGETS/exact/NAME
#   $WORK           the sandbox's folder and the current directory; other users may read it
# shellcheck disable=SC2034 # the variables are for the scripts that load this file

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=$(cd "$ROOT" && realpath -m "${BUILD:-build}")
TARGETS=$BUILD/tests/targets
PATH=$BUILD/bin:$PATH:/usr/sbin

sandbox_open() {
    # Not under TMPDIR: a socket's path must fit in 108 bytes.
    WORK=$(mktemp -d /tmp/livegrind-test.XXXXXX)
    chmod 755 "$WORK"
    unset "${!LIVEGRIND_@}" DEBUGINFOD_URLS
    export LIVEGRIND_HOME=$WORK/home SANDBOX=$WORK
    mkdir "$LIVEGRIND_HOME"
    : >"$WORK/.spawned"
    cd "$WORK" || return
}

# Lists the processes that inherited this sandbox's mark, detached agents and daemons among them.
sandbox_pids() {
    env -u SANDBOX grep -lszxF "SANDBOX=$WORK" /proc/[0-9]*/environ | { mapfile -t files && printf '%s\n' "${files[@]//[^0-9]/}"; }
}

# sandbox_pids_of PROGRAM lists those of them whose executable has that name.
sandbox_pids_of() {
    local id
    for id in $(sandbox_pids); do
        [[ $(readlink "/proc/$id/exe") != */"$1" ]] || echo "$id"
    done
}

sandbox_close() {
    [[ ${WORK-} ]] || return 0
    local id
    while read -r id; do
        stop "$id"
    done <"$WORK/.spawned"
    for id in $(sandbox_pids); do
        send_signal KILL "$id" 2>/dev/null || true
    done
    cd / && rm -rf "$WORK"
}

# spawn NAME COMMAND... starts COMMAND in a process group of its own, with its output in
# $WORK/NAME.log, and sets $pid.
spawn() {
    local log=$WORK/$1.log
    shift
    : >"$log"
    setsid env --default-signal "$@" </dev/null >>"$log" 2>&1 3>&- 4>&- &
    pid=$!
    echo "$pid" >>"$WORK/.spawned"
}

# send_signal SIGNAL PID
send_signal() {
    [[ $2 =~ ^[0-9]+$ ]] && (($2 > 1)) && kill -s "$1" "$2"
}

# stop PID kills a spawned process and its group.
stop() {
    (($1 > 1)) || return
    {
        kill -s KILL -- "-$1" || ! is_child "$1" || kill -s KILL "$1"
        wait "$1"
    } 2>/dev/null || true
    forget "$1"
}

# Once a process is reaped its id may be given to a stranger.
forget() {
    sed -i "/^$1\$/d" "$WORK/.spawned"
}

# finish PID [SECONDS] waits for a spawned process to exit, and returns its exit status.
finish() {
    local status=0
    WAIT_SECONDS=${2:-${WAIT_SECONDS-}} wait_until is_gone "$1" || return 124
    wait "$1" || status=$?
    stop "$1"
    return "$status"
}

# wait_until COMMAND... repeats COMMAND until it succeeds, for at most WAIT_SECONDS (30).
wait_until() {
    local deadline=$((SECONDS + ${WAIT_SECONDS:-30}))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            "$@" && return
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.02
    done
}

# proc_status PID FIELD prints the first word of a field of /proc/PID/status.
proc_status() {
    awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status" 2>/dev/null
}

# cpu_ns PID... prints the CPU time so far of those processes' living threads.
cpu_ns() {
    local id
    for id; do cat "/proc/$id"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

has_used_ns() {
    (($(cpu_ns "$1") >= $2))
}

# let_run PID MS waits until a busy process has had that much more CPU time. A sleep would promise
# it none on a loaded machine.
let_run() {
    wait_until has_used_ns "$1" $(($(cpu_ns "$1") + $2 * 1000000))
}

is_child() {
    [[ $(proc_status "$1" PPid) == "$BASHPID" ]]
}

# A zombie leader whose threads live on is still running.
is_running() {
    grep -qsE '^State:\s[^ZX]' "/proc/$1"/task/*/status
}

is_gone() {
    ! is_running "$1"
}

is_untraced() {
    ! grep -qsE '^TracerPid:\s[^0]' "/proc/$1"/task/*/status
}

# has_execed PID PATH succeeds once a spawned process runs the program at PATH.
has_execed() {
    [[ /proc/$1/exe -ef $2 ]]
}

is_listening() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A" /proc/net/tcp /proc/net/tcp6
}

# Prints an unused port, from below the range that the kernel gives to outgoing connections.
free_port() {
    local port
    until port=$((12000 + SRANDOM % 20000)) &&
        ! grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6; do :; done
    echo "$port"
}

# start_redis [OPTION...] starts a private Redis, and sets $redis_pid and $redis_port.
# The array REDIS_WRAPPER, if set, is a command to put in front of it.
start_redis() {
    redis_port=$(free_port)
    spawn redis "${REDIS_WRAPPER[@]}" redis-server --bind 127.0.0.1 --port "$redis_port" --save '' \
        --dir "$WORK" "$@"
    redis_pid=$pid
    wait_until is_listening "$redis_port" && wait_until redis ping
}

redis() {
    redis-cli -h 127.0.0.1 -p "$redis_port" "$@"
}

# Two accounts that every Debian has stand in for ordinary users, so that tests create none.
ALICE=nobody
BOB=games

# Lets other users run our programs, wherever the build tree is: copies them to $WORK/prefix,
# puts that on PATH, and makes $WORK writable by all. Needs root.
share_programs() {
    mkdir -p "$WORK/prefix"
    cp -a "$BUILD"/{bin,lib} "$WORK/prefix" 2>/dev/null || cp -a "$BUILD/bin" "$WORK/prefix"
    chmod -R a+rX "$WORK/prefix"
    chmod 1777 "$WORK"
    PATH=$WORK/prefix/bin:$PATH
}

# become USER sets the array $as to a command prefix that runs as USER, for use with spawn.
become() {
    as=(setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups env "HOME=$WORK")
}

# as_user USER COMMAND...
as_user() {
    local as
    become "$1"
    "${as[@]}" "${@:2}"
}
