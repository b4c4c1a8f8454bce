#!/usr/bin/env bats
# The step engine follows threads, signals, forks and execs, and the program does not notice.

load ../lib/test

build_family() {
    gcc -nostdlib -static -I"$ROOT" -o family "$ROOT/tests/differential/programs/family.S"
}

@test "it follows a signal handler, a thread, a fork and an exec, and leaves SIGTRAP alone" {
    build_family
    ./family
    livegrind run -q -o profile --engine=step -- ./family
    run -0 livegrind report --json profile
    assert_json '.functions[] | select(.name == "work") | .calls == 4 and .self.Ir == 808 and .inclusive.Ir == 808'
}

@test "--toggle-collect and --collect-systime work as they do under the translator" {
    build_family
    for engine in step translate; do
        livegrind run -q -o profile "--engine=$engine" --toggle-collect=work -- ./family
        run -0 livegrind report --json profile
        assert_json '.totals.Ir == 808'
        livegrind run -q -o profile "--engine=$engine" --collect-systime=usec -- ./family
        run -0 livegrind report --json profile
        # One futex call is enough, since only the thread's end wakes it. The execve does not return.
        assert_json '.totals.sysCount == 12 and .totals.sysTime > 0'
    done
}

@test "client requests print, dump and switch as they do under the translator" {
    gcc -O1 -mincoming-stack-boundary=3 -nostdlib -static -x c -o asking - <<'END'
#include <valgrind/callgrind.h>
void _start(void)
{
    VALGRIND_PRINTF("%s %03d\n", "number", 7);
    CALLGRIND_DUMP_STATS_AT("printed");
    CALLGRIND_STOP_INSTRUMENTATION;
    VALGRIND_PRINTF("not counted\n");
    CALLGRIND_START_INSTRUMENTATION;
    __asm__("mov $60, %eax; xor %edi, %edi; syscall");
}
END
    for engine in step translate; do
        run -0 livegrind run -q "--engine=$engine" "--callgrind-out-file=$engine" -- ./asking
        assert_output --regexp 'number 007.*not counted'
        grep -hE '^(desc: Trigger|summary):' "$engine.1" "$engine" >"dumps-$engine"
    done
    assert grep -q 'Client Request: printed' dumps-step
    diff dumps-step dumps-translate
}

@test "a gather that a page fault interrupts is counted once" {
    grep -qw avx2 /proc/cpuinfo || skip "needs AVX2"
    gcc -nostdlib -static -x assembler -o gather - <<'EOF'
        .intel_syntax noprefix
        .globl _start
_start: vmovdqu ymm1, [rip + offsets]
        vpcmpeqd ymm2, ymm2, ymm2
        lea rbx, [rip + untouched]
        vpgatherdd ymm0, [rbx + ymm1], ymm2
        mov eax, 231
        xor edi, edi
        syscall
offsets: .long 0, 1 << 20, 2 << 20, 3 << 20, 4 << 20, 5 << 20, 6 << 20, 7 << 20
        .lcomm untouched, 8 << 20
EOF
    for engine in step translate; do
        livegrind run -q -o profile "--engine=$engine" --cache-sim=yes -- ./gather
        run -0 livegrind report --json profile
        assert_json '.totals.Ir == 7 and .totals.Dr == 1 + 8'
    done
}

@test "a program that is about to ignore SIGTRAP goes native, and the profile says why" {
    # shellcheck disable=SC2016 # the inner shell expands it
    spawn target sh -c 'until [ -e go ]; do :; done; trap "" TRAP; kill -TRAP $$; echo ok; sleep 30'
    wait_until has_execed "$pid" /bin/sh
    livegrind attach "$pid" --engine=step
    touch go
    wait_until grep -q ok target.log
    is_untraced "$pid"
    run -0 livegrind status "$pid" --json
    assert_json '.[0] | .state == "off" and (.reason | contains("SIGTRAP"))'
    run -1 livegrind on "$pid"
    assert_output --partial 'ignores SIGTRAP'
}

