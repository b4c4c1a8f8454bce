#!/usr/bin/env bats
# --repeatable: chance, the processor and the number of processors are the same in every run.

load ../lib/test

PROGRAMS=$BATS_TEST_DIRNAME/../repeatable

setup_file() {
    cc -O2 -D_GNU_SOURCE -Wl,-z,lazy -o "$BATS_FILE_TMPDIR/chance" "$PROGRAMS/chance.c"
    cc -O2 -D_GNU_SOURCE -pthread -o "$BATS_FILE_TMPDIR/machine" "$PROGRAMS/machine.c"
}

setup() {
    sandbox_open
    cp "$BATS_FILE_TMPDIR"/{chance,machine} .
    [[ $(./machine) == 'level '[34]* ]] || skip "needs an x86-64-v3 processor"
    mapfile -t cpus < <(python3 -c 'import os; print(*os.sched_getaffinity(0), sep="\n")')
}

pinned() {
    livegrind run -q -o out --repeatable "$@"
}

notes() {
    livegrind report out --json | jq -r '.warnings[]'
}

# elsewhere N COMMAND... runs COMMAND as if on another host for each N: with other processors,
# environment, features and spare memory, which sets the size of livegrind's own mappings.
elsewhere() {
    local masks=("${cpus[0]}" "${cpus[-1]}" "${cpus[0]},${cpus[-1]}")
    local tunables=('' 'glibc.cpu.hwcaps=-AVX2,-AVX512F' glibc.cpu.x86_shared_cache_size=0x10000 glibc.pthread.rseq=0)
    FILLER=$(printf '%*s' $(($1 * 1237)) '') GLIBC_TUNABLES=${tunables[$1 % 4]} taskset -c "${masks[$1 % 3]}" \
        livegrind run -q -o out --repeatable --clean-env --cache-sim=yes --branch-sim=yes --max-memory $((200 + $1 * 37))M "${@:2}"
}

# repeats COMMAND...: its output and the total of every event are the same in each round.
repeats() {
    local round total
    total=$(rounds 3 20)
    for ((round = 0; round < total; round++)); do
        elsewhere "$round" "$@" >"result.$round"
        livegrind report out --json | jq -ce 'select(.incomplete == false and .totals.Bcm > 0).totals' >>"result.$round"
        diff result.0 "result.$round"
    done
    result "$(basename "$1"): $total of $total"
}

@test "a C program that forks and execs has one count" {
    repeats ./chance
}

@test "a C++ program has one count" {
    g++ -O1 -o shuffle "$PROGRAMS/shuffle.cpp"
    repeats ./shuffle
}

@test "a Rust program has one count" {
    command -v rustc >/dev/null || skip "needs rustc"
    rustc -o table "$PROGRAMS/table.rs"
    repeats ./table
}

@test "a Python program has one count" {
    repeats /usr/bin/python3 -S -B "$PROGRAMS/sets.py"
}

@test "no two draws are alike, in any process, and without the option they are real" {
    pinned ./chance >first
    assert_equal "$(wc -l <first)" 21
    assert_equal "$(cut -d' ' -f2 first | sort -u | wc -l)" 21
    assert_equal "$(pinned head -c 64 </dev/urandom | cksum)" "$(pinned head -c 64 </dev/urandom | cksum)"
    assert_equal "$(pinned head -c 5 <first)" AT_RA
    for _ in 1 2; do livegrind run -q -o out head -c 64 /dev/urandom | cksum; done >real
    assert_equal "$(sort -u real | wc -l)" 2
}

@test "the program sees one x86-64-v3 processor, with the caches that are simulated" {
    run -0 elsewhere 1 ./machine
    assert_output --partial $'level 3\nextras 0\nprocessors 1 1 0\nbinding 0\ncaches 32768,8 8388608,16\nxsave 1\n'
    assert_equal "$(elsewhere 2 sh -c 'env ./machine; true')" "$output"
    assert_equal "$(livegrind export out --format callgrind | grep -c 'cache: \(32768 B, 64 B, 8\|8388608 B, 64 B, 16\)-way')" 3
    assert_equal "$(pinned cat /sys/devices/system/cpu/{online,possible})" $'0\n0-1'
}

