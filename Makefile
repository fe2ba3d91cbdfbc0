PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# Status 1 says that the planted faults were found.
demo: .venv/installed
	$(BIN)/fleetvet demo || test $$? -eq 1

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bpte,dev]'
	touch $@
