#!/usr/bin/env bats
# Profiles for compilers. Each is given to its real consumer, and the counts follow from the source.

load ../lib/test

PROFILING_FLAGS=(-O1 -gline-tables-only -fdebug-info-for-profiling)

write_source() {
    cat >shop.c <<'C'
#include <stdio.h>
volatile long sum;
__attribute__((noinline)) void usual(long i) { sum += i; }
__attribute__((noinline)) void rare(long i) { sum -= i; }
__attribute__((noinline)) void never(long i) { sum ^= i; }
void (*volatile handlers[])(long) = { usual, rare, never };
static inline __attribute__((always_inline)) void dispatch(long i)
{
    handlers[i % 10 == 0](i);
}
__attribute__((noinline)) static void serve(long i)
{
    if (i % 4 == 0) sum = 4; else dispatch(i);
    if (i < 0)
        never(i);
    sum++;
}
int main(void)
{
    for (long i = -sum; i < 100000; i++)
        serve(i);
    return puts("done") < 0;
}
C
}

@test "llvm-sample has the counts of lines, blocks, inlined calls and call targets" {
    write_source
    clang "${PROFILING_FLAGS[@]}" shop.c -o shop
    livegrind run -q -o run ./shop
    livegrind export run --format llvm-sample -o shop.prof
    run -0 llvm-profdata show --sample --function=serve shop.prof
    assert_line --regexp '^Function: serve: [0-9]+, 100000,'
    assert_line '  2: 100000'
    assert_line --regexp '^  2\.[0-9]+: 25000$'
    assert_line '  4: 0'
    assert_line --regexp '^  2\.[0-9]+: inlined callee: dispatch'
    assert_line --regexp '^ +2: 75000, calls: usual:70000 rare:5000$'
    run -0 llvm-profdata show --sample --function=main shop.prof
    assert_line --regexp '^  4(\.[0-9]+)?: 1, calls: (_IO_)?puts:1$'
    run -1 grep -q '^never' shop.prof

    run -0 clang "${PROFILING_FLAGS[@]}" -O2 -fprofile-sample-use=shop.prof -Werror -S -emit-llvm \
        -Rpass=pgo-icall-prom -mllvm -sample-profile-check-record-coverage=75 shop.c -o shop.ll
    assert_output --partial 'Promote indirect call to usual with count 70000 out of 75000'
    grep -q '"function_entry_count", i64 100001' shop.ll
}

@test "llvm-sample counts an unrolled loop's source, and knows C++ by its mangled names" {
    cat >sum.cc <<'C'
namespace shop {
int items[1 << 16];
template <class T> __attribute__((noinline)) T total(int count)
{
    T sum = 0;
    for (int i = 0; i < count; i++)
        sum += items[i];
    return sum;
}
}
int main(int argc, char **) { return shop::total<int>(argc << 16); }
C
    clang++ "${PROFILING_FLAGS[@]}" -O2 -no-pie sum.cc -o sum
    livegrind run -q -o run ./sum
    livegrind export run -o sum.afdo
    run -0 llvm-profdata show --sample --function=_ZN4shop5totalIiEET_i sum.afdo
    assert_line --regexp '^  4(\.[0-9]+)?: 65536$'
}

@test "llvm-sample adds up the copies of a line, where a loop was split in two" {
    cat >split.c <<'C'
volatile int sum;
__attribute__((noinline)) void loop(int count, int more)
{
#pragma nounroll
    for (int i = 0; i < count; i++) {
        if (more)
            sum = 1;
        sum = 2;
    }
}
int main(void) { loop(3000, 0); loop(4000, 1); }
C
    clang "${PROFILING_FLAGS[@]}" -O3 split.c -o split-loop
    assert_equal "$(objdump --disassemble=loop split-loop | grep -c 'movl *.0x2,')" 2
    livegrind run -q -o run ./split-loop
    run -0 livegrind export run --format llvm-sample
    assert_line ' 5: 4000'
    assert_line ' 6: 7000'
}

@test "rustc optimises from llvm-sample" {
    command -v rustc >/dev/null || skip "needs rustc"
    cat >hot.rs <<'RUST'
#[inline(never)]
fn step(n: u64) -> u64 { std::hint::black_box(n) + 1 }
fn main() { let mut n = 0; while n < 54321 { n = step(n); } }
RUST
    export RUSTC_BOOTSTRAP=1 # for -Z, and in both builds, since it changes the names
    rustc -O -Cdebuginfo=1 hot.rs
    livegrind run -q -o run ./hot
    livegrind export run -o hot.afdo
    rustc -O -Cdebuginfo=1 -Zprofile-sample-use=hot.afdo --emit=llvm-ir hot.rs
    grep -q '"function_entry_count", i64 54322' hot.ll
}

