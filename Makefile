# Each target first installs what it needs into .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-all test-flink test-slow test-installs lint bench

demo: .venv/.app
	$(BIN)/pickglass demo

# The tests keep two cores busy themselves, so a command has one worker unless its test asks for more.
test: .venv/.dev
	$(BIN)/python -m compileall -q pickglass
	PYTHON_CPU_COUNT=1 $(BIN)/pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder $(PYTEST_OPTIONS)

test-all: PYTEST_OPTIONS = -m 'not installs and not slow' --durations=25
test-all: test

test-flink: .venv/.dev
	$(BIN)/pytest -m flink

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

test-installs: .venv/.dev .tools/bin/prism
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -m installs

.tools/bin/prism:
	GOBIN=$(CURDIR)/.tools/bin go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# Compiled now, or the first run of every command would be slow.
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable

# With no GPU, the torch that PyTorch's own index gives is 5 GB smaller. Not every network reaches it.
.venv/.app: pyproject.toml | $(BIN)/uv
	UV_HTTP_RETRIES=0 $(INSTALL) . --torch-backend=auto 2>/dev/null || $(INSTALL) .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@
