# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal
# Without cached bytecode, each test worker compiles every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-heavy test-agents test-npm test-engines test-slow corpus risky fuzz lint bench lock

demo: .venv/.ready
	cd "$$(mktemp -d)" && "$(CURDIR)/$(BIN)/orca" quickstart --dir "$$PWD/demo"

test: .venv/.ready
	$(PYTEST) -m "not (heavy or agents or slow)"

test-heavy: .venv/.ready
	$(PYTEST) -m "heavy and not (agents or slow)"

test-agents: .venv/.ready
	$(PYTEST) -m "agents and not (npm or slow)"

test-npm: .venv/.ready
	$(PYTEST) -m "npm and not slow"

test-engines: .venv/.ready
	$(BIN)/python -m tests.engines $(ARGS)

test-slow: .venv/.ready
	$(PYTEST) -m slow

corpus: .venv/.ready
	$(BIN)/python -m tests.corpus $(ARGS)

risky: .venv/.ready
	$(BIN)/python -m tests.risky $(ARGS)

fuzz: .venv/.ready
	$(BIN)/uv pip install --native-tls --quiet --python $(BIN)/python -r tests/agents/pins/atheris.txt
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.ready
	$(BIN)/python -m benchmarks

lock: .venv/.ready
	$(BIN)/uv pip compile --native-tls --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements-dev.txt

.venv/.ready: pyproject.toml requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --native-tls --quiet --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@
