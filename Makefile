# Every target sets itself up in .venv. It needs only Python 3.10 or later, Rust and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Only test-oldest and test-newest need these.
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13

# Messages name the crates' files, whose paths would otherwise be those of this machine.
export RUSTFLAGS += --remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=cargo

# Two processes, whose references don't fight over BLAS's threads.
PYTEST := -m pytest --numprocesses 2
test test-paths test-oldest test-newest: export OPENBLAS_NUM_THREADS = 1

tests = $(patsubst %,tests/test_%.py,$(1))
# These read other libraries' objects.
INPUT_TESTS := $(call tests,dask_rows dates exact_labels fill formula_faults frames labels lazy \
	lookalikes meta_estimators new_rows sklearn streams_of_levels text values versions wide_frames)
# Every file is numeric unless it is named here.
NOT_NUMERIC := $(INPUT_TESTS) $(call tests,code_map compatibility concurrency dask docs memory_limit \
	messages notices plot progress settings vector_paths)
NUMERIC_TESTS := $(filter-out $(NOT_NUMERIC),$(wildcard tests/test_*.py))

.PHONY: demo test test-paths test-oldest test-newest lint bench develop wheel notices
# The targets share one environment, which two pips must not write at once.
.NOTPARALLEL:

demo: $(VENV)/demo.installed develop
	$(BIN)/python examples/demo.py

# Both builds use the release profile, so the dependencies compile once.
test: $(VENV)/test.installed develop
	cargo test --release --locked
	$(BIN)/python $(PYTEST)

# The numeric tests on each vector path of this machine, but for the one that `test` takes.
test-paths: $(VENV)/test.installed develop
	paths=$$($(BIN)/python -c 'from gradfit._core import *; print(*{*simd_paths()} - {simd_path()})') && \
	for path in $$paths; do \
		echo "GRADFIT_SIMD=$$path" && export GRADFIT_SIMD=$$path && \
		cargo test --release --locked --quiet --lib && \
		$(BIN)/python $(PYTEST) --quiet $(NUMERIC_TESTS) || exit 1; \
	done

# The package in place, beside the oldest or the newest release of every library.
test-oldest: OTHER_PYTHON = $(OLDEST_PYTHON)
test-newest: OTHER_PYTHON = $(NEWEST_PYTHON)
test-oldest test-newest: test-%: develop
	$(MAKE) PYTHON="$(OTHER_PYTHON)" VENV=$(VENV)-$* $(VENV)-$*/$*.installed
	PYTHONPATH="$(abspath python)" $(VENV)-$*/bin/python $(PYTEST) $(INPUT_TESTS)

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

wheel: | $(BIN)/pip
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python .ci/check-wheel dist/*.whl

# It needs: cargo install cargo-about --features cli
notices:
	cargo fetch --locked
	cargo about generate --frozen --fail --features python --config .ci/notices/about.toml \
		--output-file THIRD-PARTY-NOTICES.txt .ci/notices/about.hbs

develop: $(VENV)/build.installed
	VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/maturin develop --release --locked

$(VENV)/%.installed: $(wildcard requirements/*.txt) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --requirement requirements/$*.txt
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
