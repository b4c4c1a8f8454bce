#!/usr/bin/env bats
# Python, JavaScript, Java and Go, as Debian has them and the newest, started with no flag for
# profilers. Each runs planted work (tests/planted), so the right shares are known.
# shellcheck disable=SC2154,SC2016 # the libraries set $pid; $ in quotes is for jq and awk

load ../lib/test
load ../lib/profiling
load ../lib/services

PLANTED=$ROOT/tests/planted
PROBE=$BUILD/tests/planted/probe

teardown() {
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -v -n 15 "$WORK"/*.log || true
    [[ ! ${planted-} ]] || rm -f "/tmp/perf-$planted.map"
    sandbox_close
}

# needs_newer NAME puts the newest of a runtime first on PATH.
needs_newer() {
    has_newer "$1" || skip "needs packages/newer for $1"
    PATH=$BUILD/newer-$1/bin:$PATH
}

start_planted() {
    spawn planted "$@"
    planted=$pid
    wait_until grep -q ready planted.log
}

# sample_planted COMMAND... leaves a profile of at least 200 samples in the file "profile".
sample_planted() {
    has_enough() {
        livegrind dump "$planted" -q && livegrind export service=planted -f livegrind -o profile &&
            livegrind report profile --json | jq -e '.samples >= 200'
    }
    start_planted "$@"
    let_run "$planted" 200
    livegrind attach "$planted" -q --sample=25% --service planted
    let_run "$planted" 300
    wait_until has_enough
    livegrind detach "$planted" >/dev/null
}

# assert_shares HEAVY LIGHT: within four and a half standard errors of 3 to 1, and nearly all.
assert_shares() {
    run -0 livegrind report profile --json
    assert_json --arg heavy "$1" --arg light "$2" '
        def cost($name): [.functions[] | select(.name == $name).inclusive.CpuTime] | add;
        (cost($heavy) + cost($light)) as $both |
        $both > 0.75 * .totals.CpuTime and (cost($heavy) / $both - 0.75 | fabs) < 2 / (.samples | sqrt)'
}

# assert_stack REGEX [OPTION...]: the costliest stack is such.
assert_stack() {
    run -0 livegrind export profile --format folded "${@:2}"
    assert_regex "$(awk '$NF > most { most = $NF; stack = $0 } END { print stack }' <<<"$output")" "$1"
}

# assert_defined FUNCTION FILE TEXT: it is said to start at the line of FILE that has TEXT.
assert_defined() {
    run -0 livegrind report profile --json
    assert_json --arg name "$1" --arg file "$2" --argjson line "$(grep -n -m 1 -F "$3" "$PLANTED/$2" | cut -d: -f1)" \
        'any(.functions[]; .name == $name and (.file | endswith($file)) and .line == $line)'
}

samples_python() {
    sample_planted "$@" "$PLANTED/planted.py"
    assert_shares Jobs.heavy Jobs.light
    assert_stack '^<module>;run;.*;Handle._run;Jobs.heavy;units;größe [0-9]+$'
    assert_stack '^_start;.*;_PyEval_EvalFrameDefault;Jobs.heavy;.*;_PyEval_EvalFrameDefault;units;.*;größe[ ;]' --native
    refute_output --regexp 'py::.*;|generated.*;'
    assert_defined größe planted.py 'def größe'
}

samples_javascript() {
    sample_planted node "$@" "$PLANTED/planted.cjs"
    assert_shares heavy light
    assert_stack '^processImmediate;main;heavy;units;\(anonymous\):14(;größe)? [0-9]+$'
    assert_stack '^_start;.*;uv_run;.*;main;' --native
    assert_defined heavy planted.cjs 'heavy() {'
}

samples_java() {
    sample_planted java "$@" -cp "$BUILD/tests/planted" Planted
    assert_shares 'Planted.heavy()' 'Planted.light()'
    assert_stack '^Planted.main\(String\[]\);Planted.heavy\(\);Planted.units\(IntUnaryOperator, int\[]\);.*Lambda.*;Planted.unit\(int\) '
    assert_stack ';start_thread;.*;Planted.main' --native
    assert_defined 'Planted.heavy()' Planted.java 'new int[30]'
}

samples_go() {
    GOCACHE=$BUILD/tests/targets/gocache CGO_ENABLED=0 go build -ldflags '-s -w' -o program "$PLANTED/planted.go"
    sample_planted ./program
    assert_shares main.heavy main.light
    assert_stack ';main.main;main.heavy;main.units;main.unit [0-9]+$'
}

@test "Python's functions are sampled between the C ones, and views open on them" {
    samples_python /usr/bin/python3
    total=$(livegrind report profile --native --json | jq .totals.CpuTime)
    run -0 livegrind report profile --json
    assert_json --argjson total "$total" '.folded and .totals.CpuTime == $total and .functions[0].name == "größe" and
        .functions[0].self.CpuTime == .functions[0].inclusive.CpuTime and ([.functions[].self.CpuTime] | add) == $total'
    run -0 livegrind callers profile größe
    assert_output --partial units
    refute_output --partial _PyEval_EvalFrameDefault
    run -0 livegrind callers profile größe --native
    assert_output --partial _PyEval_EvalFrameDefault
    run -0 livegrind callees profile _PyEval_EvalFrameDefault
    assert_output --partial größe
    # A rare system call, in which no stop has caught the thread, keeps its native stack in any view.
    share='(([.functions[] | select(.name == "PyIter_Send").new.inclusive.CpuTime] | add) // 0) / .new.totals.CpuTime'
    run -0 livegrind diff profile profile --json
    assert_output --partial größe
    assert_json "$share < 0.25"
    run -0 livegrind diff profile profile --json --native
    assert_json "$share > 0.75"
}

@test "the newest Python, with -X perf too" {
    needs_newer python
    samples_python python3 -X perf
}

@test "Python's threads are sampled when each lives for one request" {
    start_python
    start_http_load
    has_handler() {
        livegrind dump "$server_pid" -q && livegrind report last --json | jq -e 'any(.functions[]; .name == "Handler.do_GET")'
    }
    livegrind attach "$server_pid" -q --sample=25%
    wait_until has_handler
    livegrind detach "$server_pid"
    stop_http_load
}

@test "a waiting Python thread has its frames" {
    start_planted /usr/bin/python3 -uc 'import time
def nap(): print("ready"); time.sleep(999)
nap()'
    livegrind attach "$planted" -q --sample --wall --for 200ms -o profile
    assert_stack '^<module>;nap [0-9]+$'
}

@test "JavaScript is sampled by name while V8 moves its code" {
    samples_javascript --expose-gc --compact-on-every-full-gc
}

@test "JavaScript that is only interpreted" {
    samples_javascript --jitless
}

@test "the newest Node.js" {
    needs_newer node
    samples_javascript
}

# Each call is long enough for V8 to replace the function's code in mid-loop.
counts_replaced_code() {
    livegrind run -q -o profile "$@" node --always-sparkplug --no-concurrent-osr -e '
        function long(n) { let sum = 0; for (let i = 0; i < n; i++) sum += i % 7; return sum; }
        for (let call = 0; call < 5; call++) long(3e6);'
    assert_equal "$(calls_of long profile)" 5
}

@test "JavaScript that is replaced while it runs is not called again" {
    counts_replaced_code
}

@test "without call paths, a JavaScript function keeps its own cost and its calls" {
    counts_replaced_code --call-paths=no
    assert_equal "$(livegrind report profile --json | jq .functions)" "$(livegrind report profile --native --json | jq .functions)"
}

@test "replaced code is not called again in the newest Node.js" {
    ((${SOAK-0})) || skip "it takes long to start under run: make soak"
    needs_newer node
    counts_replaced_code
}

@test "Java is sampled by name with its callers" {
    samples_java
}

@test "Java that is only interpreted" {
    samples_java -Xint
}

@test "the newest JVM" {
    needs_newer java
    samples_java
}

@test "a stripped Go program has the callers of its frameless leaves" {
    samples_go
}

# counts_goroutines: each makes 50 rounds of 3 units or of 1, and was parked at the attach.
counts_goroutines() {
    GOCACHE=$BUILD/tests/targets/gocache CGO_ENABLED=0 go build -o program "$PLANTED/parked.go"
    start_puppet ./program
    livegrind attach "$puppet" -q
    ask 50
    livegrind dump "$puppet" -q
    run -0 livegrind report last --json
    assert_json '(.functions | INDEX(.name)) as $f | $f["main.unit"] as $unit |
        $unit.calls == 16 * 50 * (3 + 1) and
        ($f["main.heavy"].inclusive.Ir / $unit.inclusive.Ir - 0.75 | fabs) < 0.01 and
        ($f["main.light"].inclusive.Ir / $unit.inclusive.Ir - 0.25 | fabs) < 0.01'
}

@test "goroutines are counted with their callers, as they wake, grow and move" {
    counts_goroutines
}

@test "the newest Go" {
    ((${SOAK-0})) || skip "its library takes long to compile: make soak"
    needs_newer go
    samples_go
    counts_goroutines
}

@test "MongoDB is sampled, and answers every query" {
    needs_newer mongodb
    start_mongodb
    livegrind attach "$server_pid" -q --sample=25%
    /usr/bin/python3 "$SERVICES/mongo_load.py" "$port" "$(rounds 1000 100000)"
    livegrind dump "$server_pid" -q
    run -0 livegrind report last --json
    assert_json 'any(.functions[]; .name | test("^mongo::.*CollectionScan"))'
}

follows_python() {
    run -0 "$PROBE" python "$1" "$PLANTED/entries.py"
    assert_line 'missed 0'
    assert_equal "$(grep '^[0-9]' <<<"$output" | LC_ALL=C sort -k 2 | xargs)" \
        '2 Box.__getitem__ 2 Box.__init__ 2 Box.size 8 counting 2 everything 4 failing 4 inner 4 outer 8 plain'
}

@test "the hooks in Python's interpreter tell of every change of frame" {
    follows_python /usr/bin/python3
    needs_newer python
    follows_python python3
}

# assert_as_in_map WORD: whatever the probe found in the code that the runtime's own map has for
# WORD has that name, and starts where the map says; and much was found there.
assert_as_in_map() {
    run -0 /usr/bin/python3 - "$1" "/tmp/perf-$planted.map" found <<'END'
import sys
word, listed, found = sys.argv[1], *([line.split() for line in open(path, errors="replace")] for path in sys.argv[2:])
agreed = 0
for address, start, _, _, *name in found:
    around = [entry for entry in listed if 0 <= int(address, 16) - int(entry[0], 16) < int(entry[1], 16)]
    if around and word in " ".join(around[-1]):
        assert int(start, 16) == int(around[-1][0], 16) and word in name[0], (address, start, name, around)
        agreed += 1
assert agreed > len(found) / 2, agreed
END
}

@test "V8's optimized and baseline code is found from any address, and keeps its name after the end" {
    for tier in --no-turbo-inlining --always-sparkplug\ --no-opt; do
        # shellcheck disable=SC2086 # one word a flag
        start_planted node --perf-basic-prof $tier "$PLANTED/planted.cjs"
        let_run "$planted" 200
        "$PROBE" generated "$planted" 40 >found
        assert_as_in_map größe
        rm "/tmp/perf-$planted.map"
    done
}

@test "so is the JVM's" {
    start_planted java -XX:TieredStopAtLevel=1 -XX:-Inline -cp "$BUILD/tests/planted" Planted
    let_run "$planted" 500
    jcmd "$planted" Compiler.perfmap
    "$PROBE" generated "$planted" 40 >found
    assert_as_in_map Planted.unit
}

@test "a jitdump names code that no runtime is known for" {
    cc -O1 -o jit "$PLANTED/jitdump.c"
    livegrind run -q -o profile ./jit
    assert_equal "$(calls_of 'first function' profile) $(calls_of 'moved function' profile)" '3 5'
}

@test "a runtime that is not understood gets its native frames, and one line that says why" {
    cp /usr/bin/python3 python
    # Its version becomes 3.99, which only sys.hexversion would have told.
    gdb -q -batch --write -ex 'set *((char *)&Py_Version + 2) = 99' python
    start_planted env PYTHONHOME=/usr ./python "$PLANTED/planted.py"
    run -0 livegrind doctor "$planted" --json
    assert_json 'any(.findings[]; .level == "warning" and (.message | test("^CPython 3.99.* native functions only")))'
    livegrind attach "$planted" -q --sample=25% --for 300ms -o profile
    run -0 livegrind report profile --json
    assert_json '(.folded | not) and ([.warnings[] | select(test("CPython 3.99"))] | length) == 1 and
        any(.functions[]; .name == "_PyEval_EvalFrameDefault")'
}

@test "doctor names each runtime" {
    names() {
        start_planted "${@:2}"
        run -0 livegrind doctor "$planted" --json
        assert_json --arg name "$1" 'any(.findings[]; .check == "runtime" and .level == "ok" and (.message | startswith($name)))'
        stop "$planted"
    }
    names "CPython $(/usr/bin/python3 -V | cut -d ' ' -f 2):" /usr/bin/python3 "$PLANTED/planted.py"
    names "V8 $(node -p process.versions.v8 | cut -d . -f 1,2):" node "$PLANTED/planted.cjs"
    names "HotSpot $(javac -version | cut -d ' ' -f 2)" java -cp "$BUILD/tests/planted" Planted
    assert_equal "$(find "$LIVEGRIND_HOME" -mindepth 1)" ''
}

@test "doctor foresees code that cannot be read" {
    start_planted /usr/bin/python3 -uc 'import mmap, time
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_EXEC); print("ready"); time.sleep(999)'
    run -0 livegrind doctor "$planted" --json
    assert_json 'any(.findings[]; .level == "warning" and (.message | test("cannot be read.*go native")))'
}

@test "a musl program starts with the library preloaded" {
    echo 'int main(void) { return 7; }' | musl-gcc -x c -o program -
    run -7 env "LD_PRELOAD=$BUILD/lib/liblivegrind.so" LIVEGRIND_OPTS=--sample ./program
    assert_output ''
}
