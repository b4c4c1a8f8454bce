#!/usr/bin/env bats
# The commands that switch a running target, and what the agent does by itself.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet, $pid and $clerk_name; $ in quotes is for jq

load ../lib/test
load ../lib/profiling
load ../lib/clerk

@test "a dump holds the work since the last dump or zero, and none from while it was off" {
    start_clerk
    run -0 livegrind attach "$puppet" --label tier=cache --json
    assert_json --argjson pid "$puppet" '.pid == $pid and .state == "on" and .agent_pid > 1'
    work 5
    livegrind zero "$clerk_name"
    work 7
    run -0 livegrind dump "$puppet" --note 'first <one>'
    assert_line --regexp '^See it with: livegrind report [0-9a-f]{24}$'
    assert_equal "$(calls_of unit_of_work)" 7

    work 11
    livegrind off "$puppet"
    is_untraced "$puppet"
    work 100
    livegrind on "$puppet"
    work 2
    run -0 livegrind detach "$puppet" --json
    assert_equal "$(calls_of unit_of_work "$(jq -r .id <<<"$output")")" 13
    wait_until has_no_agent
    assert_equal "$(livegrind history --label tier=cache --json | jq length)" 2
    run -1 livegrind dump "$puppet"
    assert_output --partial "not attached"
}

@test "on with other events dumps the earlier counts, and a refused option changes nothing" {
    start_clerk
    livegrind attach "$clerk_name"
    work 3
    run -2 livegrind on "$puppet" --wall
    run -1 livegrind on "$puppet" --callgrind-out-file=stolen
    is_in_state "$puppet" on
    livegrind on "$puppet" --branch-sim yes
    assert_equal "$(calls_of unit_of_work)" 3
    work 4
    run -0 livegrind dump "$puppet" --json
    assert_json '.totals | keys == ["Bc", "Bcm", "Bi", "Bim", "Ir"]'
    assert_equal "$(calls_of unit_of_work)" 4
}

@test "a process that is slow to leave its old events does not hide its new ones" {
    spawn target "$HELPERS/spin" 1 1000000
    wait_until has_execed "$pid" "$HELPERS/spin"
    livegrind attach "$pid"
    let_run "$pid" 10
    send_signal STOP "$pid"
    wait_until grep -q '^State:.T' "/proc/$pid/status"
    livegrind on "$pid" --branch-sim=yes
    send_signal CONT "$pid"
    has_counted_branches() { livegrind top "$pid" --interval 10ms --json | jq -e '.totals.Bc > 0'; }
    wait_until has_counted_branches
    livegrind dump "$pid"
    run -0 livegrind report last --json
    assert_json '.totals.Bc > 0'
}

@test "attach --for ends by itself, at Ctrl-C, and without its command" {
    start_clerk
    run -0 livegrind attach "$puppet" --for 50ms --json
    assert_json '.events == ["Ir"]'
    has_no_agent

    spawn window livegrind attach "$puppet" --for 1h
    wait_until is_in_state "$puppet" on
    work 9
    send_signal INT "$pid"
    finish "$pid"
    grep -q 'Inclusive' window.log
    assert_equal "$(calls_of unit_of_work)" 9

    spawn window livegrind attach "$puppet" --for 1s
    wait_until is_in_state "$puppet" on
    stop "$pid"
    wait_until has_no_agent
    assert_equal "$(profile_count)" 3
}

@test "--max-on switches off and says so, and --dump-every dumps" {
    start_clerk
    livegrind attach "$puppet" --max-on 100ms
    wait_until is_in_state "$puppet" off
    run -0 livegrind status
    assert_output --partial --max-on
    livegrind dump "$puppet"
    run -0 livegrind report last
    assert_output --partial --max-on
    livegrind on "$puppet" --max-on no --dump-every 50ms
    wait_until has_profiles 3
}

@test "the last counts are stored when the target ends, and when the agent gets SIGTERM" {
    start_clerk
    livegrind attach "$puppet"
    work 6
    send_signal TERM "$(status_of "$puppet" agent_pid)"
    wait_until has_no_agent
    assert_equal "$(calls_of unit_of_work)" 6
    livegrind attach "$puppet"
    work 8
    tell quit
    finish "$puppet"
    wait_until has_no_agent
    assert_equal "$(calls_of unit_of_work)" 8
}

@test "an agent outlives its daemon, and commands that race share one agent" {
    start_clerk
    racers=()
    for _ in 1 2 3; do
        spawn racer livegrind on "$puppet"
        racers+=("$pid")
    done
    for racer in "${racers[@]}"; do finish "$racer"; done
    work 5
    kill_daemon
    livegrind dump "$puppet"
    assert_equal "$(calls_of unit_of_work)" 5
    kill_daemon
    livegrind off --all
    is_in_state "$clerk_name" off
    LIVEGRIND_HOME=$WORK/other run -1 livegrind on "$puppet"
    assert_output --partial "LIVEGRIND_HOME"
}

@test "on a full disk a dump fails with its cause, and loses nothing" {
    needs_root
    unshare --mount true || skip "needs a mount namespace"
    start_clerk
    livegrind status
    unshare --mount sh -c 'mount -t tmpfs -o size=1m tmpfs home/spool && livegrind attach "$0"' "$puppet"
    spool=/proc/$(status_of "$puppet" agent_pid)/root$LIVEGRIND_HOME/spool
    run -1 dd if=/dev/zero of="$spool/ballast" bs=64k count=32
    work 12
    run -1 livegrind dump "$puppet"
    assert_output --regexp "No space left.*counts are kept"
    work 1
    rm "$spool/ballast"
    livegrind dump "$puppet"
    assert_equal "$(calls_of unit_of_work)" 13
}

