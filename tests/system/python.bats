#!/usr/bin/env bats
# Python's frames under exact counting. The expected calls are those in the comments of the programs.

load ../lib/test
load ../lib/profiling
load ../lib/services

assert_entries() {
    livegrind run -q -o profile "$@" "$ROOT/tests/planted/entries.py"
    run -0 livegrind report profile --json --all
    assert_json '[.functions[] | select(.file // "" | test("entries")) | {(.name): .calls}] | add ==
        {"<module>": 1, Box: 1, everything: 202, plain: 808, failing: 404, counting: 808, inner: 404, outer: 404,
         "Box.__init__": 202, "Box.__getitem__": 202, "Box.size": 202}'
}

@test "every way into a Python function is one call" {
    assert_entries /usr/bin/python3
}

@test "and so it is with the simulations" {
    assert_entries --cache-sim=yes --branch-sim=yes /usr/bin/python3
}

@test "in the newest Python too" {
    has_newer python || skip "needs packages/newer for python"
    assert_entries "$BUILD/newer-python/bin/python3"
}

# assert_busy ROUNDS WAYS [OPTION...] PYTHON
assert_busy() {
    local ways
    read -ra ways <<<"$2"
    livegrind run -q -o profile "${@:3}" -W ignore "$ROOT/tests/planted/busy.py" "$1" "${ways[@]}"
    run -0 livegrind report profile --json --all
    # shellcheck disable=SC2016 # jq's variables
    assert_json --argjson runs $((1 + ${#ways[@]})) --argjson rounds "$1" '($runs * $rounds) as $n |
        [.functions[] | select(.file // "" | test("busy")) | {(.name): .calls}] | add |
        [.rounds, .leaf, .twin, .descend, .failing, .counting] == [$runs, 4.5 * $n, $n / 2, 41 * $n, 3 * $n, 4 * $n]'
}

@test "calls are exact once the interpreter has been recompiled, and follows them in line" {
    assert_busy 10000 thread /usr/bin/python3
    assert_busy 10000 thread --cache-sim=yes --branch-sim=yes /usr/bin/python3
}

@test "and so they are in the newest Python" {
    has_newer python || skip "needs packages/newer for python"
    assert_busy 10000 thread "$BUILD/newer-python/bin/python3"
}

@test "a forked child goes on in the Python functions of the thread that forked" {
    assert_busy 100 'fork fork-in-thread' /usr/bin/python3
    livegrind export profile --format folded -o folded
    assert grep -q '<module>;in_child;rounds;descend ' folded
    has_newer python || return 0
    assert_busy 100 'fork fork-in-thread' "$BUILD/newer-python/bin/python3"
}

@test "--each-call measures a Python function" {
    livegrind run -q -o profile --each-call everything /usr/bin/python3 "$ROOT/tests/planted/entries.py"
    run -0 livegrind calls profile --json
    assert_json '.[0] | .function == "everything" and .count == 202 and any(.slowest[0].functions[]; .name == "plain")'
}

@test "Python's frames change no cost of a C function" {
    for paths in yes no; do
        livegrind run -q -o "$paths" --repeatable "--call-paths=$paths" /usr/bin/python3 -I -S -c 'print(sorted(range(999), key=lambda n: -n)[0])' >/dev/null
        livegrind report "$paths" --native --json --all | jq -c '[.functions[] | select(.self.Ir > 0) | [.name, .self.Ir]] | sort' >"$paths.costs"
    done
    grep -q _PyEval_EvalFrameDefault yes.costs
    cmp yes.costs no.costs
}

@test "a measured method is named without its class" {
    printf '%s\n' 'class Cache:' '    def get(self): pass' '    def forget(self): pass' \
        'for _ in range(3): Cache().get()' 'Cache().forget()' >cache.py
    livegrind run -q -o profile --each-call 'Cache.*' /usr/bin/python3 -IS cache.py
    run -0 livegrind calls profile get --json
    assert_json 'map([.function, .count]) == [["Cache.get", 3]]'
}

@test "methods are grouped by their class" {
    printf '%s\n' 'class Cache:' '    def get(self): pass' '    def put(self): pass' \
        'for _ in range(3): Cache().get()' 'Cache().put()' >cache.py
    livegrind run -q -o profile /usr/bin/python3 -IS cache.py
    own=$(livegrind report profile --json --search 'Cache.*' | jq '[.functions[].self.Ir] | add')
    run -0 livegrind report profile --group class --json
    assert_json "[.groups[] | select(.name == \"Cache\") | [.functions, .calls, .self.Ir]] == [[2, 4, $own]]"
    assert_json 'all(.groups[]; .name | test("^libc|lto_priv|constprop") | not)'
}

@test "a Python function's cost is in its arcs too, so a Callgrind file has it" {
    printf '%s\n' 'def inner():' '    for i in range(20000): pass' 'def outer():' '    inner()' \
        '    sorted(range(5000))' 'outer()' >nested.py
    livegrind run -q -o profile /usr/bin/python3 -IS nested.py
    livegrind export profile -o profile.callgrind
    for name in inner outer; do
        by_paths=$(livegrind export profile --format folded | awk "/;${name}[; ]/"' { sum += $NF } END { print sum }')
        run -0 livegrind callees profile "$name" --native --json
        assert_json "([.callees[].inclusive.Ir] | add) == $by_paths and any(.callees[]; .name == \"_PyEval_EvalFrameDefault\")"
        run -0 livegrind report profile.callgrind --search "$name" --json
        assert_json "any(.functions[]; .name == \"$name\" and .inclusive.Ir == $by_paths)"
    done
}
