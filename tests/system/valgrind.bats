#!/usr/bin/env bats
# Our valgrind, callgrind_control and vgdb. The real Valgrind, run on the same programs, is the judge.
# Its own callgrind_control is never run here: without a pid it acts on every run on the machine.
# Ours sees only the runs of this test's LIVEGRIND_HOME.

load ../lib/test
load ../lib/profiling

setup_file() {
    for name in calls requests thread_requests; do
        cc -g -O0 -static -pthread -o "$BATS_FILE_TMPDIR/$name" "$ROOT/tests/fixtures/programs/$name.c"
    done
}

setup() {
    sandbox_open
    PATH=$BUILD/compat:$PATH
    export HOME=$WORK
    unset VALGRIND_OPTS
    CALLS=$BATS_FILE_TMPDIR/calls
}

# own_functions PROFILE TEXT prints TEXT, a jq string, for each function in the test program's source.
own_functions() {
    livegrind report "$1" --json |
        jq -r ".functions | sort_by(.name)[] | select((.file | test(\"programs/\")) and .self.Ir > 0) | $2"
}

# digest FOLDER prints each Callgrind file's header and costs, and then the calls of all together,
# since Callgrind carries a call that has cost nothing yet over to the next dump. main is left out:
# Callgrind books the block of a request, and the last before a toggle, on the wrong side.
digest() {
    local files=()
    for file in "$1"/*; do
        echo "== ${file#*/}"
        grep -E '^(part|thread|desc: Trigger|positions|events?):' "$file" || continue
        own_functions "$file" '"\(.name) \(.self.Ir) \(.inclusive.Ir)"' | sed '/^main/d'
        files+=("$file")
    done
    livegrind merge "${files[@]}" -o sum >/dev/null
    own_functions sum '"\(.name) \(.calls)"' | sed '/^main/d'
}

# same_as_callgrind OPTION... PROGRAM
same_as_callgrind() {
    rm -rf ours theirs && mkdir ours theirs
    valgrind --tool=callgrind -q --callgrind-out-file=ours/out "$@"
    /usr/bin/valgrind --tool=callgrind -q --callgrind-out-file=theirs/out "$@"
    digest theirs >expected
    grep -qE '^(leaf|step|marked)' expected
    diff expected <(digest ours) || fail "with $*"
}

@test "recursion and callers are separated as by Callgrind" {
    same_as_callgrind "$CALLS"
    same_as_callgrind --separate-recs=4 --collect-systime=usec --dump-instr=yes --compress-pos=no "$CALLS"
    same_as_callgrind --separate-callers=2 --collect-systime=nsec --separate-recs=1 --compress-strings=no "$CALLS"
}

@test "rules on functions give Callgrind's files and counts" {
    same_as_callgrind --toggle-collect=step "$CALLS"
    same_as_callgrind --toggle-collect=step '--toggle-collect=fibon*' "$CALLS"
    same_as_callgrind --dump-before=step --separate-threads=yes "$CALLS"
    same_as_callgrind --zero-before=step --dump-after=fibonacci --combine-dumps=yes "$CALLS"
    same_as_callgrind --fn-skip=leaf --fn-skip=is_odd "$CALLS"
}

@test "client requests give Callgrind's files and counts" {
    same_as_callgrind --instr-atstart=no --log-file=log "$BATS_FILE_TMPDIR/requests"
    run -0 valgrind --tool=callgrind -q "$BATS_FILE_TMPDIR/requests"
    assert_output --regexp '^\*\*[0-9]+\*\* running on 1$'
}

@test "with threads apart, a request dumps or zeroes only its own" {
    same_as_callgrind --separate-threads=yes "$BATS_FILE_TMPDIR/thread_requests"
}

@test "a redundant request of Cachegrind's brings a warning, which Callgrind does not give" {
    run -0 valgrind --tool=cachegrind -q "$BATS_FILE_TMPDIR/thread_requests"
    assert_output --regexp '^--[0-9]+-- warning: CACHEGRIND_START_INSTRUMENTATION[a-z ]*$'
    run -0 valgrind --tool=callgrind -q "$BATS_FILE_TMPDIR/thread_requests"
    assert_output ''
}

@test "a program prints to the log in pieces, and with a backtrace" {
    cc -g -O0 -static -o printing "$ROOT/tests/fixtures/programs/printing.c"
    valgrind --tool=callgrind -q --log-file=ours ./printing
    /usr/bin/valgrind --tool=callgrind -q --log-file=theirs ./printing
    without_places() { sed -E 's/^..[0-9]+.. //; s/0x[0-9A-F]+//; s/valgrind.h:[0-9]+//' "$1"; }
    grep -q 'by .* main (printing.c:' theirs
    diff <(without_places theirs) <(without_places ours)
}

