PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test quick lint

demo: .venv/installed
	$(BIN)/hepafed demo --out out/demo-$$(date +%Y%m%d-%H%M%S)

test: .venv/installed-dev
	$(WRAP) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

quick: .venv/installed-dev
	$(WRAP) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