# refused PATTERN COMMAND...: attach and doctor both fail and name the cause, attach in one line.
refused() {
    run -1 "${@:2:$#-2}" attach "${!#}"
    assert_equal "${#lines[@]}" 1
    assert_output --regexp "$1"
    run -1 "${@:2:$#-2}" doctor "${!#}" --json
    assert_json --arg cause "$1" 'any(.findings[]; .level == "error" and (.message | test($cause)))'
}

@test "no such process, another tracer, a 32-bit program and a bad option are each refused" {
    refused "no such process" livegrind 4194305
    refused "no such process" livegrind "nobody-${WORK##*.}"

    start_clerk
    run -0 livegrind doctor "$puppet"
    run -2 livegrind attach "$puppet" --cache-sin=yes
    assert_output --partial "did you mean --cache-sim?"
    run -2 livegrind attach "$puppet" --D1=40000,8,64
    assert_output --partial "nearest valid geometry is 40960,10,64"
    spawn tracer strace -o /dev/null -p "$puppet"
    wait_until grep -q attached tracer.log
    refused "already traced.*strace" livegrind "$puppet"
    work 1

    printf '.globl _start\n_start: mov $%d, %%eax\nint $%d\njmp _start\n' 29 128 | as --32 -o pause.o
    ld -m elf_i386 -o pause32 pause.o
    spawn pause32 ./pause32
    WAIT_SECONDS=2 wait_until has_execed "$pid" pause32 || skip "this kernel runs no 32-bit programs"
    refused "32-bit" livegrind "$pid"
    has_no_agent
}

@test "without permission, the message says whether it is the user or a capability" {
    needs_root
    share_programs
    become "$ALICE"
    start_clerk "${as[@]}"
    refused "CAP_SYS_PTRACE" setpriv --bounding-set -sys_ptrace livegrind "$puppet"
    become "$BOB"
    refused "belongs to user $ALICE" "${as[@]}" "LIVEGRIND_HOME=$WORK/bob" livegrind "$puppet"
    work 1
}

@test "doctor creates nothing and starts nothing" {
    start_clerk
    run -0 livegrind doctor
    run -0 livegrind doctor "$clerk_name"
    assert_equal "$(ls home)$(sandbox_pids_of livegrindd)" ""
}

@test "monitor takes Callgrind's commands and their prefixes" {
    start_clerk
    livegrind monitor "$puppet" instrumentation on
    run -0 livegrind monitor "$puppet" i
    assert_output "instrumentation: on"
    run -0 livegrind monitor "$puppet" status
    assert_output "1 thread(s) running."
    work 1
    livegrind monitor "$puppet" z
    work 2
    run -0 livegrind monitor "$puppet" status internal
    assert_line --regexp '^function-1-[0-9]+: main$'
    livegrind monitor "$puppet" instr off
    livegrind monitor "$puppet" dump after two
    assert_equal "$(calls_of unit_of_work)" 2
    run -1 livegrind monitor "$puppet" frobnicate
    assert_output --partial "command 'frobnicate' not recognised"
    run -1 livegrind monitor "$puppet" v.kill
    work 1
}

@test "a target can be named by its cgroup or unit" {
    needs_root
    hierarchy=$(findmnt -nf -t cgroup2 -o TARGET) && [[ -w $hierarchy ]] || skip "needs cgroups"
    unit=livegrind-test-${WORK##*.}
    mkdir "$hierarchy/$unit.service"
    start_clerk
    echo "$puppet" >"$hierarchy/$unit.service/cgroup.procs"
    outcome=0
    livegrind attach "$unit" && livegrind detach "cgroup:/$unit.service" &&
        livegrind attach "cgroup:$unit.service/" && livegrind off "$unit.service" || outcome=$?
    stop "$puppet"
    wait_until rmdir "$hierarchy/$unit.service"
    assert_equal "$outcome" 0
}

@test "a target that becomes a daemon stays the same target" {
    start_clerk
    livegrind attach "$puppet"
    work 1
    child=$(ask daemon)
    succeeded() { [[ $(status_of "$clerk_name" pid) == "$child" ]]; }
    wait_until succeeded
    work 2
    livegrind off "$puppet"
    work 100
    livegrind on "$child"
    work 4
    livegrind detach "$child"
    assert_equal "$(calls_of unit_of_work)" 7
    has_no_agent
}

@test "a target that became a daemon keeps its old pid, however late that process is reaped" {
    start_clerk timeout --foreground 1h
    ask work 0
    first=$(livegrind attach "$clerk_name" --json | jq .pid)
    send_signal STOP "$puppet"
    wait_until grep -q '^State:.T' "/proc/$puppet/status"
    child=$(ask daemon)
    succeeded() { [[ $(status_of "$clerk_name" pid) == "$child" ]]; }
    wait_until succeeded
    assert_equal "$(proc_status "$first" State)" Z
    assert_equal "$(status_of "$first" pid)" "$child"
    send_signal CONT "$puppet"
    wait_until test ! -e "/proc/$first"
    livegrind detach "$first"
    has_no_agent
}
