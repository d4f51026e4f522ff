# `make bench ROWS='product_*'` needs PyTorch; `bench/run.py --help` shows the choices.
.PHONY: bench
bench: all
	BUILD=$(BUILD) $(PYTHON) bench/run.py $(ROWS)
