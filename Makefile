PYTHON ?= python3
ARCH ?= $(shell uname -m)
BIN := .venv/bin
COMPILED := $(shell find cext firmware -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]')

# Containers often set this. Installs here compile nothing ahead, so each process would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-system lint box test-arm test-sanitizers test-usb test-acceptance test-box test-installs test-bridge test-dicom test-serve test-gate test-random test-mutants test-systemd count-instructions api demo-model beam-judge

demo: .venv/product
	$(BIN)/flimcart demo

test: lint
	$(BIN)/pytest -q tests/firmware/lasers/test_safety.py --cov=flimcart_firmware.lasers.safety --cov-branch --cov-fail-under=100
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --ignore=tests/firmware/lasers/test_safety.py --ignore=tests/system
	$(BIN)/pytest tests/system/bench/test_demo.py

# Each keeps a core busy for a minute or two, in real time.
WHOLE_CASES = tests/system/theatre/test_operation.py tests/system/bench/test_specimen.py

test-system: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup tests/system --ignore=tests/system/bench/test_demo.py $(addprefix --ignore=,$(WHOLE_CASES))
	OMP_NUM_THREADS=1 $(BIN)/pytest $(WHOLE_CASES)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy firmware/deploy/*.py

test-arm: .venv/installed
	$(BIN)/python tests/system/builds/arm.py

test-sanitizers: .venv/installed
	$(BIN)/python tests/system/builds/sanitizers.py

test-usb: .venv/installed
	$(BIN)/python tests/system/usb/boot.py

test-acceptance: .venv/installed
	$(BIN)/pytest tests/system/acceptance/selftest.py

test-box: .venv/installed
	$(BIN)/pytest -s tests/system/packaging/box.py

test-installs: .venv/installed
	$(BIN)/pytest tests/system/packaging/installs.py

test-bridge: .venv/installed
	$(BIN)/pytest tests/system/bridge/clients.py

test-dicom: .venv/installed
	$(BIN)/pytest tests/system/hospital/archive.py

test-serve: .venv/installed
	$(BIN)/pytest tests/system/serve/hosts.py

test-gate: .venv/installed
	$(BIN)/pytest -s tests/system/gate/circuit.py

test-random: .venv/installed
	PYTHONPATH=tests OMP_NUM_THREADS=1 $(BIN)/python -m support.random_run

test-mutants: .venv/installed
	for part in safety dose stop; do PYTHONPATH=tests OMP_NUM_THREADS=1 $(BIN)/python -m support.mutation $$part || exit; done

test-systemd: .venv/installed
	$(BIN)/python tests/system/usb/boot.py --systemd

count-instructions: .venv/installed
	$(BIN)/python tests/system/packaging/count_instructions.py

api: .venv/installed
	$(BIN)/python docs/api/build.py

demo-model: .venv/installed
	PYTHONPATH=tools $(BIN)/python -m training.demo_model

beam-judge: .venv/installed
	PYTHONPATH=tools $(BIN)/python -m training.beam_judge

box: .venv/installed
	$(BIN)/python firmware/deploy/build_box.py $(ARCH)

# The demo needs none of the development tools. Python compiles what it imports, and pip would compile the rest too.
.venv/product: pyproject.toml setup.py $(COMPILED) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed: pyproject.toml setup.py $(COMPILED) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/product

$(BIN)/pip:
	$(PYTHON) -m venv .venv
