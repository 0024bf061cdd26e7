# Every target sets itself up; it needs Python 3.8 or later, make and a package index.
MATRIX ?= matrix.yaml
PYTHON ?= python3
PYTEST_ARGS ?= -n 2 --dist loadfile

BIN := .venv/bin
VERSION := $(shell cat .python-version)
SUITS := import sys; sys.exit(not sys.version.startswith("$(VERSION)."))
# uv does not read pip's index and certificate settings by itself.
UV := $(PYTHON) -I runner/trtmatrix/launch/indexes.py .bootstrap/bin/uv
GET_UV := pip install -qq --disable-pip-version-check uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: matrix quick test lint check-api bench sample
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

sample: .venv/.dev
	$(BIN)/python -m tests.report.renew_sample "$(or $(RUN),$(error Name a run: make sample RUN=reports/latest))"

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

# A .venv whose Python is gone or of another version is made again. It may be the user's, so it is only moved.
ifneq ($(shell $(BIN)/python -c '$(SUITS)' 2>/dev/null && echo yes),yes)
.PHONY: .venv/pyvenv.cfg
endif

# The system's Python where it suits; otherwise uv finds or downloads one.
.venv/pyvenv.cfg: | .bootstrap/bin/uv
	@if [ -f $@ ]; then \
		old=$$(mktemp -d .venv-old.XXXX) && mv -T .venv $$old && \
		echo "trtmatrix needs Python $(VERSION), which .venv lacks. Moved it to $$old"; \
	fi
	@$(UV) venv --quiet --no-project --allow-existing .venv --python \
		"$$($(PYTHON) -c '$(SUITS)' && command -v $(PYTHON) || echo '$(VERSION)')" || { \
		echo "trtmatrix needs Python $(VERSION), and none was found or could be downloaded." \
			"Install one, and name it: make PYTHON=python$(VERSION)" >&2; exit 3; }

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
