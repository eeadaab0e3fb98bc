PYTHON ?= python3
BIN := .venv/bin
KERNEL := $(wildcard cext/flimcart_kernel/*.pyx cext/flimcart_kernel/*.pxd cext/flimcart_kernel/*.[ch])

.PHONY: demo test lint test-arm test-sanitizers

demo: .venv/installed
	$(BIN)/flimcart demo

test: lint
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-arm: .venv/installed
	$(BIN)/python tests/kernel/builds/arm.py

test-sanitizers: .venv/installed
	$(BIN)/python tests/kernel/builds/sanitizers.py

.venv/installed: pyproject.toml setup.py $(KERNEL)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
