# Needs Python 3.11 or later. Pass options with ARGS, as in `make run ARGS="--port 9000"`.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Each test process starts its own mongod. On one that they shared, tests would meet each other's data.
PROCESSES ?= $(if $(MEMORIX_TEST_MONGO_URL),0,3)

.PHONY: run install test test-browser lint faults bench

run: $(INSTALLED)
	$(BIN)/memorix serve --demo $(ARGS)

install: $(INSTALLED)

# Tests start the service dozens of times, so it pays to keep its bytecode.
test: $(INSTALLED)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(PROCESSES) --dist loadfile --no-loadscope-reorder $(ARGS)

test-browser: $(INSTALLED)
	$(BIN)/pytest -m browser $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(INSTALLED)
	$(BIN)/python -m faults $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

$(INSTALLED): pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Memorix needs Python 3.11 or later: name one, as in make PYTHON=python3.12.")'
	$(PYTHON) -m venv .venv
