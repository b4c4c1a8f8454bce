#!/usr/bin/env bats
# The viewer in Chromium, or with TEST_BROWSER=firefox in that. Each test runs one script of
# tests/browser/.

load ../lib/test
load ../lib/fleet
load ../lib/profiling

browse() {
    node --test-reporter=spec "$ROOT/tests/browser/$1.js"
}

@test "the views of a profile have the command line's numbers, served and exported" {
    cp "$ROOT/tests/browser/shop.cc" .
    g++ -g -O0 -o shop "$WORK/shop.cc"
    valgrind -q --tool=callgrind --cache-sim=yes --branch-sim=yes --dump-instr=yes --collect-jumps=yes \
        --separate-recs=1 --callgrind-out-file=shop.out ./shop 300 200
    browse functions
}

@test "flame graphs, differences, dropped files, hostile names and failures" {
    browse paths
}

# shellcheck disable=SC2154 # set by start_hub
@test "history and releases, locally and on a hub" {
    start_hub home
    HUB=$hub WORK=$WORK browse history
}

# shellcheck disable=SC2154 # set by start_puppet and spawn
@test "a target is switched, zeroed and dumped from the page" {
    start_puppet
    livegrind attach "$puppet"
    spawn other sleep 600
    PUPPET=$puppet OTHER=$pid browse live
}

@test "second visits, namesakes, warnings and narrow screens" {
    browse visits
}

@test "after each step of a random walk, the page is what a fresh load shows" {
    STEPS=${STEPS:-$(rounds 24 600)} browse walk
}
