#!/usr/bin/env bats
# report, callers, callees, annotate and diff on files, whose numbers are known by construction.
load ../lib/test

# server REQUESTS PARSE-COST [PARSE-NAME] [FOLDER] [FIRST-LINE] prints a profile in which main calls
# handle for each request, and handle calls parse once and libc's memcpy twice.
server() {
    local n=$1 parse=$2 name=${3:-parse} folder=${4:-/src} line=${5:-20}
    cat <<EOF
# callgrind format
version: 1
cmd: server
events: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw
ob=/bin/server
fl=$folder/server.c
fn=main
3 $((10 * n))
cfn=handle
calls=$n 10
4 $(((50 + parse + 40) * n)) $((40 * n)) 0 0 $((4 * n)) 0 0 $n
fn=handle
10 $((50 * n))
cfn=$name
calls=$n $line
11 $((parse * n)) $((40 * n)) 0 0 $((4 * n)) 0 0 $n
cob=/lib/libc.so.6
cfi=???
cfn=memcpy
calls=$((2 * n)) 0
12 $((40 * n))
fn=$name
$line $n
$((line + 1)) $(((parse - 1) * n)) $((40 * n)) 0 0 $((4 * n)) 0 0 $n
ob=/lib/libc.so.6
fl=???
fn=memcpy
0 $((40 * n))
EOF
}

# Builds and records a program whose calls of square are known. The arguments are gcc's.
record_squares() {
    cat >squares.c <<'EOF'
static volatile long sum;
static inline long twice(long n) { return n + sum; }
__attribute__((noinline)) void square(long n)
{
	sum += n * twice(n);
}
void _start(void)
{
	for (long n = 0; n < 100; n++)
		square(n);
	__asm__("syscall" : : "a"(231), "D"(0));
}
int data = 1;
EOF
    gcc -O1 -g -nostdlib -static squares.c -o squares "$@"
}

@test "report explains itself and shows self, inclusive, calls and cost per call" {
    server 1000 100 >a.out
    run -0 livegrind report a.out
    assert_line "Ir: 200,000 instructions executed"
    assert_line --partial "inclusive adds all that it called"
    assert_line --regexp '^ *50,000 +25.0% +190,000 +95.0% +1,000 +190 .* handle +server$'
    assert_line "No source lines for code in /lib/libc.so.6 (20.0%)."
    run -0 livegrind report a.out --json
    assert_json '.events[0] == "Ir" and .totals.Ir == 200000 and (.functions | length) == 4'
    assert_json '.functions[] | select(.name == "memcpy") | .calls == 2000 and .object == "/lib/libc.so.6"'
}

@test "report sorts, cuts, searches, groups and derives events" {
    server 1000 100 >a.out
    names() { livegrind report a.out --json "$@" | jq -r '[(.groups // .functions)[].name] | join(" ")'; }
    assert_equal "$(names)" "parse handle memcpy main"
    assert_equal "$(names --sort inclusive)" "main handle parse memcpy"
    assert_equal "$(names --sort=calls -n 1)" memcpy
    assert_equal "$(names --sort inclusive:D1mr --threshold 1)" "handle main parse"
    assert_equal "$(names --threshold 25%)" "parse handle"
    assert_equal "$(names --search 'm*')" "memcpy main"
    assert_equal "$(names --group object)" "/bin/server /lib/libc.so.6"
    assert_equal "$(names --focus libc)" memcpy
    assert_equal "$(names --ignore libc.so.6)" "parse handle main"
    run -0 livegrind report a.out --json --events cest,D1rate
    assert_json '.totals.CEst == 200000 + 10 * 4000 + 100 * 1000 and .totals.D1rate == 0.1'
    run -0 livegrind report a.out --json --focus handle --ignore parse --per handle
    assert_json '.totals.Ir == 90000 and .totals_per_call.Ir == 90 and .estimated'
    run -1 livegrind report a.out --events Bcm
    assert_output --partial "record it with --branch-sim=yes"
}

@test "counts stay exact in JSON, and names stay text" {
    printf 'events: Ir\nfn=<b>|\033[2J\377\n1 9007199254740993\n' >a.out
    run -0 livegrind report a.out --json
    assert_output --partial 9007199254740993
    iconv -f UTF-8 -t UTF-8 <<<"$output" >/dev/null
    run -0 livegrind report a.out
    assert_output --partial '<b>|\x1b[2J'
    printf 'events: Ir\nfn=other\n1 1\n' >b.out
    run -0 livegrind diff a.out b.out --markdown
    assert_output --partial '\<b\>\|\\x1b\[2J'
}

