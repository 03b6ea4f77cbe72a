PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 8
LOWEST ?= build/lowest
# For gpu-check: the PYTHON that was asked for, else that of .venv, else python3.
EXISTING := $(if $(filter file,$(origin PYTHON)),$(firstword $(wildcard $(BIN)/python) $(PYTHON)),$(PYTHON))
DEVICE ?= cuda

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

# Needs a CUDA card with 40 GB. It installs nothing, and its time limits add up to under ten minutes.
# The timings are taken even if a test fails. DEVICE=cpu rehearses it on pretend cards and a tiny model.
gpu-check: export HF_HUB_OFFLINE = 1
gpu-check:
	timeout 50 $(EXISTING) -c "import sys, pytest, torch; \
		'$(DEVICE)' == 'cpu' or torch.cuda.is_available() or sys.exit('torch sees no CUDA device.')"
	timeout 270 $(EXISTING) -m pytest -o addopts=--import-mode=importlib -W ignore::pytest.PytestUnknownMarkWarning \
		-v tests/model/engine/test_cuda.py $(if $(filter cpu,$(DEVICE)),--pretend-cards); tests=$$?; \
	timeout 270 $(EXISTING) -m experiments.gpu_check --device $(DEVICE) && exit $$tests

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
