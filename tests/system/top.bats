#!/usr/bin/env bats
# The live views, top and stack.
load ../lib/test
load ../lib/profiling

# A program that calls tick a hundred times between its naps.
start_ticker() {
    cat >ticker.c <<'EOF'
#include <unistd.h>
void tick(void) {}
void nap(void) { usleep(20000); }
void serve(void) { for (;; nap()) for (int i = 0; i < 100; i++) tick(); }
int main(void) { write(1, "ready\n", 6); serve(); }
EOF
    gcc -g ticker.c -o ticker
    spawn ticker ./ticker
    wait_until grep -q ready ticker.log # past the dynamic linker, whose calls would outnumber tick's
    livegrind attach -q "$pid"
}

screen() {
    tmux -S "$WORK/tmux" "$@" 3>&-
}

shows() {
    screen capture-pane -p | grep -E -- "$1"
}

@test "stack shows each frame with its cost so far" {
    start_ticker
    has_ticked() { livegrind stack "$pid" | tee stack.txt | grep -zP ' nap .*\n.* [1-9][0-9,]* +serve '; }
    wait_until has_ticked
    run -0 cat stack.txt
    assert_output --regexp "Thread $pid .*[0-9] +nap +ticker.c:3.*[1-9][0-9,]* +serve +ticker.c:4.* main +ticker.c:5"
    run -0 livegrind stack "$pid" --json
    assert_json '.[0].frames | map(.function) | index("main") < index("serve")'
}

@test "top prints rates to a pipe" {
    start_ticker
    run -0 livegrind top "$pid" --interval 0.5 --json
    # It cannot nap more than 50 times a second, or once more at the edge of the interval.
    assert_json '.functions[] | select(.name == "tick") | .calls > 0 and .calls <= 5300'
    run -1 livegrind top "$$"
}

@test "a reading that comes late does not raise the rates" {
    start_ticker
    ticker=$pid agent=$(status_of "$pid" agent_pid)
    spawn top livegrind top "$ticker" --interval 0.5 --iterations 3 --json
    wait_until grep -q tick top.log
    send_signal STOP "$agent"
    sleep 1
    send_signal CONT "$agent"
    finish "$pid"
    run -0 jq -s '[.[].functions[] | select(.name == "tick").calls]' top.log
    assert_json 'length == 3 and max <= 5300'
}

@test "top's keys sort, open a function, dump and switch" {
    start_ticker
    screen -f /dev/null new-session -d -x 100 -y 24 "livegrind top $pid --interval 0.1; echo status \$?; sleep 60"
    wait_until shows "Ir per second"
    screen send-keys t c
    wait_until shows "Sorted by calls"
    wait_until shows " tick "
    screen send-keys Enter
    wait_until shows "< serve"
    wait_until shows "\* tick"
    screen send-keys o
    wait_until is_in_state "$pid" off
    screen send-keys d
    wait_until shows Dumped
    (($(calls_of tick) > 0))
    screen send-keys q
    wait_until shows "status 0"
    screen kill-server
}
