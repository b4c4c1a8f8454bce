#!/usr/bin/env bats
# import, export and merge. Each export is judged by the program that it is meant for.

load ../lib/test

DIALECTS=$ROOT/tests/fixtures/dialects
SHARED=$ROOT/../shared/profiles

# costs_of PROFILE prints "name self inclusive" of the first event, by name.
costs_of() {
    livegrind report "$1" --json |
        jq -r '.events[0] as $e | .functions | sort_by(.name)[] | "\(.name) \(.self[$e]) \(.inclusive[$e])"'
}

DEMO_COSTS=$'leaf 20 20\nmain 10 100\nwork 70 90'

@test "every writer's dialect gives the same costs" {
    for file in "$DIALECTS"/*.out; do
        expected=$DEMO_COSTS
        [[ $file != */cachegrind.out ]] || expected=$'leaf 20 20\nmain 10 10\nwork 70 70'
        assert_equal "$file $(costs_of "$file")" "$file $expected"
    done
}

@test "gzip, CRLF, a byte order mark, blank lines and a pipe change nothing" {
    for name in callgrind xdebug3 folded; do
        gzip <"$DIALECTS/$name.out" >packed
        { printf '\xef\xbb\xbf' && sed 's/$/ \r\n\r/' "$DIALECTS/$name.out"; } >windows
        assert_equal "$(costs_of packed)" "$DEMO_COSTS"
        assert_equal "$(costs_of windows)" "$DEMO_COSTS"
        assert_equal "$(costs_of <(gzip <windows))" "$DEMO_COSTS"
    done
}

@test "other people's profiles have their expected totals and hottest functions" {
    [[ -d $SHARED ]] || skip "needs ../shared/profiles"
    while IFS=$'\t' read -r file event total name self; do
        run -0 livegrind report "$SHARED/$file" --json
        # shellcheck disable=SC2016 # jq's variables
        assert_json --arg e "$event" --arg name "$name" \
            ".totals[\$e] == $total and (.functions | max_by(.self[\$e]) | .name == \$name and .self[\$e] == $self)"
    done < <(tail -n +2 "$SHARED/expected.tsv")
}

@test "import stores every file, or none" {
    head -n 30 "$DIALECTS/callgrind.out" >cut.out
    run -1 livegrind import "$DIALECTS/yappi.out" cut.out
    assert_output --regexp 'nothing was stored: cut.out: line 30: .*truncated'
    gzip <"$DIALECTS/callgrind.out" | head -c -12 >cut.gz
    run -1 livegrind import cut.gz
    assert_output --regexp 'cut.gz: line [0-9]+: the gzip data is truncated'
    run -0 livegrind history --json
    assert_json 'length == 0'

    run -0 livegrind import "$DIALECTS"/{yappi,callgrind}.out --label version=2 --json
    assert_json 'map(.totals) == [{Ticks: 100}, {Ir: 100, Dr: 3}]'
    run -0 livegrind history --label version=2 --json
    assert_json 'map(.service) == ["demo", "demo.py"]'
    assert_equal "$(costs_of last)" "$DEMO_COSTS"
}

@test "merge sums stored profiles and files, and refuses what cannot be summed" {
    livegrind import "$DIALECTS/callgrind.out"
    run -0 livegrind merge last "$DIALECTS/callgrind.out" --json
    assert_json '.totals == {Ir: 200, Dr: 6}'
    livegrind merge last last~1 -o sum.livegrind
    assert_equal "$(costs_of sum.livegrind)" $'leaf 60 60\nmain 30 300\nwork 210 270'

    run -1 livegrind merge "$DIALECTS"/{callgrind,folded}.out -o other
    assert_output --partial 'exact and sampled'
    run -1 livegrind merge "$DIALECTS"/{callgrind,yappi}.out -o other
    assert_output --partial 'share an event'
    printf 'events: A\nfn=f\n1 9000000000000000000\n' >huge
    run -1 livegrind merge huge huge -o other
    assert_output --partial '63 bits'
    [[ ! -e other ]]
}

@test "Valgrind's tools read our exports without a warning, and show our totals" {
    for name in callgrind pprof folded; do
        livegrind export "$DIALECTS/$name.out" -o callgrind.out.1
        run -0 --separate-stderr /usr/bin/callgrind_annotate --auto=no --threshold=100 callgrind.out.1
        assert_equal "${stderr-}" ''
        assert_line --regexp '^100 \(100.0%\) .*PROGRAM TOTALS$'
        assert_line --regexp '^10 \(10.00%\) .*:main'
    done
    livegrind export "$DIALECTS/callgrind.out" --format cachegrind >one
    /usr/bin/cg_merge -o two one one
    run -0 --separate-stderr /usr/bin/cg_annotate --auto=no two
    assert_equal "${stderr-}" ''
    assert_line --regexp '^200 \(100.0%\) +6 \(100.0%\) +PROGRAM TOTALS$'
    assert_line --regexp '^ *32 \(16.00%\) .*inline.h:work$'
}

