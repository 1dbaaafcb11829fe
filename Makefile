PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
INSTALLED_DEV := $(VENV)/installed-dev

.PHONY: dev demo test lint docs bench

dev: $(INSTALLED_DEV)

demo: $(INSTALLED)
	$(BIN)/foregraph demo

test: $(INSTALLED_DEV)
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED_DEV)
	$(BIN)/python docs/write_reference.py

# Runs benchmarks/$(B).py, with underscores for the name's hyphens.
B ?= sweep
bench: $(INSTALLED_DEV)
	$(BIN)/python benchmarks/$(subst -,_,$(B)).py $(ARGS)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(INSTALLED_DEV): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
