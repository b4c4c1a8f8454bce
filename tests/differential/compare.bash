# Builds random programs, and lists what a profiler counted in them in a form that diff can compare.
# shellcheck disable=SC2034 # the variables are for the tests that load this file

# Caches so small that a short program fills them, with lines of two sizes.
SIMULATION=(--cache-sim=yes --branch-sim=yes --collect-bus=yes '--I1=1024,2,64' '--D1=3072,3,64' '--LL=16384,4,128')
PLAIN_FILE=(--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --separate-recs=1)

# build_random SEED [callgrind] makes ./random-SEED, far from address 0 if the seed is odd.
build_random() {
    local base=$(($1 % 2 ? 0x3210000000 : 0x400000))
    "$BUILD/tests/generate-program" "$@" >"random-$1.s"
    gcc -nostdlib -static "-Wl,-Ttext-segment=$(printf %#x "$base")" -o "random-$1" "random-$1.s"
}

# list_costs FILE prints a Callgrind file as sorted lines: "self ADDRESS COST...",
# "call SITE CALLEE CALLS COST..." and "jump FROM TO COUNT", without trailing zeroes.
list_costs() {
    awk '
        function add(key, first, from,    i) {
            for (i = from; i <= NF; i++) sum[key, first + i - from] += $i
            if (first + NF - from > width[key]) width[key] = first + NF - from
        }
        /^(calls|jump|jcnd)=/ { split($1, word, "[=/]"); kind = word[1]; target = $2; next }
        !/^0x/ { next }
        kind == "" { add("self " $1, 1, 2) }
        kind == "calls" { key = "call " $1 " " target; sum[key, 1] += word[2]; add(key, 2, 2) }
        kind ~ /^j/ { key = "jump " $1 " " target; sum[key, 1] += word[2]; sum[key, 2] += word[3]; width[key] = 2 }
        { kind = "" }
        END {
            for (key in width) {
                line = key
                for (i = 1; i <= width[key]; i++) line = line " " sum[key, i] + 0
                sub(/( 0)+$/, "", line)
                if (line != key) print line
            }
        }' "$1" | sort
}

# count NAME OPTION... -- PROGRAM leaves the program's output in NAME.out and its costs in NAME.costs.
count() {
    livegrind run -q -o "$1.profile" "--callgrind-out-file=$1.callgrind" "${PLAIN_FILE[@]}" "${@:2}" >"$1.out"
    list_costs "$1.callgrind" >"$1.costs"
}

# The same under Callgrind, told not to optimise loads and branches away.
count_with_callgrind() {
    timeout 60 valgrind -q --tool=callgrind --vex-iropt-level=0 "--callgrind-out-file=$1.callgrind" \
        "${PLAIN_FILE[@]}" "${@:2}" >"$1.out"
    list_costs "$1.callgrind" >"$1.costs"
}

# totals_of FILE prints all that a Callgrind file has counted. Callgrind's own has its last block only here.
totals_of() {
    sed -n 's/^summary: //p' "$1" | sed -E 's/( 0)+$//'
}

# assert_same_costs FILE FILE PROGRAM shows the first differences with their instructions.
assert_same_costs() {
    local address
    [[ -s $1 ]] || fail "$1 is empty"
    diff "$1" "$2" >difference && return
    head -n 20 difference
    awk '/^[<>]/ && !seen[$3]++ && ++shown <= 5 { print $3 }' difference | while read -r address; do
        objdump -d -M intel "--start-address=$address" "--stop-address=$((address + 15))" "$3" | grep -m 1 $'^ *[0-9a-f]*:\t'
    done
    fail "$3: $1 (<) and $2 (>) differ"
}

# tabulate PROFILE prints, with tabs between them, "function NAME CALLS SELF... INCLUSIVE..." in the
# order of their numbers, and then for each part "part", and "path PARENT FUNCTION CALLS COST...".
tabulate() {
    livegrind export "$1" --format json -o "$1.json"
    jq -r '(.functions[] | ["function", .name, .calls, .self[], .inclusive[]]),
           (.parts[] | ["part"], ["path"] + .paths[]),
           ["flags", .incomplete, .paths_cut, .graph_approximate] | @tsv' "$1.json" >"$1.tsv"
}

# list_paths PROFILE prints those lines with each path spelt out, and the parts summed.
list_paths() {
    tabulate "$1"
    awk -F '\t' '
        $1 == "function" { name[functions++] = $2 }
        $1 == "part" { rows = 0; next }
        $1 != "path" { $1 = $1; if (!/^function [^ ]*( 0)+$/) print; next }
        { path = spelt[rows++] = ($2 < 0 ? "" : spelt[$2] ";") name[$3]; width[path] = NF }
        { for (i = 4; i <= NF; i++) sum[path, i] += $i }
        END {
            for (path in width) {
                line = "path " path
                for (i = 4; i <= width[path]; i++) line = line " " sum[path, i]
                print line
            }
        }' "$1.tsv" | sort
}

# assert_same_paths PROGRAM [REGEX] compares the functions and paths of step.profile and translate.profile.
assert_same_paths() {
    list_paths step.profile | grep -E "${2-.}" >step.paths
    list_paths translate.profile | grep -E "${2-.}" >translate.paths
    diff step.paths translate.paths >difference && return
    sed -E 's/(.{60}).*(.{140})/\1...\2/; 30q' difference
    fail "$1: step.paths (<) and translate.paths (>) differ"
}

# assert_paths_add_up PROFILE checks, for each function and event, that what its paths cost without
# their callees is its self cost.
assert_paths_add_up() {
    tabulate "$1"
    awk -F '\t' '
        $1 == "function" { events = (NF - 3) / 2; name[functions + 0] = $2
                           for (e = 1; e <= events; e++) left[functions + 0, e] = $(3 + e); functions++ }
        $1 == "part" { rows = 0 }
        $1 == "path" { of[rows++] = $3
                       for (e = 1; e <= events; e++) { left[$3, e] -= $(4 + e); if ($2 >= 0) left[of[$2], e] += $(4 + e) } }
        END {
            for (f = 0; f < functions; f++)
                for (e = 1; e <= events; e++)
                    if (left[f, e]) { print name[f] " has " left[f, e] " of event " e " on no path"; wrong = 1 }
            exit wrong || !rows
        }' "$1.tsv" || fail "the paths of $1 do not add up"
}
