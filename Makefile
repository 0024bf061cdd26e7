# Every target sets itself up; it needs only Python 3.8 or later, make and a package index.
MATRIX ?= matrix.yaml
PYTHON ?= python3
PYTEST_ARGS ?= -n 2 --dist loadfile

BIN := .venv/bin
# uv does not read pip's index and certificate settings by itself.
UV := $(PYTHON) -I runner/trtmatrix/launch/indexes.py .bootstrap/bin/uv
GET_UV := pip install -qq --disable-pip-version-check uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: matrix quick test lint check-api bench
.DELETE_ON_ERROR:
.NOTPARALLEL:

matrix: .venv/.product
	$(BIN)/trtmatrix run "$(MATRIX)"

quick: .venv/.dev
	$(BIN)/python -m pytest -q -m "not slow" --timeout 10 $(PYTEST_ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

check-api: .venv/.dev
	$(BIN)/python -m tests.worker.api.check

bench: .venv/.bench
	$(BIN)/python -m benchmarks

.bootstrap/bin/uv:
	@if $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) -m $(GET_UV) --no-user --upgrade --target .bootstrap; \
	elif $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(PYTHON) -m venv .bootstrap && .bootstrap/bin/python -m $(GET_UV); \
	elif command -v uv >/dev/null; then \
		mkdir -p $(@D) && ln -sf "$$(command -v uv)" $@; \
	else \
		echo "$(PYTHON) has neither pip nor venv. Install python3-pip, python3-venv or uv." >&2; exit 3; \
	fi

# The system's Python where it is new enough; otherwise uv finds or downloads one.
.venv/pyvenv.cfg: | .bootstrap/bin/uv
	@$(UV) venv --quiet --no-project --allow-existing .venv --python \
		"$$($(PYTHON) -c 'import sys; print(sys.executable if sys.version_info >= (3, 11) else ">=3.11")')"

.venv/.product: pyproject.toml .venv/pyvenv.cfg | .bootstrap/bin/uv
	@echo "Installing trtmatrix into .venv"
	@$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml .venv/pyvenv.cfg | .bootstrap/bin/uv
	$(INSTALL) --editable ".[ray]" --group dev
	@touch $@ .venv/.product

.venv/.bench: .venv/.product
	$(INSTALL) --group bench
	@touch $@
