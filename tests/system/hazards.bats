#!/usr/bin/env bats
# What a translator must survive or step aside for, and the flags by which a profile admits a limit.
# The programs are those of tests/hazards/hazards.c, and their native runs say what is right.

load ../lib/test
load ../lib/profiling

setup_file() {
    cc -O1 -pthread -I"$ROOT" -o "$BATS_FILE_TMPDIR/hazards" "$ROOT/tests/hazards/hazards.c"
}

setup() {
    sandbox_open
    ulimit -c 0
    cp "$BATS_FILE_TMPDIR/hazards" .
}

# as_native NAME [OPTION...] runs that hazard into the profile "out", with the native run's output.
as_native() {
    timeout -s KILL 60 livegrind run -q -o out "${@:2}" ./hazards "$1" >counted 2>warnings
    assert_equal "$(<counted)" "$(./hazards "$1")"
}

# goes_native NAME REGEX: it is counted up to the hazard, and the profile gives the reason.
goes_native() {
    as_native "$1"
    assert_equal "$(calls_of before out) $(calls_of after out)" "1 0"
    run -0 livegrind report out --json
    assert_json ".incomplete and (.gaps[0] | test(\"went native.*$2\"))"
}

flags() {
    livegrind export out --format json | jq -r '[("recovered", "paths_cut", "graph_approximate") as $flag | select(.[$flag]) | $flag] | join(" ")'
}

start_hazard() {
    spawn hazard ./hazards "$1"
    target=$pid
    wait_until test -e ready
}

@test "a program that sets GS goes native" {
    goes_native gs 'GS register'
}

@test "a program that locks all its memory goes native" {
    goes_native mlockall 'system call'
}

@test "a program that runs int 0x80 goes native" {
    ./hazards int80 || skip "needs a kernel with 32-bit system calls"
    goes_native int80 instruction
}

@test "a setuid program that is executed runs natively, with its privileges" {
    needs_root
    install -o nobody -m 4755 "$(command -v id)" id
    [[ $(./id -u) != 0 ]] || skip "the sandbox is mounted nosuid"
    run -0 --separate-stderr livegrind run -q -o out sh -c './id -u; exec ./id -u'
    assert_output "$(id -u nobody && id -u nobody)"
    run -0 livegrind report out --json
    assert_json '.incomplete and (.gaps | length == 2 and all(test("id ran natively.*setuid")))'
}

@test "a vfork child that is killed at any point leaves its parent running" {
    for ((round = $(rounds 2 100); round > 0; round--)); do
        as_native vfork-killed
    done
}

@test "a program that traces its child sees one stop for one crash, at the child's own address" {
    as_native traced-child
    assert_equal "$(calls_of after out)" 1
}

@test "a thread that cannot be stopped outlasts a detach and the next attach" {
    start_hazard uninterruptible
    livegrind attach "$target"
    touch go
    wait_until test -e waiting
    livegrind detach "$target"
    spawn again livegrind attach "$target"
    is_tried() { grep -qs '^TracerPid:.[1-9]' "/proc/$target/status"; }
    wait_until is_tried
    wait_until is_untraced "$target"
    touch end
    finish "$target"
    assert_equal "$(<hazard.log)" ok
}

# The program sees the tracer come nearly every time. If it does not, it waits for the next one.
exec_while_seized() {
    start_hazard exec-while-seized
    has_begun_anew() { livegrind attach "$target" "$@" && livegrind detach "$target" && test -e waiting; }
    wait_until has_begun_anew "$@"
    touch end
    finish "$target"
    assert_equal "$(<hazard.log)" ok
}

@test "an exec that begins while the threads are being stopped goes through" {
    exec_while_seized
}

@test "the same with the step engine" {
    exec_while_seized --engine=step
}

@test "the step engine holds on to a thread whose exec ends while it is being seized" {
    cp /bin/sh interpreter
    printf '#!./interpreter\nexec ./hazards await-end\n' >script
    chmod +x script
    start_hazard exec-slowly
    spawn attach livegrind attach "$target" --engine=step
    sleep 0.5 # if that is too short, the attach only comes after the exec
    touch go
    finish "$pid"
    timeout 30 livegrind detach "$target"
    touch end
    finish "$target"
    assert_equal "$(<hazard.log)" ok
}

# At this rate an attach may find no thread that lasts, and be refused.
switch_among_execs() {
    local cycle
    spawn hazard ./hazards "${HAZARD:-exec-on-and-on}"
    target=$pid
    for ((cycle = 0; cycle < $(rounds 40 2000); cycle++)); do
        livegrind attach "$target" -q "$@" 2>>messages.log || continue
        timeout 30 livegrind detach "$target" >/dev/null 2>>messages.log
    done
    touch end
    finish "$target"
    assert_equal "$(<hazard.log)" ok
    refute grep "has ended" messages.log
}

@test "nor does it take the end of the first thread for that of the process" {
    switch_among_execs --engine=step
}

@test "a program that comes in as the target is switched off is no gap in the profile" {
    switch_among_execs
    refute grep 'shared memory' messages.log
}

@test "no thread is sent into the memory that it had before an exec" {
    HAZARD=exec-and-linger switch_among_execs
}

