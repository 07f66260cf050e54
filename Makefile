# Everything is installed into $(VENV), without root.
PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=

RUN := "$(VENV)/bin/python"
INSTALL := $(RUN) -m pip install --disable-pip-version-check --no-compile
HAS_GPU := $(RUN) -c "import pivotsolve; raise SystemExit(all(d.kind != 'gpu' for d in pivotsolve.devices()))"
PIP_ZIPAPP := https://bootstrap.pypa.io/pip/pip.pyz

.PHONY: demo test lint clean

demo: $(VENV)/.installed
	$(RUN) examples/demo.py

test: $(VENV)/.installed-test
	$(RUN) -m pytest -n auto --maxprocesses 12 $(PYTEST_ARGS)

lint: $(VENV)/.installed-lint
	$(RUN) -m ruff check . .ci
	$(RUN) -m ruff format --check . .ci
	$(RUN) -m mypy
	"$(VENV)/bin/lint-imports" --no-cache

clean:
	rm -rf "$(VENV)" build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

# Debian and Ubuntu ship Python without ensurepip. Then the system's pip, or else pip's zipapp, brings pip.
$(VENV)/.has-pip:
	@$(PYTHON) -c "import sys; sys.exit('pivotsolve needs Python 3.11 or later: make PYTHON=...' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv --without-pip "$(VENV)"
	@$(RUN) -m ensurepip >/dev/null 2>&1 \
	    || $(PYTHON) -m pip --python $(RUN) install --quiet pip 2>/dev/null \
	    || { $(RUN) -c "import urllib.request as r; r.urlretrieve('$(PIP_ZIPAPP)', '$(VENV)/pip.pyz')" \
	         && $(RUN) "$(VENV)/pip.pyz" install --quiet pip; }
	@touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.has-pip
	$(INSTALL) --quiet --editable .
	@$(HAS_GPU) || { echo "No GPU was found. Installing the CPU runtime (700 MB on x86-64)."; \
	    $(INSTALL) --quiet --editable ".[cpu]"; }
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --quiet --editable ".[$*]"
	@touch $@
