#!/usr/bin/env bats
# The command line as a whole: help, exit statuses, manual pages and completion.
load ../lib/test

@test "mistakes exit with 2 and one line, failures with 1" {
    run -0 livegrind --version
    assert_output --regexp '^livegrind [0-9]+\.[0-9]+'
    run -2 livegrind reprot
    assert_output "livegrind: unknown command 'reprot'; did you mean report? (see 'livegrind --help')"
    run -2 livegrind report
    run -2 livegrind report a b
    run -2 livegrind
    run -1 livegrind report missing.out
    run -1 sh -c 'livegrind --help >/dev/full'
    assert_output --partial "No space left"
}

@test "the control commands load no heavy library" {
    run -0 ldd "$BUILD/bin/livegrind"
    refute_output --regexp 'capstone|curses|curl|libdw'
}

@test "the daemon starts without the libraries of a fleet" {
    run -0 ldd "$BUILD/bin/livegrindd"
    refute_output --regexp 'curl|gnutls|microhttpd|systemd'
}

@test "every command has help and a manual page, and refuses an unknown option" {
    for name in $(livegrind manual --list); do
        run -0 livegrind "$name" --help
        assert_line -n 0 --partial "Usage: livegrind $name"
        run -2 livegrind "$name" --no-such-option
        assert_equal "${#lines[@]}" 1
    done
    run -0 groff -man -ww -z "$BUILD"/share/man/man1/livegrind*.1
    assert_output ""
    run -0 groff -man -Tascii -P-cbou "$BUILD/share/man/man1/livegrind-diff.1"
    assert_output --partial "--fail-above LIMITS"
}

@test "bash completes commands, options and their values" {
    # shellcheck source=/dev/null
    source "$BUILD/share/bash-completion/completions/livegrind"
    complete_words() {
        COMP_WORDS=(livegrind "$@") COMP_CWORD=$#
        _livegrind || true
        echo "${COMPREPLY[*]}"
    }
    touch latest.out
    assert_equal "$(complete_words calle)" "callers callees"
    assert_equal "$(complete_words report --thres)" --threshold
    assert_equal "$(complete_words report --group c)" "class cycle"
    assert_equal "$(complete_words report --group = o)" object
    assert_equal "$(complete_words report la)" "latest.out last last~1"
}

@test "zsh completes them too" {
    screen() { tmux -S "$WORK/tmux" "$@" 3>&-; }
    shows() { screen capture-pane -p | grep -q -- "$1"; }
    screen -f /dev/null new-session -d "zsh -f"
    screen send-keys "fpath=($BUILD/share/zsh/vendor-completions \$fpath); autoload compinit; compinit -uD; echo rea''dy" Enter
    wait_until shows ready
    screen send-keys "livegrind repo" Tab "--grou" Tab "ob" Tab
    wait_until shows "livegrind report --group=object"
    screen kill-server
}
