PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PROTOC := .venv-protoc

.PHONY: setup demo test lint proto conformance bench picture

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q xla_runner cli
	touch $@

demo: $(READY)
	$(BIN)/xla-runner run examples/attention.hlo

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses=2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

conformance: $(READY)
	$(BIN)/python -m tests.conformance ../shared/corpus

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Generated code needs a protobuf as new as its generator, so an old generator gets its own environment.
$(PROTOC)/.installed:
	$(PYTHON) -m venv $(PROTOC)
	$(PROTOC)/bin/pip install --quiet grpcio-tools==1.76.0
	touch $@

proto: $(PROTOC)/.installed
	$(PROTOC)/bin/python -m grpc_tools.protoc -Iproto --python_out=. --pyi_out=. proto/xla_runner/proto/*.proto

# The fault in the picture is one of jaxlib 0.10.2.
picture: $(READY)
	mkdir -p build
	JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX='.*/' $(BIN)/python examples/doubling.py build/report.html
	chromium --headless --no-sandbox --hide-scrollbars --disable-background-networking --window-size=1000,900 --screenshot=docs/report.png build/report.html
