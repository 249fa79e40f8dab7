PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

# The manual's tables. VECTORS names a file of GloVe's vectors, in place of its download.
PAPERS = papers-buildings papers-trees papers-words
RESULTS = results-switching results-classifying results-ablation results-senses results-steadiness results-encoders
TABLES ?= runs/tables
VECTORS ?=
SEEDS ?= 0 1 2

.PHONY: demo test lint equations papers results results-speed $(PAPERS) $(RESULTS)

demo: $(INSTALLED)
	$(BIN)/python -m experiments.moe --config=configs/demo.py --workdir=runs/demo-facets --config.overwrite
	$(BIN)/python -m experiments.gmkl --config.data.name=sample --config.evaluate=False --config.evaluation.words=apollo,star,angola --workdir=runs/demo-senses --config.overwrite
	@$(BIN)/python -m experiments.demo

papers: $(PAPERS)

results: $(RESULTS) results-speed

$(PAPERS) $(RESULTS): $(INSTALLED)
	@$(BIN)/python -m experiments.reproduce $@ --workdir='$(TABLES)' --gate_vectors='$(VECTORS)' --seeds $(SEEDS)

results-speed: $(INSTALLED)
	@$(BIN)/python -m experiments.benchmark waits --entities wines
	@$(BIN)/python -m experiments.benchmark words facets senses scale

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n 2 --dist=loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# For contributors who have changed an equation, and its fast form to match. See docs/layout.md.
equations: $(INSTALLED)
	$(BIN)/python -c "import embedcore.fingerprints, facets.digests, mixtures.digests; \
	embedcore.fingerprints.record_digests(facets.digests.ALL); embedcore.fingerprints.record_digests(mixtures.digests.ALL)"

$(INSTALLED): setup.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("facetmix needs Python 3.11 or newer, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,benchmark]'
	touch $@
