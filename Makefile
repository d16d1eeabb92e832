PYTHON ?= python3
BIN := .venv/bin
PIP := bin/python -m pip install --quiet --constraint constraints.txt

# Without bytecode, every process that a test or a benchmark starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint results bench gpu vsix

demo: .venv/neural.installed
	$(BIN)/ruleengine train addition

# Most tests take one thread, so that two can run at once.
test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --quiet

# mypy cannot follow an editable install's folder mapping, so it reads a built copy.
lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/typed .
	rm -rf build/lib
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The tests import a small part of what they install.
.venv/dev.installed: PIP += --no-compile

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	.venv/$(PIP) torch
	.venv/$(PIP) --editable ".[$*]"
	touch $@

# Repeats the runs behind docs/results.md. TABLES=robustness names some of its tables.
results: .venv/dev.installed
	$(if $(DATA),,$(error name the folder of the data sets, as in: make results DATA=data))
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/rerun.py "$(DATA)" $(TABLES)
	$(BIN)/python benchmarks/results.py

# The peers get an environment of their own. DeepProbLog would otherwise bring torchvision.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/$(PIP) torch
	.venv-bench/$(PIP) --editable ".[neural]" clingo duckdb klaycircuits problog
	.venv-bench/$(PIP) --no-deps deepproblog
	.venv-bench/bin/python benchmarks/run.py $(if $(DATA),--data $(DATA)) $(SECTIONS)

# Tests and times the torch back end on your own card. DEVICE=cuda:1 names another.
DEVICE ?= cuda
gpu: .venv/dev.installed
	.venv/$(PIP) klaycircuits
	$(BIN)/python -c "import torch; torch.zeros(1, device='$(DEVICE)')"
	$(BIN)/pytest --quiet --device $(DEVICE) tests/neural/test_devices.py tests/neural/test_contract.py -k "not numba"
	$(BIN)/python benchmarks/beside_klay.py $(DEVICE)

vsix:
	cd editors/vscode && npm install --no-package-lock --no-audit --no-fund && npm run package