@test "--skip-plt=no moves the cost of each stub from its callers to a function of its own" {
    cc -g -O0 -fno-builtin -fcf-protection=none -Wl,-z,now -o stubs "$ROOT/tests/fixtures/programs/stubs.c"
    for skip in yes no; do
        valgrind --tool=callgrind -q --skip-plt=$skip --callgrind-out-file=ours ./stubs
        /usr/bin/valgrind --tool=callgrind -q --skip-plt=$skip --callgrind-out-file=theirs ./stubs
        diff <(own_functions theirs '"\(.name) \(.self.Ir)"') <(own_functions ours '"\(.name) \(.self.Ir)"')
    done
    run -0 jq -c '[.functions[] | select(.name | test("^stubs.*PLT")) | select(.calls > 1) | [.calls, .self.Ir]] | sort' \
        <(livegrind report ours --json)
    assert_output '[[30,30],[700,700]]'
    run ! livegrind run --engine=step --skip-plt=no ./stubs
    assert_output --partial '--skip-plt=no needs the translating engine'
}

# shape_of LOG prints it from "Command:" on, with every number and its padding as #.
shape_of() {
    sed -E -n '/^--/d; s/ *[0-9][0-9,.]*/#/g; /Command:/,$p' "$1"
}

@test "the log has Valgrind's lines, and the file its name and totals" {
    for options in --tool=callgrind '--tool=callgrind --cache-sim=yes --branch-sim=yes' \
        '--tool=cachegrind --branch-sim=yes' '--tool=cachegrind --cache-sim=no'; do
        read -ra words <<<"$options"
        /usr/bin/valgrind "${words[@]}" --log-file=theirs.log "$CALLS" 'a b'
        rm ./*grind.out.*
        spawn run valgrind "${words[@]}" --log-file=ours.%p "$CALLS" 'a b'
        finish "$pid"
        diff <(shape_of theirs.log) <(shape_of "ours.$pid")
        file=${words[0]#*=}.out.$pid
        assert_equal "$(stat -c %a "$file")" 600
        total=$(awk '/ I +refs:/ { print $NF }' "ours.$pid")
        run -0 --separate-stderr /usr/bin/callgrind_annotate --auto=no "$file"
        assert_equal "${stderr-}" ''
        assert_line --regexp "^$total .*PROGRAM TOTALS"
    done
}

@test "Cachegrind's lines are those of the real one" {
    local caches=('--I1=1024,2,64' '--D1=1024,2,64' '--LL=8192,4,64')
    valgrind --tool=cachegrind -q "${caches[@]}" --cachegrind-out-file=ours "$CALLS"
    /usr/bin/valgrind --tool=cachegrind -q --vex-guest-chase=no "${caches[@]}" --cachegrind-out-file=theirs "$CALLS"
    own_lines() { awk '/^(desc|events)/; /^fl=/ { own = /programs/ } own && !/^summary/ { print $1, $2 }' "$1"; }
    diff <(own_lines theirs) <(own_lines ours)
}

@test "the program keeps its pid, streams and exit status, and children get files of their own" {
    # shellcheck disable=SC2016 # the inner shell expands it
    run -7 valgrind --tool=callgrind -q sh -c 'echo $$; cat; exit 7' <<<input
    assert_line --index 1 input
    grep -q '^totals: [1-9]' "callgrind.out.${lines[0]}"
    rm callgrind.out.*
    valgrind --tool=callgrind -q --trace-children=yes sh -c "$CALLS; $CALLS; true"
    assert_equal "$(grep -l fibonacci callgrind.out.* | wc -l)" 2
}

@test "options come from both rc files and the environment, and the last wins" {
    mkdir here && cd here
    printf -- '--tool=callgrind -q --dump-instr=yes\r\n--collect-bus=yes --memcheck:leak-check=full\r\n' >../.valgrindrc
    echo '--callgrind:callgrind-out-file=%q{NAME}.out --cachegrind:branch-sim=yes' >.valgrindrc
    NAME=chosen VALGRIND_OPTS='--callgrind-out-file=lost --fair-sched=try' run -0 valgrind --collect-bus=no "$CALLS"
    assert_output ''
    assert_equal "$(grep -E '^(positions|events):' chosen.out)" $'positions: instr line\nevents: Ir'
}

@test "bad options fail as Valgrind's do, before the program starts" {
    for option in --bad --cache-sim --cache-sim=maybe --D1=1000,2,64 --cachegrind-out-file=x --fair-sched=x \
        --log-file=/nonexistent/log '--log-file=%q{UNSET}' --callgrind-out-file=/nonexistent/out; do
        run -1 /usr/bin/valgrind --tool=callgrind -q "$option" touch started
        run -1 valgrind --tool=callgrind -q "$option" touch started
        assert_output --regexp '^valgrind: '
    done
    for option in --simulate-sectors=yes --vgdb-error=0 --log-socket=127.0.0.1 --separate-recs3=f; do
        run -1 valgrind --tool=callgrind "$option" touch started
        assert_output --partial "$option: livegrind does not implement this"
    done
    run -127 valgrind --tool=callgrind no-such-program
    run -126 valgrind --tool=cachegrind /etc/passwd
    run -1 valgrind --tool=callgrind
    assert_equal "$(echo started* ./*grind.out*)" 'started* ./*grind.out*'
}

@test "other tools go to the real Valgrind, and --version names both" {
    run -0 valgrind --tool=none "$CALLS"
    assert_output --partial Nulgrind
    run -0 valgrind --version
    assert_output --regexp '^valgrind-3\.[0-9]+\.[0-9]+\.livegrind$'
}

@test "callgrind_control and vgdb drive a run" {
    run -0 callgrind_control -d
    assert_output 'No active callgrind runs detected.'
    start_puppet valgrind --tool=callgrind -q --instr-atstart=no "$HELPERS/puppet"
    run -0 callgrind_control
    assert_output "PID $puppet: $HELPERS/puppet"
    run -0 callgrind_control -s
    assert_line --partial 'instrumentation is switched off'

    run -0 callgrind_control -i on puppet
    assert_line '  OK.'
    ask work 5
    callgrind_control -z "$puppet"
    ask work 70
    run -0 callgrind_control -e Ir -b
    assert_line --regexp '^   Th 1  +[1-9][0-9,]+ $'
    assert_line --regexp '^   \[ [0-9]\] .* main( |$)'
    callgrind_control --dump=hint
    grep -qx 'desc: Trigger: dump hint' "callgrind.out.$puppet.1"
    assert_equal "$(calls_of unit_of_work "callgrind.out.$puppet.1")" 70

    run -0 vgdb -l
    assert_output --partial "use --pid=$puppet for valgrind"
    ask work 300
    run -0 --separate-stderr vgdb "--pid=$puppet" dump -c instrumentation off -c instr
    assert_output 'instrumentation: off'
    assert_equal "$(calls_of unit_of_work "callgrind.out.$puppet.2")" 300
    callgrind_control -k
    finish "$puppet"
}

@test "a killed run has status 0 and no dump, whether it was busy or blocked" {
    for activity in 'while :; do :; done' 'read -r line <>fifo'; do
        rm -f fifo ready && mkfifo fifo
        spawn run valgrind --tool=callgrind -q sh -c ": >ready; $activity; exit 3"
        wait_until test -e ready
        callgrind_control -k "$pid"
        finish "$pid"
        assert_equal "$(stat -c %s "callgrind.out.$pid")" 0
    done
}

@test "blocks are counted in the status, and each dump's range starts where the last one ended" {
    start_puppet valgrind --tool=callgrind -q --callgrind-out-file=out "$HELPERS/puppet"
    callgrind_control -d "$puppet"
    ask work 5000
    callgrind_control -d "$puppet"
    read -r first middle again last < <(awk '/^desc: Timerange/ { printf "%s %s ", $5, $7 } END { print "" }' out.1 out.2)
    assert_equal "$first $again" "0 $middle"
    ((middle > 0 && last - middle >= 5000))
    run -0 callgrind_control -s "$puppet"
    assert_line --regexp '^  Basic blocks: [1-9][0-9,]* \(executed [1-9]'
}

@test "callgrind_control switches on a process that was started normally, but only by its pid" {
    start_puppet
    run -0 callgrind_control -i on "$puppet"
    assert_line '  OK.'
    ask work 40
    run -0 callgrind_control -z
    assert_output 'No active callgrind runs detected.'
    callgrind_control -d "$puppet"
    assert_equal "$(calls_of unit_of_work "callgrind.out.$puppet.1")" 40
    callgrind_control -i off "$puppet"
    is_untraced "$puppet"
    run -1 callgrind_control -k "$puppet"
    ask work 1
}
