# `make bench` prints the tables of docs/performance.md; `bench/run.py --help` shows the choices.
PYTHON_WITH_NUMPY = $(shell python3 -c 'import numpy' 2>/dev/null && echo python3 || echo /usr/bin/python3)

.PHONY: bench
bench: all
	BUILD=$(BUILD) $(PYTHON_WITH_NUMPY) bench/run.py $(ROWS)
