#!/usr/bin/env bats
# The viewer in Chromium. Each test runs one script of tests/browser/.

load ../lib/test

browse() {
    node --test-reporter=spec "$ROOT/tests/browser/$1.js"
}

@test "the views of a profile have the command line's numbers, served and exported" {
    g++ -g -O0 -o shop "$ROOT/tests/browser/shop.cc"
    valgrind -q --tool=callgrind --cache-sim=yes --branch-sim=yes --dump-instr=yes --collect-jumps=yes \
        --separate-recs=1 --callgrind-out-file=shop.out ./shop 300 200
    browse functions
}

@test "flame graphs, differences, dropped files, hostile names and failures" {
    browse paths
}
