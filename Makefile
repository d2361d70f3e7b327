PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test test-all lint bench docs screenshots

run: .venv/.base
	$(BIN)/trimtab demo $(ARGS)

# The tests start hundreds of processes, which must not each compile the source. Many of them wait more than they work.
test: SELECTION := -m "not exhaustive"
test test-all: .tools/.installed
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 3 --dist loadscope --no-loadscope-reorder $(SELECTION) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .tools/.installed
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/.dev
	$(BIN)/python -m scripts.references

screenshots: .tools/.installed
	$(BIN)/python -m scripts.screenshots

.venv/.base: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python -m uv pip install --quiet --compile-bytecode --editable ".[dev]"
	touch $@

.tools/.installed: .venv/.dev scripts/install_tools.py
	$(BIN)/python scripts/install_tools.py
	touch $@
