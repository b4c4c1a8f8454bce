#!/usr/bin/env bats
# A failure never looks like a success: what was not counted says so, and passes no gate.
# shellcheck disable=SC2154,SC2016 # the libraries set $puppet; quoted scripts are for another shell

load ../lib/test
load ../lib/profiling
load ../lib/clerk

@test "a run that went native says so even with -q, in every later dump and export, and fails the gate" {
    livegrind run -q -o whole "$HELPERS/clerk" <<<"work 100"
    run -0 livegrind run -q -o cut "$HELPERS/clerk" <<<$'native\nwork 1000'
    assert_output --regexp "livegrind: Incomplete: process [0-9]+ went native"
    run -0 livegrind report whole --json
    assert_json '.incomplete == false and .exit_status == 0 and .signal == null'
    for format in livegrind callgrind pprof; do
        livegrind export cut --format "$format" -o "cut.$format"
        run -0 livegrind report "cut.$format" --json
        assert_json '.incomplete == true'
        run -1 livegrind diff whole "cut.$format" --fail-above 2%
        assert_output --regexp "the new profile .* is incomplete.*went native"
    done
    run -1 livegrind diff cut whole --fail-above 2%
    livegrind report cut | head -5 | grep -q Incomplete

    start_clerk
    livegrind attach "$puppet"
    ask native
    wait_until is_in_state "$puppet" off
    for _ in 1 2; do livegrind dump "$puppet" --json | jq -e .incomplete; done
}

@test "a crash is incomplete, and programs that ended differently are not compared" {
    for signal in SEGV TERM; do run livegrind run -q -o "$signal" sh -c "kill -$signal \$\$"; done
    for code in 0 3; do run livegrind run -q -o "exit$code" sh -c "exit $code"; done
    run -0 livegrind report SEGV --json
    assert_json '.incomplete and .signal == 11 and .exit_status == null'
    run -1 livegrind diff SEGV SEGV --fail-above 50%
    assert_output --partial "died of SIGSEGV"
    run -1 livegrind diff exit0 exit3 --fail-above 50%
    assert_output --partial "the old one exited with status 0, and the new one exited with status 3"
    run -1 livegrind diff exit0 TERM --fail-above 50%
    run -0 livegrind diff exit3 exit3 --fail-above 0%
    run -0 livegrind diff TERM TERM --fail-above 0%
}

@test "what the user asked not to count leaves a profile complete" {
    livegrind run -q -o limited --max-on 1ms sleep 0.1
    livegrind run -q -o alone --trace-children=no sh -c '/bin/true; exec /bin/true'
    for profile in limited alone; do livegrind report "$profile" --json | jq -e '.incomplete == false'; done
}

@test "a run whose agent is told to stop is incomplete" {
    start_clerk livegrind run -q --service stopped
    send_signal TERM "$(status_of stopped agent_pid)"
    wait_until has_profiles 1
    tell quit
    finish "$puppet"
    grep -q "Incomplete: livegrind-agent was stopped" puppet.log
}

@test "attach --for returns at once with status 1 when the target goes native or crashes" {
    for cause in "went native" "died of SIGSEGV"; do
        # Its parent never reaps it, so that every kernel can tell how it ended.
        start_puppet sh -c 'exec 5<&0; "$0" <&5 & exec sleep 600' "$HELPERS/clerk"
        target=$(ask state)
        spawn window livegrind attach -q "$target" --for 10m
        wait_until is_in_state "$target" on
        work 3
        if [[ $cause == went* ]]; then ask native; else send_signal SEGV "$target"; fi
        code=0
        finish "$pid" || code=$?
        assert_equal "$code $(calls_of unit_of_work)" "1 3"
        grep -q "Incomplete: .*$cause" window.log
        stop "$puppet"
    done
}

@test "the crash of an attached process is known although its parent reaps it at once" {
    printf '%s\n' 6.15 "$(uname -r)" | sort -CV || skip "needs Linux 6.15"
    start_puppet sh -c '"$0"; :' "$HELPERS/clerk"
    target=$(ask state)
    livegrind attach "$target"
    work 1
    agent=$(status_of "$target" agent_pid)
    send_signal STOP "$agent"
    send_signal KILL "$target"
    finish "$puppet"
    send_signal CONT "$agent"
    wait_until has_profiles 1
    run -0 livegrind report last --json
    assert_json '.incomplete and .signal == 9'
}

@test "the crash of a first process is told although its child is counted on" {
    start_puppet sh -c 'exec 5<&0; sh -c "\"\$0\"; :" "$0" <&5 & exec sleep 600' "$HELPERS/clerk"
    child=$(ask state)
    first=$(proc_status "$child" PPid)
    livegrind attach "$first"
    send_signal ABRT "$first"
    has_heir() { [[ $(status_of "$child" pid) == "$child" ]]; }
    wait_until has_heir
    work 1
    run -0 livegrind dump "$child"
    assert_output --partial "Incomplete: process $first died of SIGABRT"
    livegrind dump "$child" --json | jq -e '.incomplete == false'
}