@test "output fits the terminal, and has colour only there" {
    server 123456789 100 "space::$(printf 'Long%.0s' {1..40})::parse(int)" >a.out
    server 123456789 900 "space::$(printf 'Long%.0s' {1..40})::parse(int)" >b.out
    for command in "report a.out" "report a.out --tree" "callees a.out handle" "diff a.out b.out"; do
        # shellcheck disable=SC2086 # several words
        COLUMNS=80 run -0 livegrind $command
        refute_line --regexp '.{81}'
        assert_line --regexp 'space::L.*\.\.\..*rse\(int\)'
        refute_output --partial $'\033'
    done
    TERM=xterm run -0 script -qec "livegrind report a.out" /dev/null
    assert_output --partial $'\033[1m'
    TERM=xterm NO_COLOR=1 run -0 script -qec "livegrind report a.out" /dev/null
    refute_output --partial $'\033[1m'
}

@test "callers and callees, direct and all" {
    server 1000 100 >a.out
    run -0 livegrind callers a.out memcpy
    assert_line --regexp '^ *40,000 +20.0% +2,000/2,000 +< handle'
    run -0 livegrind callees a.out main --all --json
    assert_json '[.callees[].name] == ["handle"]'
    assert_json '[.all_callees[] | [.name, .distance, .inclusive.Ir]] == [["handle", 1, 190000], ["parse", 2, 100000], ["memcpy", 2, 40000]]'
    run -1 livegrind callers a.out a
    assert_output --partial "fits 3 functions"
    run -0 livegrind callers a.out libc:memcpy
    run -1 livegrind callers a.out absent
}

@test "a sampled profile says so, and neither it nor an empty one passes the gate" {
    printf 'main;a 6000\nmain;b 4000\n' >sampled.folded
    run -0 livegrind report sampled.folded
    assert_output --regexp 'Sampled: .* 10,000 samples.* 1\.0[[:space:]]percentage'
    run -1 livegrind diff sampled.folded sampled.folded --fail-above 2%
    assert_output --partial "is sampled"
    server 1000 100 >a.out
    server 0 100 >empty.out
    run -1 livegrind diff a.out empty.out --fail-above 2%
    assert_output --partial "is empty"
}

@test "diff matches across a rebuild, and more traffic is no regression" {
    server 1000 100 parse.isra.0 /old >a.out
    server 3000 100 parse.constprop.1 /new 25 >b.out
    run -3 livegrind diff a.out b.out --fail-above 2%
    run -0 livegrind diff a.out b.out --fail-above 0% --per handle --json
    assert_json '(.functions | length) == 4 and all(.functions[]; .old and .new and .change.self.Ir == 0)'
    run -0 livegrind diff a.out b.out --function parse --per parse --json
    assert_json '[.lines[] | [.old.line, .new.line]] | sort == [[20, 25], [21, 26]]'
}

@test "the gate judges totals or a function, and lets exactly the limit pass" {
    server 1000 100 >a.out
    server 1000 104 >b.out
    run -0 livegrind diff a.out b.out --fail-above Ir=2%,D1mr=0%
    run -3 livegrind diff a.out b.out --fail-above 1.99%
    assert_line "FAIL: Ir is +2.00%, above the limit of +1.99%."
    run -3 livegrind diff a.out b.out --fail-above 3% --function parse
    run -0 livegrind diff a.out b.out --fail-above 0% --function handle --self
    run -0 livegrind diff b.out a.out --fail-above 0% --markdown
    assert_line "| Ir | 204,000 | 200,000 | -4,000 | -1.96% |"
    run -1 livegrind diff a.out b.out --fail-above Bcm=1%
    run -2 livegrind diff a.out b.out --fail-above lots
    server 1000 100 renamed >c.out
    run -1 livegrind diff a.out c.out --fail-above 5% --function parse
}

