# Everything native is built under the release profile, tests too, so that wasmtime compiles once.

CARGO ?= cargo
CONTEXTOR := target/release/contextor
PLUGIN_TARGET := wasm32-wasip2
PYTHON_TOOLS := target/python-tools

.PHONY: build demo test lint bench golden toolchain

build: toolchain
	$(CARGO) build --release --locked

demo: build
	$(CONTEXTOR) run topologies/boiler-watch.yaml

# The end-to-end tests run the binary, so it is built with them.
test: toolchain
	$(CARGO) build --release --locked --workspace --bins --tests
	$(CARGO) test --release --locked --workspace --no-fail-fast

lint: toolchain $(PYTHON_TOOLS)/bin/mypy
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets -- --deny warnings
	$(PYTHON_TOOLS)/bin/ruff check .
	$(PYTHON_TOOLS)/bin/ruff format --check .
	$(PYTHON_TOOLS)/bin/mypy --strict tests/bench

bench: build
	python3 tests/bench/bench.py $(CONTEXTOR) $(ONLY)

golden: build
	UPDATE_GOLDEN=1 $(CARGO) test --release --locked --package contextor-tests

toolchain:
	@command -v $(CARGO) >/dev/null || { echo "Rust 1.95 or later is needed: see https://rustup.rs" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target $(PLUGIN_TARGET))" || rustup target add $(PLUGIN_TARGET)

$(PYTHON_TOOLS)/bin/mypy:
	python3 -m venv $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet --disable-pip-version-check ruff mypy
