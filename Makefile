PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 8
LOWEST ?= build/lowest

.PHONY: gpu-check run test test-lowest check lint ruff

run: .venv/installed
	$(BIN)/interp run experiments/studies/default.toml --out runs/default

test: .venv/installed-dev
	$(PYTEST)

# Tests with the oldest release that pyproject.toml allows of each dependency, and current test tools.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest --numprocesses logical --maxprocesses 8

# For every commit.
check: ruff
	$(PYTEST) -m "not slow"

# Needs a CUDA card with 40 GB, and no network once the packages are installed.
gpu-check: .venv/installed-dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no CUDA device.')"
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m cuda
	mkdir -p runs
	HF_HUB_OFFLINE=1 $(BIN)/python experiments/benchmark/benchmark.py --random-8b --repeats 1 \
		--case "5 steps, generation" --scale 8 --max-tokens 64 --out runs/gpu-check.csv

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

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --python $(LOWEST) --resolution lowest-direct \
		--extra export --extra peft --extra ray --extra server > $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --constraint $(LOWEST)/versions.txt --editable '.[dev]'
	touch $@
