# What every bats file loads, with "load ../lib/test": a sandbox for each test (sandbox.bash), and
# the assertions of bats-assert. A file with a setup or teardown of its own calls sandbox_open and
# sandbox_close from them.

bats_require_minimum_version 1.5.0
bats_load_library bats-support
bats_load_library bats-assert
# shellcheck source=tests/lib/sandbox.bash
source "$(dirname "${BASH_SOURCE[0]}")/sandbox.bash"

setup() {
    sandbox_open
}

teardown() {
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -v -n 15 "$WORK"/*.log "$WORK"/home/*.log 2>/dev/null || true
    sandbox_close
}

needs_root() {
    ((EUID == 0)) || skip "needs root"
}

# rounds SHORT FULL prints FULL under "make soak", and otherwise SHORT.
rounds() {
    if [[ ${SOAK-} ]]; then echo "$2"; else echo "$1"; fi
}

# result TEXT... adds a line to the runner's summary, also when the test passes.
result() {
    echo "# RESULT $*" >&3
}

# assert_json FILTER checks that jq's FILTER is true of $output.
# shellcheck disable=SC2154 # bats sets $output
assert_json() {
    jq -e "$@" <<<"$output" >/dev/null || fail "not true: $*"$'\n'"of: ${output:0:2000}"
}
