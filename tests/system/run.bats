#!/usr/bin/env bats
# `livegrind run` is as transparent as a shell: the oracle is the same command without it.
# shellcheck disable=SC2154,SC2016 # the libraries set $pid; quoted scripts are for another shell

load ../lib/test
load ../lib/profiling
load ../lib/clerk

@test "the program keeps its input, output and exit status, and the summary goes to stderr" {
    run -7 --separate-stderr livegrind run sh -c 'cat; exit 7' <<<hello
    assert_output hello
    [[ $stderr == *"instructions executed"*"livegrind report "* ]]
    run -0 livegrind history --json
    assert_json 'length == 1 and .[0].service == "sh" and .[0].totals.Ir > 0'
    has_no_agent
}

@test "it sees no descriptor, variable, child or signal state of ours" {
    script='ls /proc/self/fd; env | grep -v ^_= | sort; wait'
    assert_equal "$(livegrind run -q -o out sh -c "$script" 2>&1 <&-)" "$(sh -c "$script" 2>&1 <&-)"
    odd=(env --ignore-signal=CHLD --ignore-signal=HUP --block-signal=USR1)
    assert_equal "$("${odd[@]}" livegrind run -q -o out env --list-signal-handling true 2>&1)" \
        "$("${odd[@]}" env --list-signal-handling true 2>&1)"
    assert_equal "$(ls --ignore="cache-*" home)" ""
}

@test "a missing program gives 127, one that cannot be executed 126, and neither a profile" {
    touch plain
    run -127 livegrind run no-such-program
    assert_output "livegrind: no-such-program: command not found"
    run -126 livegrind run ./plain
    run -1 livegrind run -o missing/out touch ran
    [[ ! -e ran ]]
    assert_equal "$(profile_count)" 0
}

@test "a signal to livegrind reaches the program, and its death by a signal is ours" {
    spawn trapped livegrind run -o out sh -c 'trap "exit 42" TERM; echo ready; while :; do sleep 0.02; done'
    wait_until grep -q ready trapped.log
    send_signal TERM "$pid"
    finish "$pid" || code=$?
    assert_equal "$code" 42
    run -0 python3 -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' \
        livegrind run -q -o out sh -c 'kill -USR2 $$'
    assert_output -12
}

@test "the program survives the agent, and so does its failure, but not its success" {
    for statuses in 7:7 0:1; do
        start_puppet livegrind run --service "lost${statuses%:*}" sh -c '"$0"; exit "$1"' "$HELPERS/clerk" "${statuses%:*}"
        send_signal KILL "$(status_of "lost${statuses%:*}" agent_pid)"
        work 1
        tell quit
        code=0
        finish "$puppet" || code=$?
        assert_equal "$code" "${statuses#*:}"
        grep -q "died" puppet.log
    done
}

@test "a profile that cannot be written to its file is stored instead" {
    run -1 livegrind run -q -o /dev/full "$HELPERS/clerk" <<<"work 4"
    assert_output --regexp "No space left.*kept as profile"
    wait_until has_profiles 1
    assert_equal "$(calls_of unit_of_work)" 4
}

@test "--repeatable gives the same counts every time" {
    for ((round = 0; round < $(rounds 3 20); round++)); do
        livegrind run --repeatable --cache-sim=yes --branch-sim=yes -q -o out sort <<<$'b\na' >/dev/null
        livegrind report out --json | jq -c .totals
    done | sort -u >distinct
    assert_equal "$(wc -l <distinct)" 1
    grep -q D1mr distinct
}

@test "--callgrind-out-file also writes a file that callgrind_annotate reads" {
    NAME=x livegrind run -q -o out --callgrind-out-file='cg.%q{NAME}' "$HELPERS/clerk" <<<"work 4"
    total=$(callgrind_annotate cg.x | awk '/PROGRAM TOTALS/ { gsub(",", ""); print $1 }')
    assert_equal "$total" "$(livegrind report out --json | jq .totals.Ir)"
}

@test "in Valgrind's place, a look at the live costs loses none when another process ends" {
    mkfifo release
    start_puppet "$BUILD/compat/valgrind" -q --tool=callgrind --trace-children=yes \
        sh -c '(read -r _ <release) & exec "$0"' "$HELPERS/clerk"
    work 7
    livegrind monitor "$puppet" status internal
    echo >release
    child_has_dumped() { [[ $(find . -name 'callgrind.out.*' -size +0) ]]; }
    wait_until child_has_dumped
    tell quit
    finish "$puppet"
    assert_equal "$(calls_of unit_of_work "callgrind.out.$puppet")" 7
}

@test "a program that checks its alignment gets its fault, natively" {
    "$HELPERS/misaligned"
    run -0 livegrind run "$HELPERS/misaligned"
    assert_output --partial "went native"
}
