#!/usr/bin/env bats
# The tests of viewer.bats, in Firefox.

load ../lib/test

@test "the viewer and its export work in Firefox" {
    command -v firefox-esr || command -v firefox || skip "needs Firefox"
    STEPS=$(rounds 9 300) TEST_BROWSER=firefox bats "$BATS_TEST_DIRNAME/viewer.bats"
}
