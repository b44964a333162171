PYTHON ?= python3
CONFIG ?= atlas
BIN := .venv/bin
STAMP := .venv/.installed

.PHONY: run test bench

run: $(STAMP)
	$(BIN)/python -m belief_lab.fit --config $(CONFIG) $(ARGS)

test: $(STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile

bench: $(STAMP)
	$(BIN)/python -m benchmarks $(ARGS)

$(STAMP): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "belief_lab needs Python 3.11 or later; name one with make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	# Its metadata asks for transformers 4, though it runs with 5.
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps steering-vectors
	touch $@
