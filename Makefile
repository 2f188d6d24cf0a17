PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long lint install

demo: install
	@BOOTCOMP_PROJECT="$(CURDIR)" $(BIN)/bootcomp run

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The whole demo held to its targets, the Dagster daemon and UI, real photos, faults and a cluster.
test-long: install
	$(BIN)/pytest -q -m long --numprocesses 2 --dist loadfile --no-loadscope-reorder tests/test_*.py tests/pipeline

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
