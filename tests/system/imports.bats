#!/usr/bin/env bats
# Files as other profilers write them. Each is judged by the tool that belongs to its format.

load ../lib/test

# as_pprof FILE prints each event's total after pprof has read the file, and totals_of after we have.
totals_of() { livegrind report "$1" --json | jq -c .totals; }
as_pprof() {
    go tool pprof -symbolize=none -proto -output converted.pb.gz "$1" 2>/dev/null
    totals_of converted.pb.gz
}

# cost_of FILE EVENT FUNCTION self|inclusive
cost_of() {
    livegrind report "$1" --json |
        jq --arg e "$2" --arg f "$3" "[.functions[] | select(.name == \$f).$4[\$e]] | add"
}

build_allocator() {
    cat >work.c <<'C'
#include <stdlib.h>
#include <time.h>
void *volatile kept;
void keep(void) { for (int i = 0; i < 100; i++) kept = malloc(4096); }
void drop(void) { for (int i = 0; i < 50; i++) free(kept = malloc(1024)); }
void spin(void) { while (clock() < CLOCKS_PER_SEC / 8) for (volatile int i = 0; i < 999999; i++); }
int main(int argc, char **argv) { keep(); drop(); if (argc > 1) spin(); }
C
    cc -g work.c -o work "$@"
}

@test "gperftools' CPU profile has pprof's totals, and names from its binaries" {
    for linking in -pie -no-pie; do
        build_allocator $linking
        LD_PRELOAD=libprofiler.so.0 CPUPROFILE=cpu CPUPROFILE_FREQUENCY=250 ./work spin
        assert_equal "$(totals_of cpu)" "$(as_pprof cpu)"
        run -0 livegrind report cpu --json
        assert_json '.functions | max_by(.self.samples).name == "spin"'
        assert_equal "$(cost_of cpu samples main inclusive)" "$(cost_of cpu samples spin inclusive)"
    done
    run -0 livegrind annotate cpu spin
    assert_output --partial 'void spin(void)'
    livegrind import cpu
    rm work
    run -0 livegrind report cpu --json
    assert_json '.functions | max_by(.self.samples).name | startswith("work+0x")'
    run -0 livegrind report last --json
    assert_json '.functions | max_by(.self.samples).name == "spin"'
    head -c 60 cpu >cut.prof
    run -1 livegrind report cut.prof
    assert_output --partial truncated
}

@test "the heap profiles of tcmalloc and jemalloc say who allocated what" {
    build_allocator
    LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=tc ./work
    assert_equal "$(totals_of tc.0001.heap)" "$(as_pprof tc.0001.heap)"
    LD_PRELOAD=libjemalloc.so.2 \
        MALLOC_CONF=prof:true,prof_final:true,prof_accum:true,lg_prof_sample:0,prof_prefix:je ./work
    for file in tc.0001.heap je.*.heap; do
        assert_equal "$(cost_of "$file" inuse_space keep inclusive)" 409600
        assert_equal "$(cost_of "$file" inuse_space drop inclusive)" 0
        assert_equal "$(cost_of "$file" alloc_objects drop inclusive)" 50
    done
}

@test "Go's text profiles have pprof's totals, and the names in their comments" {
    cat >pages.go <<'GO'
package main

import ("os"; "runtime"; "runtime/pprof"; "time")

var kept [][]byte

//go:noinline
func grow() { kept = append(kept, make([]byte, 100000)) }
func idle(ready chan bool) { ready <- true; time.Sleep(time.Hour) }

func main() {
	runtime.SetBlockProfileRate(1)
	ready := make(chan bool)
	for i := 0; i < 7; i++ { go idle(ready); <-ready }
	for i := 0; i < 500; i++ { grow() }
	runtime.GC()
	for _, name := range []string{"heap", "goroutine", "block"} {
		f, _ := os.Create(name)
		pprof.Lookup(name).WriteTo(f, 1)
	}
}
GO
    GOCACHE=$BUILD/tests/targets/gocache go run pages.go
    for file in heap goroutine block; do
        assert_equal "$(totals_of $file)" "$(as_pprof $file)"
    done
    assert_equal "$(cost_of goroutine goroutine main.idle inclusive)" 7
    run -0 livegrind report heap --json
    assert_json '.functions | max_by(.self.inuse_space // .self.space).name == "main.grow"'
}