@test "--cpu chooses the level, and diff tells two levels apart" {
    assert_equal "$(pinned --cpu=host ./machine | head -2)" "$(./machine | head -2)"
    if [[ $(./machine) == 'level 4'* ]]; then
        assert_equal "$(pinned --cpu=x86-64-v4 ./machine | head -2)" $'level 4\nextras 0'
    fi
    assert_equal "$(pinned --cpu=x86-64 ./machine | head -1)" 'level 1'
    mv out old
    assert_equal "$(pinned --cpu=X86-64-V2 ./machine | head -1)" 'level 2'
    run -0 livegrind diff old out
    assert_output --partial 'The CPU differs: x86-64, then x86-64-v2'
    run -2 pinned --cpu=pentium true
    assert_output --partial 'choose x86-64, x86-64-v2'
    run -2 livegrind run --cpu=host true
    assert_output --partial 'the processor of --repeatable'
    run -2 livegrind attach $$ --cpu=host
}

@test "a host below the level is refused before the program starts" {
    LIVEGRIND_FAULT=old-processor run -1 pinned touch started
    assert_output --partial 'lacks features of x86-64-v3; give --cpu=x86-64-v2'
    [[ ! -e started ]]
    LIVEGRIND_FAULT=old-processor pinned --cpu=x86-64-v2 true
}

@test "a program that was built for more is told how to choose a higher level" {
    run -0 pinned --cpu=x86-64-v2 ./machine avx2
    assert_output --partial 'give --cpu=x86-64-v3.'
    run -9 pinned --cpu=x86-64-v2 ./machine insist
    assert_output --partial 'give --cpu=x86-64-v3 or --cpu=host.'
    cc -xc - -Wl,-z,x86-64-v4 -o marked <<<'int main(void) {}'
    run -127 pinned ./marked
    assert_output --partial 'give --cpu=x86-64-v4 or'
    run -0 pinned --cpu=x86-64-v2 ./machine guarded
    assert_output ''
    run -1 pinned false
    assert_output ''
}

@test "the profile notes a clock and threads" {
    for task in clock rdtsc; do
        pinned ./machine "$task"
        [[ $(notes) == *'read a clock'* && $(notes) != *threads* ]]
    done
    pinned ./machine thread
    [[ $(notes) == *'had threads'* && $(notes) != *clock* ]]
    assert_equal "$(livegrind report out --json | jq .incomplete)" false
    livegrind run -q -o out ./machine clock
    [[ $(notes) != *clock* ]]
}

@test "a program whose arguments outgrow the first stack pages still gets them all" {
    mapfile -t words < <(seq 30000)
    assert_equal "$(pinned echo "${words[@]}" | cksum)" "$(echo "${words[@]}" | cksum)"
}

@test "the step engine gives the same answers" {
    local engine tasks=('chance alone' 'machine avx2')
    [[ -z ${SOAK-} ]] || tasks+=(chance machine)
    cc -O2 -D_GNU_SOURCE -static -o chance "$PROGRAMS/chance.c"
    cc -O2 -D_GNU_SOURCE -static -o machine "$PROGRAMS/machine.c"
    for engine in translate step; do
        for task in "${tasks[@]}"; do
            # shellcheck disable=SC2086 # a program and its argument
            pinned "--engine=$engine" --cpu=x86-64-v2 --clean-env ./$task 2>&1 | grep -v ^mapping
            [[ $task == machine ]] || livegrind report out --json | jq .totals # which prints an address
        done >"$engine"
    done
    grep -q 'give --cpu=x86-64-v3' step
    diff translate step
}
