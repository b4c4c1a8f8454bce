#!/usr/bin/env bats
# The cache of names and lines: it saves all reading, and never changes a result.
# shellcheck disable=SC2016,SC2154 # jq expands its own variables; the sandbox sets the others

load ../lib/test
load ../lib/names

# Puts in front of the reader a script that leaves the file "started".
watch_readers() {
    mkdir bin
    cp "$BUILD"/bin/livegrind{,d,-*} bin
    printf '#!/bin/sh\n: >%s/started\nexec %s "$@"\n' "$WORK" "$BUILD/bin/livegrind-symbols" >bin/livegrind-symbols
    PATH=$WORK/bin:$PATH
}

# Prints each function of the program and of libc's start, with its file, and the program's lines.
names() {
    livegrind report profile --json --inlines |
        jq -c '[.functions[] | select(.name | test("^(work|main|__libc_start|exit)")) | [.name, .file, .self.Ir]] | sort'
    livegrind annotate profile work --json | jq -c '.sections[0].lines'
}

@test "the second run starts no reader, and gives the same names and lines" {
    watch_readers
    build_loop program work
    count --toggle-collect=main ./program
    count ./program
    first=$(names)
    assert_regex "$first" 'work\.s.*"line":6.*1000'
    rm started
    count --toggle-collect=main ./program
    count ./program
    assert_equal "$(names)" "$first"
    assert [ ! -e started ]
}

@test "a damaged cache is read around, and mended" {
    watch_readers
    build_loop program work
    count ./program
    first=$(names)
    for damage in 'truncate -s -9' 'truncate -s 0' 'sed -i s/work/fork/g'; do
        $damage "$LIVEGRIND_HOME/cache-$EUID"/*
        count ./program
        assert_equal "$(names)" "$first"
    done
    rm started
    count ./program
    assert [ ! -e started ]
}

@test "programs with one build id keep their own names" {
    build_loop one aaaa -Wl,--build-id=0x0123456789abcdef
    build_loop two bbbb -Wl,--build-id=0x0123456789abcdef
    touch -r one two
    count ./two
    count ./one
    assert_equal "$(self_of aaaa) $(self_of bbbb)" "2002 0"
    cp -p two one # the same path, inode, size and date
    count ./one
    assert_equal "$(self_of aaaa) $(self_of bbbb)" "0 2002"
}

@test "a debug file that appears, changes or goes away shows in the next run" {
    build_loop program work
    objcopy --only-keep-debug program kept
    strip program
    debug=debug/$(build_id_path program)
    mkdir -p "$(dirname "$debug")"
    named() {
        count --debug-dir debug ./program
        assert_equal "$(self_of work) $(self_of renamed)" "$1"
    }
    named "0 0"
    cp kept "$debug"
    named "2002 0"
    objcopy --redefine-sym work=renamed kept
    cp kept "$debug"
    named "0 2002"
    rm "$debug"
    named "0 0"
}

@test "a debug file that appears while an agent is attached shows in its next dump" {
    gcc -g -x c - -o program <<<'static void hot(void) { for (;;); } int main(void) { hot(); }'
    mkdir debug
    objcopy --only-keep-debug program kept
    strip program
    spawn target ./program
    let_run "$pid" 20
    livegrind attach "$pid" -q --debug-dir debug
    for expected in 'startswith("program+0x")' '. == "hot"'; do
        let_run "$pid" 20
        livegrind dump "$pid"
        run -0 livegrind report last --json
        assert_json ".functions[0].name | $expected"
        cp kept debug/program.debug
    done
}

@test "agents that fill the cache at once all get their names" {
    build_loop program work
    for i in 1 2 3; do
        livegrind run -q -o "profile$i" ./program &
        runs+=($!)
    done
    wait "${runs[@]}"
    count ./program
    cp profile profile4
    for i in 1 2 3 4; do
        cp "profile$i" profile
        assert_equal "$(self_of work)" 2002
    done
}

@test "a cache on a full or read-only disk costs only time" {
    needs_root
    unshare --mount true || skip "needs a mount namespace"
    build_loop program work
    mkdir -m 700 "$LIVEGRIND_HOME/cache-0"
    for options in size=8k ro; do
        unshare --mount sh -c 'mount -t tmpfs -o "mode=700,$1" none "$LIVEGRIND_HOME/cache-0" &&
            livegrind run -q -o profile ./program' sh "$options"
        assert_equal "$(self_of work)" 2002
    done
}

@test "each user has a cache that no other can read or feed" {
    needs_root
    share_programs
    chmod 1777 "$LIVEGRIND_HOME"
    build_loop program work
    install -d -o "$ALICE" "$LIVEGRIND_HOME/cache-0"
    count ./program
    assert_equal "$(self_of work) $(ls "$LIVEGRIND_HOME/cache-0")" "2002 "
    rm profile
    become "$ALICE"
    count ./program
    assert_equal "$(stat -c '%U %a' "$LIVEGRIND_HOME/cache-$(id -u "$ALICE")"{,/*} | uniq | xargs)" "$ALICE 700 $ALICE 600"
}
