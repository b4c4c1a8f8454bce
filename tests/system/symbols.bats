#!/usr/bin/env bats
# Where names and lines come from. Sampling is the quickest way to a profile; all engines share them.
# shellcheck disable=SC2016,SC2154 # jq expands its own variables; the sandbox sets the others

load ../lib/test
load ../lib/profiling
load ../lib/names

# build OUTPUT [FLAG...] compiles a program that spins in the static function "hot", on line 1.
build() {
    cat >spin.c <<'END'
static __attribute__((noinline)) void hot(void) { for (;;) __asm__ volatile(""); }
void exported(void) { hot(); }
int main(void) { exported(); }
END
    gcc -g -O1 -fno-inline spin.c -o "$@"
}

split_debug() {
    objcopy --only-keep-debug "$1" "$2"
    strip "$1"
}

is_spinning() {
    (($(cut -d ' ' -f 14 "/proc/$pid/stat") > 2))
}

start() {
    spawn target "$@"
    wait_until is_spinning
}

# sample [OPTION...] leaves the report of the target in $output.
sample() {
    "${as[@]}" livegrind attach "$pid" -q --sample=20% --for 150ms "$@"
    run -0 "${as[@]}" livegrind report last --json
}

is_named_with_lines() {
    assert_json --arg file "$WORK/spin.c" '.functions[0] | .name == "hot" and .file == $file'
}

@test "a stripped function is its object and offset, until --debug-dir names it" {
    build spin
    offset=$(nm spin | awk '$3 == "hot" { sub(/^0*/, "", $1); print $1 }')
    mkdir -p "debug/$(dirname "$(build_id_path spin)")"
    split_debug spin "debug/$(build_id_path spin)"
    start ./spin
    sample
    assert_json --arg name "spin+0x$offset" '.functions[0].name == $name'
    total=$(jq .totals.CpuTime <<<"$output")
    sample --debug-dir debug
    is_named_with_lines

    stop "$pid"
    rm spin
    run -0 livegrind report last~1 --debug-dir debug --json
    is_named_with_lines
    assert_json ".totals.CpuTime == $total and any(.functions[]; .name == \"main\" and .inclusive.CpuTime == $total)"
    run -1 livegrind report last --debug-dir missing
    assert_output --partial "missing: No such file"
}

@test "lines are found in a unit that .debug_aranges leaves out" {
    build spin.o -c
    objcopy --remove-section=.debug_aranges spin.o
    echo 'int listed(void) { return 1; }' >listed.c
    gcc -g listed.c spin.o -o spin
    start ./spin
    sample
    is_named_with_lines
}

@test "a debug link is followed, but only to the file that it was made for" {
    build spin -Wl,--build-id=none
    split_debug spin spin.debug
    objcopy --add-gnu-debuglink=spin.debug spin
    start ./spin
    sample
    is_named_with_lines
    echo >>spin.debug
    sample
    assert_json '.functions[0].name | startswith("spin+0x")'
    rm spin.debug && mkfifo spin.debug
    sample
    assert_json '.functions[0].name | startswith("spin+0x")'
}

@test "debuginfod is asked only when DEBUGINFOD_URLS is set" {
    build spin
    id=$(readelf -n spin | sed -n 's/.*Build ID: //p')
    mkdir -p "server/buildid/$id"
    split_debug spin "server/buildid/$id/debuginfo"
    export DEBUGINFOD_CACHE_PATH=$WORK/cache
    start ./spin
    sample
    assert [ ! -e cache ]
    DEBUGINFOD_URLS=file://$WORK/server sample
    is_named_with_lines
}

@test "a container's program and debug file are found in its own root" {
    needs_root
    mkdir -p root/bin
    build root/bin/true -static
    debug=root/usr/lib/debug/$(build_id_path root/bin/true)
    mkdir -p "$(dirname "$debug")"
    split_debug root/bin/true "$debug"
    start unshare --mount --user --map-root-user --root=root /bin/true
    sample
    is_named_with_lines
}

@test "an ordinary user gets the names of a replaced program and a deleted library" {
    needs_root
    share_programs
    export LIVEGRIND_HOME=$WORK/alice
    become "$ALICE"
    build libspin.so -shared -fPIC
    gcc -x c - -o program -L. -lspin -Wl,-rpath,"$WORK" <<<'void exported(void); int main(void) { exported(); }'
    offset=$(nm libspin.so | awk '$3 == "hot" { sub(/^0*/, "", $1); print $1 }')
    start "${as[@]}" ./program
    rm libspin.so program
    cp /bin/true program
    sample
    # All that is left of the library is what the process has mapped, which has no .symtab.
    assert_json --arg name "libspin.so+0x$offset" '.functions[0].name == $name'
    assert_json '[.functions[].name] | contains(["exported", "main"])'
}

@test "a stripped Go program has its names" {
    command -v go >/dev/null || skip "needs Go"
    strip -o stripped "$TARGETS/bin/goroutines"
    livegrind run -q --sample=20% -o profile ./stripped 0.3
    run -0 livegrind report profile --json
    assert_json 'any(.functions[]; .name | startswith("main."))'
}

@test "a reader that hangs is replaced" {
    [[ ${SOAK-} ]] || skip "waits out a timeout; part of make soak"
    build spin
    start ./spin
    livegrind attach "$pid" -q --sample=20%
    let_run "$pid" 200
    read -r reader _ <<<"$(cat "/proc/$(status_of "$pid" agent_pid)"/task/*/children)"
    send_signal STOP "$reader"
    livegrind dump "$pid"
    is_gone "$reader"
    run -0 livegrind report last --json
    assert_json '.totals.CpuTime > 0'
    let_run "$pid" 200
    livegrind dump "$pid"
    run -0 livegrind report last --json
    assert_json 'any(.functions[]; .name == "__libc_start_main")'
}

@test "root's agent parses in a confined child, whose death costs nothing for long" {
    needs_root
    build spin
    start ./spin
    livegrind attach "$pid" -q --sample=20%
    agent=$(status_of "$pid" agent_pid)
    read -ra readers <<<"$(cat "/proc/$agent"/task/*/children)"
    assert [ "${#readers[@]}" -gt 0 ]
    for reader in "${readers[@]}"; do
        wait_until grep -q '^Seccomp:.2' "/proc/$reader/status"
        assert_equal "$(proc_status "$reader" Uid) $(proc_status "$reader" CapEff)" "65534 0000000000000000"
        send_signal KILL "$reader"
    done
    let_run "$pid" 100
    livegrind detach "$pid"
    run -0 livegrind report last --json
    is_named_with_lines
}
