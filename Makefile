PYTHON ?= python3
# The release that the optional models are tested with.
TORCH ?= torch==2.13.0
BIN := .venv/bin
DEMO := $(BIN)/dreamd --home .demo

.PHONY: install demo test test-nli faults clients release-check lint format config

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "dreamd needs Python 3.11 to 3.14: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

demo: .venv/installed
	@rm -rf .demo
	@$(DEMO) --now 2026-03-09T03:00 dream examples/week-1.jsonl
	@$(DEMO) --now 2026-03-16T03:00 dream examples/week-2.jsonl
	@echo; cat .demo/memory/me/DREAMS.md; echo; cat .demo/memory/me/MEMORY.md

test: .venv/installed-dev
	$(BIN)/python tests/provision.py
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not year and not nli"

test-nli: .venv/installed-dev
	$(BIN)/pip install --quiet $(TORCH) --editable '.[nli]'
	$(BIN)/pytest -q -m nli

faults: .venv/installed-dev
	$(BIN)/python tests/fuzz/run.py --quick
	$(BIN)/python tests/faults/run.py --quick
	$(BIN)/pytest -q -m year

clients: .venv/installed
	$(BIN)/python tests/clients/run.py $(CLIENTS)

release-check:
	python3 tests/release/run.py --python $(PYTHON) --out dist

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

config: .venv/installed
	$(BIN)/python -m dreamd.config.schema > config.example.toml
	$(BIN)/python -m dreamd.cli.reference > docs/commands.md
	$(BIN)/python -c "from dreamd.service.systemd import user_unit; print(user_unit(), end='')" > deploy/dreamd-user.service
