#!/usr/bin/env bats
# The real gdb, debugging a program that is being profiled.
# shellcheck disable=SC2016 # gdb's variables

load ../lib/test

setup() {
    sandbox_open
    gcc -g -O0 -D_GNU_SOURCE -pthread -o debuggee "$ROOT/tests/gdb/debuggee.c"
}

start_debuggee() {
    spawn debuggee "$@" ./debuggee
    debuggee=$pid
    wait_until grep -q ready debuggee.log
}

# script COMMAND... writes a file of commands for gdb.
script() {
    printf '%s\n' "$@" >commands
}

debug() {
    script "$@"
    run -0 livegrind gdb "$debuggee" -nx -batch -x commands
}

assert_runs_on() {
    touch stop
    finish "$debuggee"
    assert_equal "$(grep -x ok debuggee.log)" ok
}

@test "the profile holds exactly the work between two breakpoints" {
    start_debuggee
    debug 'break *work' continue 'monitor instrumentation on' delete 'break *end' continue 'monitor dump' \
        'monitor instrumentation off' 'monitor status'
    assert_line '2 thread(s) running.'
    run -0 livegrind report --json last
    assert_json '[.functions[] | select(.self.Ir > 0) | .name] | sort == ["main", "square", "work"]'
    assert_json '.functions[] | select(.name == "square") | .calls == 10'

    # Callgrind says what one call of work costs. Then main has only to pass its result on, and call.
    assert_runs_on
    local work
    rm stop
    timeout 60 valgrind -q --tool=callgrind --callgrind-out-file=theirs --toggle-collect=work --dump-after=work ./debuggee >/dev/null &
    wait_until grep -qs '^totals:' theirs.1
    touch stop
    wait $!
    work=$(sed -n 's/^totals: //p' theirs.1)
    assert_json ".totals.Ir == $work + 2"
}

@test "breakpoints, stepping, backtraces, variables, calls, registers and threads" {
    start_debuggee
    livegrind attach "$debuggee"
    debug 'break square if number == 3' continue bt delete next 'print result' finish step step step \
        'print $pc > (void *)square && $pc < (void *)begin' 'print square(12)' 'print ratio * 2' \
        'set $xmm7.v2_double[0] = 2.5' stepi 'print $xmm7.v2_double[0]' 'info threads' 'thread 2' bt
    assert_line --regexp '^#0 +square \(number=3\)'
    assert_line --regexp '^#1 .* in work \(limit=10\)'
    assert_line --regexp '^#2 .* in main \(\)'
    assert_line '$1 = 9'
    assert_line 'Value returned is $2 = 9'
    assert_line --regexp '^square \(number=4\)'
    assert_line '$3 = 1'
    assert_line '$4 = 144'
    assert_line '$5 = 3'
    assert_line '$6 = 2.5'
    assert_line --regexp '^ +2 +Thread .*"<idle>"'
    assert_line --regexp '^#1 .* in idle '
    assert_runs_on
}

@test "gdb connects through vgdb, and sees the program exit" {
    PATH=$BUILD/compat:$PATH
    start_debuggee valgrind -q --tool=callgrind --instr-atstart=no --callgrind-out-file=out
    script "target remote | vgdb --pid=$debuggee" 'break begin' continue 'monitor instrumentation on' \
        continue 'monitor zero' continue continue 'monitor dump hint' delete 'set var stop = 7' continue
    run -0 gdb -nx -batch -x commands ./debuggee
    assert_output --partial 'exited with code 07'
    run -7 finish "$debuggee"
    grep -q 'Trigger: dump hint' out.1
    run -0 livegrind report --json out.1
    assert_json '.functions[] | select(.name == "square") | .calls == 20'
}

@test "a fault stops the program where it is" {
    start_debuggee
    debug 'set var fault = 1' continue bt continue
    assert_output --partial 'received signal SIGILL'
    assert_line --regexp '^#0 .*end \(sum=385\)'
    run -132 finish "$debuggee"
}

@test "Ctrl-C halts it, a second gdb is refused, and it runs on when gdb is killed" {
    start_debuggee
    livegrind attach "$debuggee"
    script "target remote | livegrind gdb --relay $debuggee" 'break main' 'shell touch running' continue \
        'break work' continue 'shell touch stopped; sleep 60'
    spawn gdb gdb -nx -batch -x commands ./debuggee
    wait_until test -e running
    run -1 livegrind gdb --relay "$debuggee" </dev/null
    assert_output --partial 'another gdb'
    wait_until interrupt_until_heard "$pid"
    wait_until test -e stopped
    stop "$pid"
    assert_runs_on
}

interrupt_until_heard() {
    grep -q SIGINT gdb.log || { sleep 0.3 && send_signal INT "$1" && sleep 0.3 && false; }
}

@test "another user may not debug it, and the step engine cannot" {
    needs_root
    share_programs
    start_debuggee
    livegrind attach "$debuggee" --engine=step
    run -1 as_user "$ALICE" livegrind gdb --relay "$debuggee" </dev/null
    assert_output --partial 'no permission'
    # The greeting comes late, so the agent waits for it amid the signals of stepping.
    run -1 strace -o /dev/null -e inject=sendto:delay_enter=200ms livegrind gdb --relay "$debuggee" </dev/null
    assert_output --partial 'needs the translating engine'
    livegrind detach "$debuggee"
    assert_runs_on
}