@test "each handler runs on the stack that it asked for after the agent is killed" {
    start_hazard signal-stacks
    livegrind attach "$target"
    agent=$(status_of "$target" agent_pid)
    send_signal KILL "$agent"
    wait_until is_gone "$agent"
    touch go
    finish "$target"
    assert_equal "$(<hazard.log)" $'without SA_ONSTACK: 0\nwith it: 2\nok'
}

@test "the agent counts every thread within 4 GB of data" {
    ulimit -d 4000000
    as_native crowd
    assert_equal "$(calls_of leaf out)" 20000
}

@test "where the address space has no room for every thread, the profile is incomplete" {
    ulimit -v 3000000
    as_native crowd
    run -0 livegrind report out --json
    assert_json '.incomplete and (.gaps[0] | test("address space"))'
}

@test "a process is attached, and a program started, where /proc/PID/mem cannot force a write" {
    export LIVEGRIND_FAULT=no-forced-writes
    start_puppet
    before=$(puppet_state)
    counts_exactly "$puppet"
    assert_equal "$(puppet_state)" "$before"
    as_native crowd
    assert_equal "$(calls_of leaf out)" 20000
}

# 60,000 functions run once, 30,000 of them once more, and the first another 60,000 times.
@test "of endless generated code the dearest functions are kept apart, and the rest added up" {
    as_native generate --max-memory 32M
    run -0 livegrind report out --json --all
    assert_json '.functions | map(select(.object == "[generated]")) | length < 15000 and
        (map(.self.Ir) | add) == 20 * 150000 and (map(.calls) | add) == 150000'
    assert_json '.functions | any(.calls == 60002 and .self.Ir == 20 * 60002)'
    assert_json '.functions[] | select(.name == "[generated]") | .inclusive.Ir < .self.Ir + 20 * 15000'
    run -0 livegrind report out
    assert_output --partial 'so much generated code'
}

@test "their calls of each other count once in the sum without call paths too" {
    as_native generate --max-memory 32M --call-paths=no
    run -0 livegrind report out --json --all
    assert_json '.functions[] | select(.name == "[generated]") |
        .inclusive.Ir >= .self.Ir and .inclusive.Ir < .self.Ir + 20 * 15000'
}

# Its 204,800 functions would take over 150 MB.
@test "generated code that is never reached again is reclaimed" {
    run -0 --separate-stderr livegrind run -q -o out ./hazards forsake
    assert [ "${lines[0]}" -lt 64 ]
    run -0 livegrind report out --json --all
    assert_json '.incomplete == false and
        ([.functions[] | select(.object == "[generated]").self.Ir] | add) == 32 * 204800'
}

@test "code at the very end of its file runs, and code beyond it raises SIGBUS" {
    run -135 ./hazards end-of-file
    run -135 livegrind run -q -o out ./hazards end-of-file
    assert_equal "$(calls_of after out)" 1
}

@test "a function runs on when a part that it does not come to is cut off its file" {
    as_native rest-of-file
    assert_equal "$(calls_of after out)" 1
}

@test "counts that are read after a kill -9 in mid-loop are marked as recovered" {
    start_hazard spin
    livegrind attach "$target" -o out
    agent=$(status_of "$target" agent_pid)
    let_run "$target" 50
    stop "$target"
    wait_until is_gone "$agent"
    assert_equal "$(flags)" recovered
    assert [ "$(calls_of leaf out)" -gt 0 ]
}

# chain DEPTH profiles so many functions, each of which calls the next.
chain() {
    seq "$1" | awk '{ printf "f%d: call f%d; ret; .type f%d, @function; .size f%d, 6\n", $1, $1 + 1, $1, $1 }
        END { printf "f%d: ret\n.globl _start\n_start: call f1; mov $60, %%eax; xor %%edi, %%edi; syscall\n", NR + 1 }' |
        cc -nostdlib -static -xassembler - -o chain
    livegrind run -q -o out ./chain
}

@test "paths are marked as cut only where they are too long to keep, and the calls are still exact" {
    chain 1000
    assert_equal "$(flags)" ''
    chain 1100
    assert_equal "$(flags) $(calls_of f1100 out)" 'paths_cut 1'
}

@test "the graph is marked as approximate only where frames have found no room" {
    DEPTH=100000 as_native recurse
    assert_equal "$(flags) $(calls_of pong out)" ' 100000'
    DEPTH=1000000 as_native recurse --max-memory 16M
    assert_equal "$(flags)" graph_approximate
    run -0 livegrind report out
    assert_output --partial 'raise --max-memory'
}

@test "threads that recurse one after another take the room of one" {
    DEPTH=10000 as_native recurse-often --max-memory 16M
    assert_equal "$(flags) $(calls_of pong out)" " $((200 * 10000))"
}

@test "fibers that have ended leave room for a deep stack" {
    as_native recurse-after-fibers --max-memory 32M
    assert_equal "$(flags) $(calls_of pong out)" ' 1000'
}

@test "threads that are kept apart may be more than can live at once" {
    as_native thread-after-thread --separate-threads --call-paths=no
    run -0 livegrind report out --json --all
    assert_json '.incomplete == false and (.functions[] | select(.name == "leaf").calls) == 5000'
    run -0 livegrind report out
    assert_output --partial 'added up'
}
