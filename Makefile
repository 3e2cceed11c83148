PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-cluster test-browser test-slow lint benchmark

demo: $(VENV)/installed
	$(BIN)/hsim run configs/quickstart.toml

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

test-cluster: $(VENV)/installed-dev
	tests/cluster/run $(BIN)/pytest

test-browser: $(VENV)/installed-dev
	$(BIN)/pytest -m browser

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -m lint tests/test_public_names.py

benchmark: $(VENV)/installed-dev
	$(BIN)/python benchmarks/speed.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@ $(VENV)/installed
