PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
INSTALL = $(VENV)/bin/python -m pip install --quiet --only-binary :all:

.PHONY: demo lab notebooks test lint

demo: $(VENV)/.base
	$(VENV)/bin/flavtag demo

lab: $(VENV)/.all
	$(VENV)/bin/jupyter lab --notebook-dir=. --LabApp.default_url=/lab/tree/notebooks

notebooks: $(VENV)/.all
	$(VENV)/bin/python notebooks/run.py

test: $(VENV)/.all
	$(VENV)/bin/python -m pytest

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.all: $(VENV)/.base
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable '.[all]'
	touch $@

$(VENV)/.lint: $(VENV)/.all
	$(INSTALL) --group lint
	touch $@
