PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STAGES := fetch select download extract inspect summarize report

# Quoted for the shell, so that a path may hold spaces and a URL an ampersand.
option = $(if $(value $(2)),--$(1) '$(subst ','\'',$(value $(2)))')
# A setting goes only to the stages that use it, so `make fetch select MIRROR=…` works.
for = $(if $(filter $@,$(1)),$(2))
OPTIONS = $(call option,dir,DIR) \
	$(call for,table survey fetch select download,$(call option,mirror,MIRROR)) \
	$(call for,table download,$(call option,budget,BUDGET)) \
	$(call for,table survey fetch download,$(if $(filter-out 0 no false,$(OFFLINE)),--offline)) \
	$(ARGS)
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help table survey $(STAGES) install test lint test-page test-external fuzz bench bench-scale

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile
	@echo "make STAGE          Run one stage alone: $(STAGES)"
	@echo
	@echo "Settings: DIR=folder MIRROR=url|path OFFLINE=1 BUDGET=5GB|all ARGS='other options'"

table: install ## Scan the sources and write reports/
survey: install ## Read the indexes once for several shards; give ARGS='--hand-over DIR'
# Recipes that take OPTIONS are not echoed, as a mirror's URL may hold a token.
table survey $(STAGES): install
	@$(BIN)/archmatrix $@ $(OPTIONS)

install: $(VENV)/installed ## Set up .venv, with the archmatrix command in it

# Many tests start the command anew, and without bytecode each would compile all that it imports.
test: $(VENV)/installed-test ## Run the tests
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 3 --dist worksteal -m "not slow" $(ARGS)

lint: $(VENV)/installed-lint ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-page: $(VENV)/installed-external ## Drive the web page in Chromium; pictures go to screenshots/
	$(BIN)/python -m pytest -q tests/external/test_page.py $(ARGS)

test-external: $(VENV)/installed-external ## Test against other tools, and real packages with CORPUS=DIR
	$(BIN)/python -m pytest -q -rs tests/external --ignore tests/external/test_page.py $(ARGS)

fuzz: $(VENV)/installed-fuzz ## Fuzz each reader for SECONDS (default 60)
	$(BIN)/python tests/fuzzing/fuzz.py $(or $(SECONDS),60)

bench: install ## Time scans of CORPUS=DIR against the old way; needs cuobjdump 12.9
	$(if $(CORPUS),,$(error give CORPUS=DIR, a folder that holds the archives to time))
	$(BIN)/python benchmarks/scan_speed.py "$(CORPUS)" $(ARGS)

bench-scale: install ## Time the pipeline on large generated input, and on CORPUS=DIR if given
	$(BIN)/python benchmarks/pipeline_scale.py $(if $(CORPUS),"$(CORPUS)") $(ARGS)

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("archmatrix needs Python 3.11 or newer; set PYTHON=" if sys.version_info < (3, 11) else 0)'
	@echo "Setting up $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --no-compile --editable .
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	@$(INSTALL) --no-compile --editable '.[$*]'
	@touch $@
