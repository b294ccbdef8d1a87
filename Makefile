PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# pip does this for an ordinary install, but not for an editable one.
COMPILE := $(BIN)/python -m compileall -q tsuba
DEMO := build/demo

.PHONY: demo test lint format docs bundle npm vsix bench webgpu-tools

# Builds the template workspace, and runs it on the CPU device. It needs no GPU and no CUDA toolkit.
demo: $(VENV)/.installed
	rm -rf $(DEMO)
	$(BIN)/tsuba init $(DEMO)
	$(BIN)/tsuba build $(DEMO)
	@command -v npm > /dev/null || { echo "The kernels are built. Running them needs Node 20.8 or later, with npm." >&2; exit 1; }
	cd $(DEMO) && npm install --no-audit --no-fund
	$(BIN)/tsuba run $(DEMO) --device cpu
	$(BIN)/tsuba test $(DEMO) --device cpu

# The downloads run beside the linters.
test:
	$(MAKE) --jobs 3 --output-sync --no-print-directory lint webgpu-tools node_modules/.package-lock.json
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# The WebGPU tests skip, and say why, where these cannot be installed.
webgpu-tools:
	@.ci/install-webgpu || echo "Mesa's Vulkan driver or Chromium is missing, so some WebGPU tests will skip." >&2

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# Rewrites the pages that come from the source.
docs: $(VENV)/.installed
	$(BIN)/python -m tsuba.diagnostics.catalogue > docs/diagnostics.md
	$(BIN)/python -m tools.intrinsics
	$(BIN)/python -m tools.scalars
	$(BIN)/python -m tools.tensors

# Rewrites the Node runtime's bundle. It is committed, because installing from a git URL must need no Node, and esbuild's
# makers publish no Python package with which pip could build it.
bundle: node_modules/.package-lock.json
	node tsuba/runtime/node/bundle.mjs

# Writes the npm package, as build/npm/tsuba-VERSION.tgz.
npm: node_modules/.package-lock.json
	$(PYTHON) -m tools.npm

# Writes the VS Code extension, as build/vsix/tsuba-VERSION.vsix.
vsix: node_modules/.package-lock.json
	$(PYTHON) -m tools.vsix

bench: $(VENV)/.installed-dev node_modules/.package-lock.json
	$(BIN)/python benchmarks/run.py
	$(BIN)/python -m benchmarks.races

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Tsuba needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	$(COMPILE)
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev,torch]'
	$(COMPILE)
	touch $@ $(VENV)/.installed

node_modules/.package-lock.json: package.json package-lock.json
	@command -v npm > /dev/null || { echo "The tests need Node 20 or later, with npm." >&2; exit 1; }
	npm ci --no-audit --no-fund
