BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
# uv finds or fetches the Python that .python-version names. If it is not on the PATH, it is installed into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test test-long lint install

demo: install
	@BOOTCOMP_PROJECT="$(CURDIR)" $(BIN)/bootcomp run

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The whole demo held to its targets, the Dagster daemon and UI, real photos, faults and a cluster.
test-long: install
	$(BIN)/pytest -q -m long --numprocesses 2 --dist loadfile --no-loadscope-reorder tests/test_*.py tests/pipeline tests/models

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

install: .venv/installed-$(PYTHON_VERSION)

# An environment of another Python is replaced.
.venv/installed-$(PYTHON_VERSION): pyproject.toml constraints.txt | $(filter .uv/%,$(UV))
	$(BIN)/python --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || "$(UV)" venv --quiet --seed --clear .venv
	"$(UV)" pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@

# From another folder, because pyenv's python3 fails in this one if it lacks the version in .python-version.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv
