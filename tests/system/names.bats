#!/usr/bin/env bats
# Names and callers of native code, in the forms that distributions, linkers and optimizers leave.
# shellcheck disable=SC2016,SC2154 # jq expands its own variables; the sandbox sets the others

load ../lib/test
load ../lib/profiling
load ../lib/names

needs() {
    command -v "$1" >/dev/null || skip "needs $1"
}

@test "MiniDebugInfo names a stripped program" {
    build_loop program work
    objcopy --only-keep-debug program mini
    objcopy -S -K work -K main mini
    xz mini
    strip program
    objcopy --add-section .gnu_debugdata=mini.xz program
    count ./program
    assert_equal "$(self_of work)" 2002
}

# build_inlines COMPILER FLAG... builds two units. Each has a call that is inlined in two pieces,
# with a loop inlined in it.
build_inlines() {
    cat >unit.c <<'END'
#define INLINE static inline __attribute__((always_inline))
INLINE void INNER(void) { __asm__ volatile("mov $1000, %%ecx\n1: dec %%ecx\njnz 1b" ::: "ecx", "cc"); }
extern volatile int seldom;
INLINE void outer(void) { if (__builtin_expect(seldom, 0)) INNER(); seldom++; }
void UNIT(void) { seldom = 1; outer(); seldom = 2; }
END
    echo 'volatile int seldom; void a(void), b(void); int main(void) { a(); b(); b(); }' >main.c
    "$@" -O2 -c main.c
    "$@" -O2 -c unit.c -DUNIT=a -DINNER=inner_a -o a.o
    "$@" -O2 -c unit.c -DUNIT=b -DINNER=inner_b -o b.o -ffunction-sections
    gcc main.o a.o b.o -o program
}

inlined_costs() {
    count "$@" ./program
    livegrind report profile --json --inlines |
        jq -r '[.functions[] | select(.name | test("^(inner_.|outer) ")) | "\(.name) \(.self.Ir) \(.file)"] | sort[]'
}

