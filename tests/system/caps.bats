#!/usr/bin/env bats
# At a cap, or with a hostile target, the program runs on and the profile says what happened.

load ../lib/test
load ../lib/profiling

@test "--max-memory caps what is added to the target, which is counted on without a gap" {
    start_puppet
    before=$(proc_status "$puppet" RssAnon)
    livegrind attach "$puppet" --max-memory 8M
    agent=$(status_of "$puppet" agent_pid)
    for ((step = 1; step <= 60; step++)); do
        ask generate 1024
        # The resident size would count the code cache twice, once for each of its mappings.
        shared=$(find "/proc/$agent/fd" -lname '/memfd:*' -exec stat -Lc %b {} + | awk '{ sum += $1 } END { print int(sum / 2) }')
        own_code=$((8 * step))
        assert [ $((shared + $(proc_status "$puppet" RssAnon) - before - own_code)) -le $((8 * 1024)) ]
    done
    is_in_state "$puppet" on
    ask state
    livegrind detach "$puppet"
    run -0 livegrind report last --json
    assert_json '.incomplete == false'
    assert_json '[.functions[] | select(.object == "[generated]")] | length == 61440 and all(.calls == 1 and .self.Ir == 2)'
}

@test "code that does not fit under --max-memory sends the target native, and the profile says so" {
    compiler=$(gcc -print-prog-name=cc1)
    run -0 livegrind run -q -o profile --max-memory 4M "$compiler" -quiet -O2 -fpreprocessed "$BUILD/tests/workloads/generated.i" -o counted.s
    assert_output --regexp 'Incomplete.*max-memory'
    "$compiler" -quiet -O2 -fpreprocessed "$BUILD/tests/workloads/generated.i" -o native.s
    cmp native.s counted.s
}

# Its 100,000 frames fill 2.4 MB of a run of 4 MB, and all the smaller runs take as much again.
@test "a deep stack takes no more room at each switch" {
    touch keep-going
    spawn recursion "$TARGETS/bin/recursion"
    for ((cycle = 0; cycle < 25; cycle++)); do
        livegrind on "$pid" -q
        let_run "$pid" 20
        assert [ "$(status_of "$pid" memory_bytes)" -lt $((24 << 20)) ]
        livegrind off "$pid"
    done
}

# make_forker NAME CHILDREN: each child calls a function of that name.
make_forker() {
    mkdir -p 'my tools'
    cc -O1 -static -include sys/wait.h -include unistd.h -x c - -o "my tools/$1" <<END
        __attribute__((noipa)) void $1(void) {}
        int main(void) { for (int i = 0; i < $2; i++, wait(0)) if (!fork()) $1(), _exit(0); }
END
}

@test "the children of a script are added up by program, and stay apart in files of their own" {
    make_forker often 150
    make_forker once 1
    # shellcheck disable=SC2016 # the inner shell expands it
    script='"my tools/often"; for i in $(seq 150); do "my tools/once" "$i"; done; "my tools/often"; :'
    livegrind run -q -o out bash -c "$script"
    run -0 livegrind export out --format json
    assert_json '[.parts[].command | select(startswith("my tools/once"))] | length < 250 and any(. == "my tools/once 1")'
    for name in often once; do
        sum=$(jq ".parts[] | select(.pid > 10000000 and .command == \"my tools/$name\").pid" <<<"$output")
        livegrind report out --pid "$sum" --json --all >sum.json
        assert_equal "$(jq -r '.functions[].name | select(. == "often" or . == "once")' sum.json)" "$name"
    done
    assert_equal "$(calls_of often out) $(calls_of once out)" '300 150'

    for mark in p n; do
        livegrind run -q --callgrind-out-file "each-$mark.%$mark" bash -c "$script"
        assert_equal "$(grep -lE '^c?fn=\([0-9]+\) (often|once)$' "each-$mark".* | wc -l)" 450
    done
}

@test "children that are added up keep their heap's events" {
    cc -O1 -include stdlib.h -include sys/wait.h -include unistd.h -x c - -o leaky <<'END'
        void *volatile kept;
        int main(void) { for (int i = 0; i < 700; i++, wait(0)) if (!fork()) kept = malloc(10), _exit(0); }
END
    livegrind run -q -o out --heap ./leaky
    run -0 livegrind report out --json
    assert_json '.totals | .Allocs == 700 and .AllocBytes == 7000 and .LiveBytes == 7000 and .TempAllocs == 0'
    run -0 livegrind report out
    assert_output --partial 'added up'
}

@test "--max-on ends the slow time by itself, and keeps the counts" {
    start_puppet
    livegrind attach "$puppet" --max-on 1s
    ask work 4321
    wait_until is_native "$puppet"
    ask work 1
    livegrind detach "$puppet" || true
    assert_equal "$(calls_of unit_of_work)" 4321
    run -0 livegrind report last
    assert_output --partial max-on
}

@test "a target that is out of address space runs on" {
    start_puppet
    livegrind attach "$puppet"
    ask exhaust
    ask work 1000
    ask state
    livegrind off "$puppet"
    livegrind on "$puppet" || true
    ask state
    livegrind detach "$puppet"
    wait_until is_native "$puppet"
}

@test "limits too low for an attach leave the target as it was" {
    for limit in --as=60000000 --fsize=4096 --nofile=3; do
        start_puppet
        before=$(puppet_state)
        prlimit --pid "$puppet" "$limit"
        if livegrind attach "$puppet"; then counts_exactly "$puppet"; fi
        assert_equal "$(puppet_state)" "$before"
        stop "$puppet"
    done
}

@test "status shows the time on, the memory added and the longest pause" {
    start_puppet
    livegrind attach "$puppet"
    run -0 livegrind status "$puppet" --json
    assert_json '.[0] | .on_ns > 0 and .memory_bytes > 0 and .longest_pause_ns > 0'
}

# The target may well die of its own scribbling. The agent must end in good order all the same.
survives_scribbling() {
    local reaper
    start_puppet
    livegrind status
    spawn reaper "$HELPERS/measure" /dev/null livegrind attach "$puppet"
    reaper=$pid
    wait_until is_in_state "$puppet" on
    ask work 100
    tell scribble "$1"
    read -r -t 0.3 <&8 || true
    timeout 30 livegrind dump "$puppet" || test $? = 1
    stop "$puppet"
    finish "$reaper"
}

@test "a target that scribbles on the arena cannot crash the agent" {
    # shellcheck disable=SC2046 # one word a seed
    tries "scribbling targets" survives_scribbling $(seq "$(rounds 3 100)")
}

@test "more libraries than the agent can keep open lose their names, and no counts" {
    cc -nostdlib -shared -x assembler - -o original.so <<'END'
        .globl spin
spin:   mov $1000, %ecx
1:      dec %ecx
        jnz 1b
        ret
        .section .note.GNU-stack, ""
END
    cc -O1 -include dlfcn.h -include unistd.h -x c - -o loader <<'END'
        __attribute__((noipa)) int afterwards(void) { return 0; }
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++) ((void (*)(void))dlsym(dlopen(argv[i], RTLD_NOW), "spin"))();
            return argc > 1 ? execl("./loader", "./loader", NULL) : afterwards();
        }
END
    tee copy-{1..300}.so <original.so >/dev/null
    prlimit --nofile=256 livegrind run -q -o out ./loader ./copy-*.so
    assert_equal "$(calls_of afterwards out)" 1
    run -0 livegrind report out --json --all
    assert_json '(.incomplete | not) and
        ([.functions[] | select(.object | test("copy-|generated")).self.Ir] | add == 300 * 2002)'
    assert_output --partial "raise 'ulimit -Hn'"
}
