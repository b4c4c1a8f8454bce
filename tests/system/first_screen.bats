#!/usr/bin/env bats
# What "livegrind report" and the other views say first.

load ../lib/test
load ../lib/profiling

# line_of REGEX prints the number of the first line of $output that matches, blank ones counted.
line_of() {
    grep -nEm1 "$1" <<<"$output" | cut -d: -f1
}

# A server whose cost divides in serve, under four frames that only hand it on.
stacks() {
    local trunk='_start;start_main;main;loop;serve'
    echo "$trunk;query;postgres+0x10 5800"
    echo "$trunk;query;plan 1000"
    for i in {1..32}; do echo "$trunk;minor$i 100"; done
}

@test "the table starts within five lines, after the caveats that matter and their shares" {
    stacks >a.folded
    for COLUMNS in 80 200; do
        COLUMNS=$COLUMNS run -0 livegrind report a.folded
        assert [ "$(line_of '^ *Self .* Function')" -le 5 ]
        assert [ "$(line_of '^No symbols for 58.0%.* debug package')" -le 4 ]
    done
}

@test "an idle service gets no caveat for waiting" {
    start_puppet
    livegrind attach "$puppet" -q --for 300ms
    run -0 livegrind report last
    refute grep -qi 'wait\|kernel' <(head -n 2 <<<"$output")
}

@test "the inclusive list starts where the cost divides, after the hottest path" {
    stacks >a.folded
    run -0 livegrind report a.folded
    assert_line '  100%  _start > start_main > main > loop > serve'
    assert_line ' 68.0%  query'
    assert_line ' 58.0%  postgres+0x10'
    assert_regex "$(grep -A2 '^By inclusive' <<<"$output" | tail -n 1)" ' 100% .* serve$'
    run -0 livegrind report a.folded --json
    assert_json '[.hottest_path[] | [.name, .share]][-2:] == [["query", 0.68], ["postgres+0x10", 0.58]]'
}

@test "a shortened name keeps the function's own" {
    local scope=a_rather_long_namespace::and_another_one_inside_it::Container
    printf '%s 123456789\n' \
        "main;std::vector<int, std::allocator<int> > $scope<char, long>::insert_unique_element(int const&, bool) const" \
        "main;$scope::drop_in_place_slowly::{{closure}}::h0123456789abcdef" \
        'main;github.com/someone/a-long-project/internal/storage.(*Engine).CompactAllLevelsNow' \
        'main;handleClientsWithPendingWritesUsingThreads' >a.folded
    for command in "report a.folded" "callees a.folded main"; do
        # shellcheck disable=SC2086 # several words
        COLUMNS=80 run -0 livegrind $command
        refute_line --regexp '.{81}'
        for own in ::insert_unique_element '::drop_in_place_slowly::{{closure}}' .CompactAllLevelsNow \
            handleClientsWithPendingWritesUsingThreads; do
            assert_line --partial "$own"
        done
    done
}

@test "every view of an incomplete profile says so first" {
    printf 'int work(int n) { return n + 1; }\nint main(void) { return *(volatile int *)0 = work(1); }\n' >crash.c
    gcc -g -o crash crash.c
    run livegrind run -q -o crash.livegrind -- ./crash
    for command in report "annotate crash.livegrind work" "callers crash.livegrind work" "callees crash.livegrind main"; do
        # shellcheck disable=SC2086 # several words
        run -0 livegrind ${command/#report/report crash.livegrind}
        assert [ "$(line_of '^Incomplete: .*SIGSEGV')" -le 2 ]
    done
}

@test "a program goes by the name that it was started with" {
    mkdir bin elsewhere
    cp "$HELPERS/puppet" bin/check-files
    ln -s check-files bin/a-server-with-a-long-name
    ln -s ../bin/check-files elsewhere/tool
    for started in bin/a-server-with-a-long-name elsewhere/tool bin/check-files; do
        start_puppet "./$started"
        livegrind attach "$puppet" -q
        ask work 10
        livegrind detach "$puppet"
        run -0 livegrind report last --json
        assert_json ".functions[] | select(.name == \"unit_of_work\") | .object == \"$WORK/$started\" and .line > 0"
        livegrind report last --focus check-files --all | grep -q unit_of_work
    done
}