# passes_stepped CASE runs a case of tests/targets/step/hazards.c natively, and then stepped.
passes_stepped() {
    gcc -O1 -static -pthread -o stepped "$ROOT/tests/targets/step/hazards.c"
    ./stepped "$1"
    run -0 livegrind run -q -o profile --engine=step -- ./stepped "$1"
    assert_line ok
}

@test "a signal whose handler comes and goes on its way leaves SIGTRAP as it was" {
    passes_stepped changing-action
}

@test "a handler that is entered after popf finds no trap flag in its context" {
    passes_stepped fault-after-popf
}

@test "a long write is cut short by a handler, and not by ignored signals" {
    passes_stepped signals-in-write
}

@test "SIGTRAP stays ignored when one thread ignores it while others are in mid-step" {
    passes_stepped ignoring-trap
}

@test "it leaves a setuid program its privileges, also by execveat, and the profile is incomplete" {
    needs_root
    gcc -nostdlib -static -x assembler -o starter - <<'END'
        .intel_syntax noprefix
        .globl _start
_start: mov eax, 322
        mov edi, -100
        lea rsi, [rip + name]
        lea rdx, [rsp + 8]
        xor r10d, r10d
        xor r8d, r8d
        syscall
name:   .asciz "id"
END
    install -o nobody -m 4755 "$(command -v id)" id
    [[ $(./id -u) != 0 ]] || skip "the sandbox is mounted nosuid"
    run livegrind run -q -o profile --engine=step -- ./starter -u
    assert_line "$(id -u nobody)"
    run -0 livegrind report --json profile
    assert_json '.incomplete and (.gaps[0] | contains("setuid")) and .totals.Ir == 6'
}

# On a loaded machine a short program may be over before anyone has seen it.
has_started() {
    grep -qsF "bin/$2" "/proc/$1"/task/*/maps || is_gone "$1"
}

switch_often() {
    livegrind attach "$1" --engine=step || return
    for _ in $(seq "$(rounds 5 50)"); do
        sleep 0.02
        { livegrind off "$1" && livegrind on "$1"; } || return
    done
    livegrind detach "$1"
} >/dev/null

# The step engine restarts a wait from its beginning, so `blocking` cannot bear repeated switching.
@test "programs pass when they are attached and switched on and off" {
    local quick='flags faults sigwait transfers churn mainexit spawn stopcont'
    for name in $(rounds "$quick" "$(cd "$TARGETS/bin" && echo *)"); do
        [[ $name != @(blocking|hotjs|vectors_zmm) ]] || continue
        spawn "$name" "$TARGETS/bin/$name" "$(rounds 0.3 2)"
        wait_until has_started "$pid" "$name"
        switch_often "$pid" || is_gone "$pid"
        finish "$pid" || fail "$name failed"
        assert_equal "$(tail -n 1 "$name.log")" ok
    done
    run -0 livegrind history --json
    assert_json 'map(select(.totals.Ir > 0)) | length >= 5'
}

@test "an attached program's calls are counted under main, and off leaves it untraced" {
    gcc -g -O0 -D_GNU_SOURCE -pthread -o debuggee "$ROOT/tests/gdb/debuggee.c"
    spawn debuggee ./debuggee
    wait_until grep -q ready debuggee.log
    livegrind attach "$pid" --engine=step --dump-after=end
    wait_until has_dumps 3
    livegrind off "$pid"
    is_untraced "$pid"
    run -0 livegrind report --json last
    assert_json '[.functions[] | select(.name == "work" or .name == "square") | .calls] | sort == [1, 10]'
    assert_json '(.functions[] | select(.name == "main") | .inclusive.Ir) == .totals.Ir'
    touch stop
    finish "$pid"
}

has_dumps() {
    (($(livegrind history --json | jq length) >= $1))
}
