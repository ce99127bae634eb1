# Each target sets up .venv first. PYTHON=python3.12 picks the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test lint docs benchmark reproduce-paper

# One BLAS thread each, since the test processes already fill the cores. Their many
# workers would each compile the package again where Python is told to write no bytecode.
test: lint
	$(BIN)/python -m compileall -q eegbench
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.installed
	$(BIN)/python -m tests.settings_page

# The long commands, and each path beside its peer. `TOPICS=levels` runs that file of benchmarks/.
benchmark: $(VENV)/.installed
	$(BIN)/python -m benchmarks $(TOPICS)

# Without the real data the simulated parts still run, so a failed download does not stop this.
reproduce-paper: $(VENV)/.installed
	-$(BIN)/eegbench fetch
	$(BIN)/eegbench reproduce

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
