# make bench runs every executable in tests/bench/; make bench-NAME runs one. Each prints Markdown.
# tests/lib/bench.bash lists the variables that shorten or narrow a run. One that watches a process
# for a DURATION takes its full time only when it is run alone.
.PHONY: bench

BENCHMARKS := $(shell find tests/bench -maxdepth 1 -type f -perm -100 2>/dev/null | sort)

bench: test-programs
	@status=0; for benchmark in $(BENCHMARKS); do \
		BUILD=$(BUILD) DURATION=$${DURATION:-20} $$benchmark || { echo "$$benchmark failed" >&2; status=1; }; \
	done; exit $$status

bench-%: test-programs FORCE
	@BUILD=$(BUILD) tests/bench/$*
