# What every benchmark sources: a sandbox, samples, and Markdown tables of their medians.
#
#   ROUNDS       times that each measurement is repeated, interleaved with its rivals (5)
#   PEER_ROUNDS  in how many of those rounds Valgrind takes part (1)
#   ONLY         a regular expression that picks workloads, services or rows by name
#   VALGRIND     further Valgrinds besides Debian's; the fastest is the peer
set -euo pipefail
export LC_ALL=C
# shellcheck source=tests/lib/sandbox.bash
source "$(dirname "${BASH_SOURCE[0]}")/sandbox.bash"
# shellcheck source=tests/lib/profiling.bash
source "$ROOT/tests/lib/profiling.bash"

: "${ROUNDS:=5}" "${PEER_ROUNDS:=1}"
# shellcheck disable=SC2034 # for the benchmarks
read -ra PEERS <<<"/usr/bin/valgrind ${VALGRIND-}"

sandbox_open
trap sandbox_close EXIT
SAMPLES=$WORK/samples
: >"$SAMPLES"

# chosen NAME... prints those that ONLY picks.
chosen() {
    printf '%s\n' "$@" | grep -xE "${ONLY:-.*}" || true
}

# Valgrind hides AVX-512. After this, glibc picks the same string routines without Valgrind as under it.
hide_avx512() {
    export GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD
}

# record ROW COLUMN VALUE. The columns COLUMN@PEER are the same measurement of rival Valgrinds.
record() {
    printf '%s\t%s\t%s\n' "$@" >>"$SAMPLES"
}

# measure COMMAND... sets $cpu and $wall (seconds) and $peak_kb, for all its descendants.
measure() {
    local out=$WORK/measure.$BASHPID
    "$HELPERS/measure" "$out" "$@" </dev/null >/dev/null 2>"$out.err" || {
        echo "failed: $*" && cat "$out.err"
        return 1
    } >&2
    # shellcheck disable=SC2034
    read -r cpu wall peak_kb <"$out"
}

# measure_run ARGUMENT... measures "livegrind run", from the daemon's start to its end.
measure_run() {
    local home=$WORK/home.$BASHPID
    mkdir -p "$home"
    # shellcheck disable=SC2016 # the inner shell expands it
    LIVEGRIND_HOME=$home measure sh -c 'livegrind run -q "$@" && exec livegrind shutdown' sh "$@"
}

# calculate EXPRESSION prints its value, or nothing if an operand is missing.
calculate() {
    awk "BEGIN { printf \"%.9g\", $1 }" 2>/dev/null || true
}

# statistics ROW COLUMN prints the median, the least and the most, of the best peer if there are several.
statistics() {
    sort -t $'\t' -k 3,3g "$SAMPLES" | awk -F '\t' -v row="$1" -v column="$2" '
        $1 == row && ($2 == column || index($2, column "@") == 1) { value[$2, ++count[$2]] = $3 }
        END {
            for (peer in count) {
                n = count[peer]
                median = (value[peer, int((n + 1) / 2)] + value[peer, int(n / 2) + 1]) / 2
                if (line == "" || median < best) { best = median; line = median " " value[peer, 1] " " value[peer, n] }
            }
            print line
        }'
}

median() {
    statistics "$@" | cut -d ' ' -f 1
}

# cell ROW COLUMN [SCALE] prints the median, with half the range as the spread.
cell() {
    statistics "$1" "$2" | awk -v scale="${3:-1}" '{
        if (!NF) { printf "-"; exit }
        printf ($1 * scale >= 100 ? "%.0f" : "%.3g"), $1 * scale
        if ($3 > $2 && $1 > 0) printf " ±%.0f%%", 50 * ($3 - $2) / $1
    }'
}

# ratio ROW COLUMN OTHER-COLUMN
ratio() {
    local above below
    above=$(median "$1" "$2") below=$(median "$1" "$3")
    [[ ! $above || ! $below ]] || calculate "$above / $below"
}

as_times() {
    if [[ $1 ]]; then printf '%.*fx' $((${1%%.*} < 10 ? 2 : 1)) "$1"; else printf -- -; fi
}

# times_cell ROW COLUMN OTHER-COLUMN
times_cell() {
    as_times "$(ratio "$@")"
}

# table TITLE COLUMN...
table() {
    printf '\n### %s\n\n' "$1"
    shift
    row "$@"
    row "${@/*/---}"
}

row() {
    printf '| %s ' "$@"
    echo '|'
}
