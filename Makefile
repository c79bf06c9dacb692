PYTHON ?= python3
BIN := .venv/bin
TEST_MODEL := local:HuggingFaceTB/SmolLM2-135M-Instruct
# A prefix for the commands that start Ray. CI gives scripts/loopback-only.
ISOLATE ?=

.PHONY: run test test-integration test-cluster test-deploy soak lint bench setup constraints

run: setup
	@$(BIN)/headwater up --demo $(ARGS)

test: setup
	$(ISOLATE) $(BIN)/pytest $(ARGS)

test-deploy: ISOLATE = scripts/loopback-only

# Each installs the other programs that it needs, and runs the tests with its marker.
test-integration test-cluster test-deploy: test-%: setup
	for script in tests/$*/install/*; do $$script || exit; done
	$(ISOLATE) $(BIN)/pytest -rfEs -m $* $(ARGS)

soak: setup
	$(ISOLATE) $(BIN)/pytest -m soak $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup
	-benchmarks/peers/install-portkey
	$(ISOLATE) $(BIN)/python -m benchmarks $(ARGS)

# `headwater up` downloads the model that it is given, so only the tests' model is named here.
setup: .venv/installed
	@$(BIN)/python -m serve_app.launch $(TEST_MODEL)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Headwater needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]'
	@touch $@

# Pins what pyproject.toml has gained. ARGS=--upgrade raises every pin.
constraints:
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --extra dev pyproject.toml -o constraints.txt $(ARGS)