# split_equals_plain COMPILER VERSION [PACKER]
split_equals_plain() {
    build_inlines "$1" "-gdwarf-$2"
    plain=$(inlined_costs)
    assert_regex "$plain" 'inner_a \(inlined\) 200. .*inner_b \(inlined\) 400. .*outer '
    build_inlines "$1" "-gdwarf-$2" -gsplit-dwarf
    mkdir -p away
    mv ./*.dwo away
    assert_equal "$(inlined_costs)" ""
    cp away/* .
    assert_equal "$(inlined_costs)" "$plain"
    rm ./*.dwo
    assert_equal "$(inlined_costs --debug-dir away)" "$plain"
    [[ ${3-} ]] || return 0
    "$3" -o program.dwp away/*
    assert_equal "$(inlined_costs)" "$plain"
    rm program.dwp
}

@test "GCC's split DWARF gives the inlined calls that plain DWARF does" {
    split_equals_plain gcc 4 dwp
    split_equals_plain gcc 5 # neither of Debian's packers can take these
}

@test "Clang's split DWARF gives the inlined calls that plain DWARF does" {
    needs llvm-dwp && needs clang
    split_equals_plain clang 4 llvm-dwp
    split_equals_plain clang 5 llvm-dwp
}

# The program copies the page of "work" to other memory, with or without changing it.
build_remapper() {
    { echo '.balign 4096' && loop work 1000 && echo '.balign 4096'; } >work.s
    cat >main.c <<'END'
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
void work(void);
int main(int argc, char **argv)
{
    char *copy = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)work, 4096);
    if (argv[1][0] == 'c')
        memset(copy, 0xc3, 4096);
    mprotect(copy, 4096, PROT_READ | PROT_EXEC);
    if (mremap(copy, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)work) == MAP_FAILED)
        return 1;
    do
        work();
    while (argv[1][0] == 'f');
}
END
    gcc -g -Wa,--noexecstack main.c work.s -o program "$@"
}

@test "text that a program moves to other memory keeps its names, and other code does not get them" {
    for flags in -pie -static; do
        build_remapper "$flags"
        count ./program once
        assert_equal "$(self_of work)" 2002
        count ./program changed
        assert_equal "$(self_of work)" 0
    done
}

@test "text that was moved before an attach keeps its names" {
    build_remapper
    spawn target ./program forever
    let_run "$pid" 20
    livegrind attach "$pid" -q
    let_run "$pid" 20
    livegrind detach "$pid"
    run -0 livegrind report last --json
    assert_json '.functions[0].name == "work"'
}

@test "a rule may name either of two functions that the linker has folded" {
    cat >main.c <<'END'
#define BODY { __asm__ volatile("mov $1000, %%ecx\n1: dec %%ecx\njnz 1b" ::: "ecx", "cc"); }
__attribute__((noipa)) void bench_first(void) BODY
__attribute__((noipa)) void bench_other(void) BODY
void (*volatile kept)(void) = bench_first;
int main(void) { bench_other(); }
END
    gcc -O2 -ffunction-sections -fuse-ld=gold -Wl,--icf=all main.c -o program
    assert_equal "$(nm program | awk '/bench_/ { print $1 }' | uniq | wc -l)" 1
    for rule in bench_first bench_other 'bench_*'; do
        count --toggle-collect="$rule" ./program
        run -0 livegrind report profile --json
        assert_json '.totals.Ir == 2002'
    done
}

@test "every piece that is split off a function is that function's" {
    pieces=(work.cold work.cold.0 work.warm work.__part.12 work.eh work.cold.cold.0)
    {
        echo '.globl work'
        piece=work
        for next in "${pieces[@]}" alone.warm; do
            printf '.type %s, @function\n%s: jmp %s\n.size %s, . - %s\nud2\n' "$piece" "$piece" "$next" "$piece" "$piece"
            piece=$next
        done
        loop alone.warm 1
    } >work.s
    gcc -Wa,--noexecstack work.s -x c - -o program <<<'void work(void); int main(void) { work(); }'
    count ./program
    assert_equal "$(self_of work) $(calls_of work profile)" "$((1 + ${#pieces[@]})) 1"
    assert_equal "$(self_of alone.warm) $(calls_of alone.warm profile)" "4 1"
}

write_cold_path() {
    cat >main.c <<'END'
volatile int seldom;
__attribute__((cold, noinline)) void complain(void) { seldom = 0; }
__attribute__((noinline)) int work(int n)
{
    if (seldom) {
        complain();
        __asm__ volatile("mov $1000, %%ecx\n1: dec %%ecx\njnz 1b" ::: "ecx", "cc");
    }
    return n + seldom;
}
int main(int argc, char **argv) { seldom = argc - 1; return work(argc) - argc; }
END
}

@test "a stripped function keeps the piece that GCC has split off it" {
    write_cold_path
    sed -i 's/^    if (seldom) {/    if (getpid() \&\& seldom) {/; 1i #include <unistd.h>' main.c
    gcc -O2 -rdynamic main.c -o program
    nm program | grep -q work.cold
    count ./program cold
    whole=$(self_of work)
    assert [ "$whole" -gt 2001 ]
    strip program
    count ./program cold
    assert_equal "$(self_of work)" "$whole"
}

@test "a function keeps the pieces that Clang and BOLT split off it" {
    needs clang
    write_cold_path
    clang -O2 -fbasic-block-sections=all main.c -o program
    nm program | grep -q 'work\.__part'
    count ./program cold
    assert [ "$(self_of work)" -gt 2001 ]
    assert_equal "$(calls_of work profile)" 1

    PATH=$PATH:/usr/lib/llvm-16/bin
    needs llvm-bolt
    clang -O2 -Wl,--emit-relocs main.c -o plain
    llvm-bolt plain -o program --split-functions --split-strategy=all >bolt.log 2>&1
    nm program | grep -q 'work\.cold'
    count ./program cold
    assert [ "$(self_of work)" -gt 2001 ]
    assert_equal "$(calls_of work profile)" 1
}

# callers_are FUNCTION... attaches to a spinning program, and compares its innermost frames.
callers_are() {
    spawn target ./program
    let_run "$pid" 30
    livegrind attach "$pid" -q --debug-dir debug
    let_run "$pid" 10
    livegrind detach "$pid"
    stop "$pid"
    run -0 livegrind export last --format folded
    assert_output --regexp "(^|;)$(IFS=';' && echo "$*") [0-9]"
}

@test "callers are found by .debug_frame, in the program or in its debug file" {
    mkdir debug
    cat >main.c <<'END'
__attribute__((noipa)) void inner(volatile char *p) { while (!*p); }
__attribute__((noipa)) int middle(void) { volatile char room[200] = { 0 }; inner(room); return room[1]; }
int main(void) { return middle() + 1; }
END
    gcc -O2 -g -gz -fno-asynchronous-unwind-tables main.c -o program
    callers_are main middle inner
    objcopy --only-keep-debug program debug/program.debug
    strip program
    callers_are main middle inner
}

@test "a stripped Go program has the caller of a function without a frame" {
    needs go
    mkdir debug
    cat >main.go <<'END'
package main

//go:noinline
func inner(p *int) { for *p == 0 {} }

//go:noinline
func middle() int { n := 0; inner(&n); return n }

func main() { middle() }
END
    GOCACHE=$TARGETS/gocache go build -ldflags='-s -w' -o program main.go
    spawn target ./program
    let_run "$pid" 30
    livegrind attach "$pid" -q --sample=20%
    let_run "$pid" 150
    livegrind detach "$pid"
    run -0 livegrind export last --format folded
    assert_output --partial 'runtime.main;main.main;main.middle;main.inner '
    refute_output --partial 'main.main;main.inner'
}

first_instruction() {
    livegrind annotate "${1:-profile}" work --asm --json | jq -r '.sections[0].instructions[0] | tostring'
}

# build_another OUTPUT [FLAG...] is build_loop with other code in "work".
build_another() {
    loop work 7 >work.s
    gcc -g -Wa,--noexecstack main.c work.s -o "$@"
}

@test "annotate --asm shows the code that ran, after the binary was replaced or removed" {
    for id in sha1 none; do
        build_loop program work -Wl,--build-id=$id
        count ./program
        mv profile old
        build_another program -Wl,--build-id=$id
        count ./program
        assert_regex "$(first_instruction old)" 'mov ecx, 0x3e8'
        rm program
        assert_regex "$(first_instruction old)" 'mov ecx, 0x3e8'
        assert_regex "$(first_instruction)" 'mov ecx, 7'
    done
}

@test "annotate --asm shows no code that may be another binary's" {
    build_loop program work -Wl,--build-id=0x0123456789abcdef
    count ./program
    mv profile old
    build_another program -Wl,--build-id=0x0123456789abcdef
    count ./program
    rm program
    assert_equal "$(first_instruction old) $(first_instruction)" "null null"
}

@test "annotate --asm shows the code of a container's binary" {
    needs_root
    mkdir -p root/bin
    loop work 1000 >work.s
    gcc -static -Wa,--noexecstack work.s -x c - -o root/bin/true <<<'void work(void); int main(void) { for (;;) work(); }'
    spawn target unshare --mount --user --map-root-user sh -c 'mount --bind root/bin /usr/bin && exec /usr/bin/true'
    wait_until has_execed "$pid" root/bin/true
    livegrind attach "$pid" -q
    let_run "$pid" 20
    livegrind detach "$pid"
    stop "$pid"
    assert_regex "$(first_instruction last)" 'mov ecx, 0x3e8'
}
