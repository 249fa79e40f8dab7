PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

.PHONY: demo test lint equations

demo: $(INSTALLED)
	$(BIN)/python -m experiments.moe --config=configs/demo.py --workdir=runs/demo-facets --config.overwrite
	$(BIN)/python -m experiments.gmkl --config.data.name=sample --config.evaluate=False --config.evaluation.words=apollo,star,angola --workdir=runs/demo-senses --config.overwrite
	@$(BIN)/python -m experiments.demo

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n 2 --dist=loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# For contributors who have changed an equation, and its fast form to match. See docs/layout.md.
equations: $(INSTALLED)
	$(BIN)/python -c "import embedcore.equations, facets.equations, mixtures.equations; \
	embedcore.equations.record(facets.equations.ALL); embedcore.equations.record(mixtures.equations.ALL)"

$(INSTALLED): setup.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("facetmix needs Python 3.11 or newer, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,benchmark]'
	touch $@