@test "BOLT takes every edge, with or without recorded jumps" {
    write_source
    cc -O1 -fno-if-conversion -Wl,--emit-relocs shop.c -o shop
    livegrind run -q --collect-jumps=yes -o run ./shop
    run -0 livegrind export run -o shop.fdata
    assert_output ''
    run -0 llvm-bolt-16 shop -data shop.fdata -o better -reorder-blocks=ext-tsp -print-cfg \
        -print-only='serve.*' -print-profile-stats
    assert_line --regexp 'Exec Count +: 100000$'
    assert_line --regexp 'Profile Acc +: 100.0%$'
    assert_line --regexp 'Successors: .*count: (25000.*count: 75000|75000.*count: 25000)\)$'
    assert_line --regexp 'CallProfile: 75000'
    assert_line --partial 'Profile bias score: 0.0000%'
    assert_equal "$(./better)" 'done'

    livegrind run -q -o plain ./shop
    run -0 livegrind export plain -o plain.fdata
    assert_output --partial -- '--collect-jumps=yes'
    run -0 llvm-bolt-16 shop -data plain.fdata -o better -print-cfg -print-only='serve.*'
    assert_line --regexp 'Successors: .*count: (250+[^0].*count: 750+|750+[^0].*count: 250+)\)$'
}

@test "lld puts the functions that ran together, each behind its caller" {
    write_source
    link=(clang -O1 -ffunction-sections -fuse-ld=lld '-Wl,--fatal-warnings' shop.c)
    "${link[@]}" -o shop
    livegrind run -q -o run ./shop
    livegrind export run --format symbol-order -o order
    "${link[@]}" -Wl,--symbol-ordering-file=order -o ordered
    assert_equal "$(nm -n ordered | grep -owE 'main|serve|usual|rare|never' | xargs)" \
        'main serve usual rare never'
}

@test "Go's compiler inlines and devirtualises the hot calls, and again from its own result" {
    [[ -x ${NEWER_GO:=$BUILD/newer-go/bin/go} ]] || skip "needs Go 1.22 or later as NEWER_GO"
    echo $'module shop\ngo 1.22' >go.mod
    cat >main.go <<'GO'
package main

type pricer interface{ price(int) int }
type flat struct{}
type free struct{}

func (flat) price(n int) int { return n*n%7 + n/3 }
func (free) price(n int) int { return 0 }

var pricers = []pricer{flat{}, free{}}
var sum int

//go:noinline
func log(n int) { sum += n }

func large(n int) int {
	if n < 0 {
		log(n)
		log(-n)
	}
	return n*n%13 + n/5
}

func main() {
	for i := 0; i < 1000000; i++ {
		sum += large(i)
		sum += pricers[i/999999].price(i)
		sum += large(i + 1)
	}
}
GO
    build() { GOCACHE=$BUILD/tests/gocache-newer "$NEWER_GO" build -o shop "$@"; }
    # The flag, unlike default.pgo, spares the standard library a new build.
    run -0 build -gcflags=-m
    refute_output --partial 'inlining call to large'
    for round in 1 2; do
        livegrind run -q -o run ./shop
        livegrind export run -o "$round.pgo"
        run -0 build -gcflags="-m -pgoprofile=$PWD/$round.pgo"
        assert_line --regexp 'main.go:26:.*inlining call to large'
        assert_line --regexp 'main.go:28:.*inlining call to large'
        assert_line --regexp 'main.go:27:.*PGO devirtualizing .* to .*flat'
    done
}

@test "--binary chooses a library or a copy with symbols, and another build is refused" {
    write_source
    echo 'int enter(void); int main(void) { return enter(); }' >main.c
    clang "${PROFILING_FLAGS[@]}" -Dmain=enter -shared -fPIC shop.c -o full.so
    strip full.so -o libshop.so
    cc main.c -L. -lshop -Wl,-rpath,"$PWD" -o program
    livegrind run -q -o run ./program
    run -0 livegrind export run --format symbol-order
    assert_line main
    refute_line enter
    run -1 livegrind export run --format llvm-sample --binary libshop.so
    assert_output --partial 'has no debug information'
    run -0 livegrind export run --format llvm-sample --binary full.so
    assert_line --regexp '^serve:[0-9]+:100000$'
    objcopy --only-keep-debug full.so only.debug
    assert_equal "$(livegrind export run --format llvm-sample --binary only.debug)" "$output"
    cc -O2 main.c -L. -lshop -o program
    run -1 livegrind export run --format bolt
    assert_output --partial 'has changed since'
    run -1 livegrind export run --format bolt --binary program
    assert_output --partial 'another build'
    run -1 livegrind export "$ROOT/tests/fixtures/dialects/folded.out" --format bolt
    assert_output --partial 'names no binary'
}