@test "diff warns when the settings differ" {
    server 1 100 | sed '1a creator: one\ndesc: D1 cache: 32768 B, 64 B, 8-way associative' >a.out
    server 1 100 | sed '1a creator: two\ndesc: D1 cache: 65536 B, 64 B, 8-way associative' | sed s/so.6/so.7/ >b.out
    run -0 livegrind diff a.out b.out
    assert_output --regexp 'engine differs.*cache geometry differs.*libraries differ'
    run -0 livegrind diff a.out a.out
    refute_output --partial Warning
}

@test "annotate shows Callgrind's lines, instructions and jumps" {
    record_squares
    valgrind -q --tool=callgrind --dump-instr=yes --collect-jumps=yes --callgrind-out-file=a.out ./squares
    length=$(objdump -d --disassemble=square --no-show-raw-insn squares | grep -c '^ .*:')
    run -0 livegrind annotate a.out squares.c
    assert_line --regexp "^ *$((100 * length)) .* => 100 calls of square$"
    assert_line --regexp '^ *100 .* 6  }$'
    refute_output --partial Warning
    run -0 livegrind annotate a.out squares.c --asm
    assert_line --regexp 'jumped 99 of 100 times'
    assert_line --regexp '^ *100 .* call 0x'
    run -0 livegrind annotate a.out square --asm --json
    assert_json "[.sections[0].instructions[].self.Ir] == [range($length) | 100]"
}

@test "annotate names the AVX-512 instructions that objdump does" {
    # They are jumped over, so any processor will do.
    gcc -nostdlib -static -x assembler -o wide - <<'EOF'
        .intel_syntax noprefix
        .globl _start
        .type _start, @function
_start: jmp 1f
        vptestnmb k0{k2}, ymm17, [rdi + 64]
        kmovd eax, k0
        vpternlogd zmm1{k1}{z}, zmm2, zmm30, 0xde
1:      mov eax, 231
        xor edi, edi
        syscall
        .size _start, . - _start
EOF
    livegrind run -q -o a.lg ./wide
    run -0 livegrind annotate a.lg _start --asm --json
    assert_equal "$(jq -r '.sections[0].instructions[].text | split(" ")[0]' <<<"$output")" \
        "$(objdump -d -M intel --no-show-raw-insn wide | awk '/^ .*:/ { print $2 }')"
}

@test "annotate finds moved files, and warns of changed ones" {
    mkdir build && cd build && record_squares && cd ..
    livegrind run -q --engine=step -o a.lg build/squares
    mv build moved
    rm -r "$LIVEGRIND_HOME"/cache-* # so that the binary must be found
    run -0 livegrind annotate a.lg square
    assert_output --partial "cannot find the source"
    for option in --include=moved "--substitute=$WORK/build=$WORK/moved"; do
        run -0 livegrind annotate a.lg square --asm "$option"
        assert_output --regexp 'sum \+= n.*imul'
        refute_output --partial Warning
    done
    mv moved build && cd build && record_squares -O2
    COLUMNS=1000 run -0 livegrind annotate ../a.lg square --asm --json
    assert_json '.sections[0].warnings | any(test("binary .* has changed")) and any(test("squares.c has changed"))'
}

@test "inlined functions can be frames, and debug files can come afterwards" {
    record_squares
    mkdir debug && objcopy --only-keep-debug squares debug/squares.debug && strip squares
    livegrind run -q --engine=step -o a.lg ./squares
    run -0 livegrind report a.lg
    assert_output --partial "No symbols for code in $WORK/squares"
    run -0 livegrind callers a.lg twice --debug-dir debug --inlines --json
    assert_json '.function.name == "twice (inlined)" and [.callers[].name] == ["square"]'
}

@test "a function is named without its class also where a dot joins the two" {
    printf '%s\n' 'main;W.unit() 1' 'main;java.util.concurrent.TimeUnit.toNanos(long) 2' 'main;main.g 4' \
        'main;runtime.mallocgc 8' 'main;main.(*A).F 16' 'main;Handler.get 32' 'main;Cache.get 64' \
        'main;Cache.forget 128' >a.folded
    for pair in 'unit W.unit()' 'g main.g' 'F main.(*A).F'; do
        run -0 livegrind callers a.folded "${pair% *}" --json
        assert_json ".function.name == \"${pair#* }\""
    done
    run -1 livegrind callers a.folded get
    assert_output --partial "fits 2 functions"
    run -0 livegrind report a.folded --without get --json
    assert_json '[.totals[]] == [255 - 32 - 64]'
}
