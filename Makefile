PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(wildcard desflow-*)

.PHONY: install demo test lint bench services dist docs constraints clean

install: .venv/installed

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and \
		"desflow needs Python 3.15 or later. Name one: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt $(PACKAGES:=/pyproject.toml) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --requirement pyproject.toml --group dev
	touch $@

demo: install
	$(BIN)/desflow run desflow-core/src/desflow/examples/shop.yaml --overwrite

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

services: install
	PYTHONPATH=tests $(BIN)/python -m services

dist: install
	rm -rf dist
	$(BIN)/uv build --quiet --all-packages --out-dir dist
	$(BIN)/twine check --strict dist/*.whl dist/*.tar.gz

docs: install
	$(BIN)/zensical build --strict

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.15 --upgrade --no-header \
		--no-annotate pyproject.toml --group dev $(PACKAGES:%=--no-emit-package %) \
		--output-file constraints.txt

clean:
	rm -rf .venv .cache .desflow dist lake site