@test "counts taken with new options are in the next dump, after an idle time with the old" {
    start_clerk
    livegrind attach "$puppet"
    work 1
    livegrind dump "$puppet"
    livegrind off "$puppet"
    livegrind attach "$puppet" --cache-sim=yes
    work 7
    run -0 livegrind dump "$puppet" --json
    assert_json '.totals.Dr > 0'
    assert_equal "$(calls_of unit_of_work)" 7
}

@test "a rule that matched nothing is named, with the nearest function" {
    run -0 livegrind run -q -o out --toggle-collect unit_of_wrok "$HELPERS/clerk" <<<"work 1"
    assert_output --partial "--toggle-collect=unit_of_wrok matched no function; the nearest is unit_of_work"
    run -1 livegrind diff out out --fail-above 1%
    assert_output --partial "the nearest is unit_of_work"
    livegrind run -q -o out --dump-before 'uint_of_work*' --zero-before main "$HELPERS/clerk" <<<"work 1"
    run -0 livegrind report out --json
    assert_json '[.warnings[] | select(test("matched"))] | length == 1 and (.[0] | test("--dump-before.*unit_of_work"))'
    run -0 livegrind run -q -o out --toggle-collect unit_of_work "$HELPERS/clerk" </dev/null
    assert_output --partial "was not called"
}

@test "a 32-bit program is refused before it runs" {
    printf '.globl _start\n_start: mov $1, %%eax\nmov $9, %%ebx\nint $0x80\n' | cc -m32 -nostdlib -static -xassembler - -o old
    run -126 livegrind run ./old
    assert_output --partial "32-bit"
    run -126 "$BUILD/compat/valgrind" -q --tool=cachegrind ./old
    assert_output --partial "32-bit"
}

@test "in Valgrind's place, the log and the file say that the program went native" {
    for _ in $(seq "$(rounds 20 1000)"); do # it ends at once, in a race with the agent
        run -0 "$BUILD/compat/valgrind" -q --tool=callgrind --callgrind-out-file=out "$HELPERS/clerk" <<<native
        assert_output --partial "Incomplete: process"
        grep -q '^desc: Incomplete: ' out
    done
}

@test "a program is refused exactly where its native run gains privileges" {
    needs_root
    share_programs
    for name in plain setuid setgid locking own capable; do cp "$(command -v grep)" "$name"; done
    chown "$BOB:$(id -g "$BOB")" setuid setgid locking && chown "$ALICE" own
    chmod 4711 setuid && chmod 2755 setgid && chmod 2745 locking && chmod 4755 own
    setcap cap_net_raw=p capable
    printf '#! %s -hf\n' "$WORK/setuid" >through && printf '#!%s -hf\n' "$WORK/plain" >script
    chmod 755 through && chmod 4755 script
    mkdir mount
    cat >check <<'END'
rights() { "$@" -hE '^(Uid|Gid|CapPrm)' /proc/self/status; }
for name; do
    if [ "$(rights "$name")" = "$(rights grep)" ]; then native=0; else native=126; fi
    livegrind run -q -o out "$name" -q . /proc/self/status
    [ $? = $native ] || exit 1
    printf '%s ' $native
done
END
    become "$ALICE"
    run -0 --separate-stderr "${as[@]}" sh check ./{plain,setuid,setgid,locking,own,capable}
    assert_output "0 126 126 0 0 126 "
    [[ $stderr == *"./setuid is setuid"*"./setgid is setgid"*"./capable has file capabilities"* ]]
    run -0 "${as[@]}" setpriv --no-new-privs sh check ./{setgid,capable}
    assert_output "0 0 "
    run -0 unshare -m sh -c 'mount -t tmpfs -o nosuid none mount && cp -a setgid capable mount && exec "$@"' \
        sh "${as[@]}" sh check mount/{setgid,capable}
    assert_output "0 0 "
    run -126 "${as[@]}" livegrind run -q -o out ./through
    assert_output --partial "the interpreter of ./through is setuid"
    run -0 "${as[@]}" livegrind run -q -o out ./script script
}

@test "an export that cannot hold the word says on standard error that the profile is incomplete" {
    livegrind run -q -o whole --each-call unit_of_work "$HELPERS/clerk" <<<"work 100"
    livegrind run -q -o cut --each-call unit_of_work "$HELPERS/clerk" <<<$'work 100\nnative\nwork 1000'
    for format in folded trace; do
        run -0 livegrind export whole --format "$format" -o out
        assert_output ""
        run -0 livegrind export cut --format "$format" -o out
        assert_output --regexp "livegrind: Incomplete: process [0-9]+ went native"
    done
}