@test "the text profiles of pprof's Java agents have pprof's totals, and their own names" {
    names=$'\n 0x03 com.example.Leaf (Leaf.java:103)\n 0x04 GC\n'
    printf -- '--- heapz 1 ---\nformat = java\nresolution = bytes\n 7048 2 @ 0x03 0x04\n%s' "$names" >heap
    assert_equal "$(totals_of heap)" "$(as_pprof heap)"
    printf -- '--- contentionz 1 ---\nformat = java\nresolution = microseconds\nsampling period = 100\n 14 2 @ 0x03 0x04\n%s' "$names" >waits
    assert_equal "$(cost_of waits delay com.example.Leaf self) $(cost_of waits contentions GC inclusive)" '1400000 200'
}

# Leaves the difference of the profiles "before" and "after" in change.pb.gz.
subtract_with_pprof() {
    livegrind export before -o before.pprof
    livegrind export after -o after.pprof
    go tool pprof -proto -output change.pb.gz -base before.pprof after.pprof
}

@test "a difference of two pprof profiles has shares with the sign of their costs" {
    printf 'main;slower 100\nmain;faster 900\n' >before
    printf 'main;slower 580\nmain;faster 160\n' >after
    subtract_with_pprof
    run -0 go tool pprof -top change.pb.gz
    assert_line --regexp ' 480 39\.34% .*slower'
    run -0 livegrind report change.pb.gz
    assert_line --regexp ' 39\.3%.*slower'
    assert_line --regexp '-60\.7%.*faster'
}

@test "a difference is ranked by the size of each change, as pprof ranks it" {
    printf 'main;slower 100\nmain;faster 900\nmain;steady 50\n' >before
    printf 'main;slower 580\nmain;faster 160\nmain;steady 51\n' >after
    subtract_with_pprof
    ranked=$(go tool pprof -top change.pb.gz | sed '1,/flat%/d' | head -n 2 | awk '{ print $NF }')
    run -0 livegrind report change.pb.gz --limit 2 --json
    assert_equal "$(jq -r '.functions[].name' <<<"$output")" "$ranked"
}

@test "folded stacks may have fractions, comments and samples without frames" {
    printf '# by hand\na;b 2.5\n 4\na;c 2.5\n' >stacks
    assert_equal "$(totals_of stacks) $(cost_of stacks Samples a inclusive)" '{"Samples":9} 5'
}

@test "an old Callgrind file may use an object's id before it names it, or never" {
    cat >old <<'OLD'
version: 1
creator: callgrind-0.10.1
events: Ir
ob=(1) program
fl=(1) a.c
fn=(1) main
1 10
cob=(2)
cfn=(2) late
calls=1 1
1 20
cob=(3)
cfn=(3) never
rcalls=1 1
1 30
ob=(2) library
fn=(2)
1 20
ob=(3)
fn=(3)
1 30
totals: 60
OLD
    run -0 livegrind report old --json
    assert_json '.functions | map([.name, .calls, .self.Ir, .inclusive.Ir]) | sort ==
        [["late", 1, 20, 20], ["main", 0, 10, 60], ["never", 1, 30, 30]]'
}

@test "cg_annotate shows each file's description when they differ" {
    for size in 32768 65536; do
        printf 'desc: D1 cache: %s B\ncmd: x\nevents: Ir\nfl=x.c\nfn=f\n1 10\nsummary: 10\n' $size >$size
    done
    run -0 "$BUILD/compat/cg_annotate" --diff 32768 65536
    assert_output --partial $'Description 1:\nD1 cache: 32768 B\nDescription 2:\nD1 cache: 65536 B\nCommand 1'
    run -0 "$BUILD/compat/cg_annotate" --diff 32768 32768
    assert_output --partial $'\nD1 cache: 32768 B\nCommand 1'
    refute_output --partial Description
}
