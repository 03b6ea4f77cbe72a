PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 8

.PHONY: run test check lint ruff

run: .venv/installed
	$(BIN)/interp run experiments/studies/default.toml --out runs/default

test: .venv/installed-dev
	$(PYTEST)

# For every commit.
check: ruff
	$(PYTEST) -m "not slow"

lint: ruff
	$(BIN)/mypy

ruff: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