@test "pprof reads our export, and we read what pprof writes" {
    livegrind export "$DIALECTS/callgrind.out" -o ours.pprof
    run -0 --separate-stderr go tool pprof -top ours.pprof
    assert_equal "${stderr-}" ''
    assert_line 'File: demo'
    assert_line --regexp '^ +70 70.00% .* 90 90.00%  work$'
    go tool pprof -proto -output theirs.pb.gz ours.pprof ours.pprof
    assert_equal "$(costs_of theirs.pb.gz)" $'leaf 40 40\nmain 20 200\nwork 140 180'
}

# texts_of SVG prints the text of its elements, if it is well-formed.
texts_of() {
    python3 -c 'import sys, xml.etree.ElementTree as xml
for e in xml.parse(sys.argv[1]).iter():
    print(e.tag.split("}")[1], e.get("width") or e.text)' "$1"
}

@test "a flame graph has true widths, and says when its paths are estimated" {
    livegrind export "$DIALECTS/folded.out" -o paths.svg
    run -0 texts_of paths.svg
    assert_output --partial $'title leaf (20 Samples, 20.00%)\nrect 236.00'
    refute_output --partial estimated
    livegrind export "$DIALECTS/callgrind.out" -o arcs.svg
    run -0 texts_of arcs.svg
    assert_output --partial 'call paths are estimated'
    run -0 --separate-stderr livegrind export "$DIALECTS/callgrind.out" --format folded --event dr
    assert_output $'main 1\nmain;work 2'
    [[ ${stderr-} == *estimated* ]]
}

@test "names stay text in SVG, DOT and JSON" {
    name='</text><script>"\N &amp; ]; x -> y'
    printf 'events: Ir\nfn=%s\n1 5\ncfn=\xff\x1b\ncalls=1 1\n1 5\nfn=\xff\x1b\n1 5\n' "$name" >odd
    livegrind export odd -o flame.svg
    livegrind export odd --format dot | dot -Tsvg -o graph.svg 2>warnings
    [[ ! -s warnings ]]
    for picture in flame.svg graph.svg; do
        run -0 texts_of $picture
        assert_line "text $name"
        refute_line --regexp '^script'
    done
    livegrind export odd --format json | python3 -m json.tool >/dev/null
}

@test "JSON keeps 63-bit counts exact" {
    printf 'events: Ir\nfn=f\n7 9007199254740993\n' >large
    livegrind export large --json | python3 -c 'import json, sys
p = json.load(sys.stdin)
assert p["totals"]["Ir"] == p["functions"][1]["self"]["Ir"] == 2**53 + 1
assert p["parts"][0]["self"] == [[0, 1, 0, 7, 0, 2**53 + 1]]'
}

@test "export names each mistake, and a failure leaves the old file" {
    run -2 livegrind export "$DIALECTS/yappi.out"
    assert_output --partial 'say which format'
    run -2 livegrind export "$DIALECTS/yappi.out" --format gprof
    assert_output --partial "no format 'gprof'"
    run -1 livegrind export "$DIALECTS/yappi.out" --format json -o /dev/full
    assert_output --partial 'No space left'
    echo old >kept.json
    run -1 bash -c "trap '' XFSZ; ulimit -f 1; livegrind export $DIALECTS/callgrind.out -o kept.json"
    assert_equal "$(cat kept.json*)" old
}

@test "a file past a limit, or plainly no profile, is refused without being read" {
    refusal() { (ulimit -v 200000 && livegrind report "$1"); }
    truncate -s 20G huge.bin
    run -1 refusal huge.bin
    assert_output --partial 'huge.bin: it holds more than 4 GiB, which is the limit'
    truncate -s 3G zeroes.bin
    run -1 refusal zeroes.bin
    assert_output --partial 'zeroes.bin: it is no profile'
    run -1 refusal /dev/zero
    assert_output --partial '/dev/zero: it is no profile'
    printf '\n\4\10\1' >large.pb && truncate -s 300M large.pb
    run -1 refusal large.pb
    assert_output --partial 'large.pb: it holds more than 256 MiB, which is the limit for a pprof'
}

@test "pprof is told of no line in a stack that did not run it" {
    cat >sides.c <<'C'
volatile long sum;
void either(int side) {
    if (side) { for (int i = 0; i < 9000; i++) sum += i; return; }
    for (int i = 0; i < 1000; i++) sum -= i;
}
void left(void) { either(1); }
void right(void) { either(0); }
int main(void) { left(); right(); }
C
    cc -g sides.c -o sides
    livegrind run -q -o run ./sides
    livegrind export run -o stacks.pprof
    livegrind export run --format pprof-lines -o lines.pprof
    traces() { go tool pprof -lines -traces "$1" | grep -A1 ' either ' | xargs | sed 's/ -- /\n/g'; }
    for file in stacks.pprof lines.pprof; do
        run -0 traces $file
        assert_line --regexp 'sides.c:3 left .*sides.c:6$'
        refute_line --regexp 'sides.c:3 right|sides.c:4 left'
    done
    assert_equal "$(costs_of stacks.pprof | grep -E '^(either|left|right) ')" \
        "$(costs_of run | grep -E '^(either|left|right) ')"
    lines() { livegrind export "$1" --format cachegrind | sed -n '/^fn=either/,/^f[nl]=/p' | grep '^[1-9]'; }
    assert_equal "$(lines lines.pprof)" "$(lines run)"
}
