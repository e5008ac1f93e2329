# Every target sets itself up in .venv. It needs only Python 3.10 or later, Rust and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint bench develop
# The targets share one environment, which two pips must not write at once.
.NOTPARALLEL:

demo: $(VENV)/demo.installed develop
	$(BIN)/python examples/demo.py

# Both builds use the release profile, so the dependencies compile once.
test: $(VENV)/test.installed develop
	cargo test --release --locked
	$(BIN)/python -m pytest

# The package in place, beside the oldest scikit-learn that it supports.
test-oldest: develop
	$(MAKE) VENV=$(VENV)-oldest $(VENV)-oldest/oldest.installed
	PYTHONPATH=python $(VENV)-oldest/bin/python -m pytest tests/test_meta_estimators.py

lint: $(VENV)/lint.installed develop
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	PYO3_PYTHON="$(abspath $(BIN))/python" cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml gradfit._core

# For example: make bench ARGS="fit sweep --write"
bench: $(VENV)/bench.installed develop
	$(BIN)/python -m benchmarks $(ARGS)

develop: $(VENV)/build.installed
	VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/maturin develop --release --locked

$(VENV)/%.installed: $(wildcard requirements/*.txt) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --requirement requirements/$*.txt
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
