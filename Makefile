# Everything native is built under the release profile, tests too, so that wasmtime compiles once.

CARGO ?= cargo
CONTEXTOR := target/release/contextor
PLUGIN_TARGET := wasm32-wasip2
PYTHON_TOOLS := target/python-tools
COMPONENTIZE_PY := 0.25.1
PYTHON_TOOLS_READY := $(PYTHON_TOOLS)/componentize-py-$(COMPONENTIZE_PY)-and-linters.installed
NPM := npm --prefix host/console
CONSOLE_TOOLS_READY := host/console/node_modules/.package-lock.json
SERVICES := python3 tests/services/services.py
BUILD_PACKAGES := gcc g++ make pkg-config libssl-dev zlib1g-dev

.PHONY: build demo dist services test lint bench traffic soak golden freeze toolchain

build: toolchain
	$(CARGO) build --release --locked

demo: build
	$(CONTEXTOR) run topologies/boiler-watch.yaml

dist: build $(PYTHON_TOOLS_READY)
	packaging/dist.sh $(CONTEXTOR) target/dist
	$(CARGO) package --locked --allow-dirty --package contextor-sdk-macros --package contextor-sdk
	cp target/package/contextor-sdk-*.crate target/dist
	$(PYTHON_TOOLS)/bin/pip wheel --quiet --no-index --no-deps --no-build-isolation --wheel-dir target/dist sdk/python

freeze: build
	$(CARGO) test --release --locked --workspace --test e2e -- --ignored releases::freeze

services:
	$(SERVICES) up $(ONLY)

# The end-to-end tests run the binary, so it is built with them.
test: toolchain $(PYTHON_TOOLS_READY) $(CONSOLE_TOOLS_READY)
	PYTHONPATH=sdk/python/src:sdk/python/examples python3 -B -m unittest discover --start-directory sdk/python/tests
	$(SERVICES) install
	$(CARGO) build --release --locked --workspace --bins --tests
	$(CARGO) test --release --locked --workspace --no-fail-fast
	$(NPM) test

lint: toolchain $(PYTHON_TOOLS_READY) $(CONSOLE_TOOLS_READY)
	$(NPM) run lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets -- --deny warnings
	$(PYTHON_TOOLS)/bin/ruff check .
	$(PYTHON_TOOLS)/bin/ruff format --check .
	$(PYTHON_TOOLS)/bin/mypy --strict tests/bench tests/services
	$(PYTHON_TOOLS)/bin/mypy --strict topologies/traffic/driver
	rm -rf target/python-bindings
	$(PYTHON_TOOLS)/bin/componentize-py --quiet --wit-path wit --world plugin bindings target/python-bindings
	MYPYPATH=target/python-bindings $(PYTHON_TOOLS)/bin/mypy --strict --follow-imports=silent \
		sdk/python/src sdk/python/examples sdk/python/tests tests/fixtures/python

# The peers are built as they are for the tests, so that no dependency compiles twice.
bench: toolchain
	$(SERVICES) install mosquitto kafka influxdb
	$(CARGO) build --release --locked --workspace --bins --tests --examples
	python3 tests/bench/bench.py $(CONTEXTOR) $(ONLY)

# Only Debian's own Python has SUMO's module. Bytecode under topologies/ would make Cargo build again.
traffic: build
	$(SERVICES) install kafka sumo
	/usr/bin/python3 -B topologies/traffic/driver/compare.py $(CONTEXTOR) $(OPTIONS)

soak: toolchain
	$(SERVICES) install
	$(CARGO) build --release --locked --workspace --bins --tests
	CRASHES=100 $(CARGO) test --release --locked --workspace --test e2e -- crashes:: killing_the_server cluster::failures
	$(CARGO) test --release --locked --workspace --test e2e -- --ignored stops_cleanly

golden: build $(PYTHON_TOOLS_READY)
	$(SERVICES) install
	UPDATE_GOLDEN=1 $(CARGO) test --release --locked --package contextor-tests

toolchain:
	@command -v $(CARGO) >/dev/null || { echo "Rust 1.95 or later is needed: see https://rustup.rs" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target $(PLUGIN_TARGET))" || rustup target add $(PLUGIN_TARGET)
	@{ command -v cc && command -v c++ && command -v make && pkg-config --exists openssl zlib; } >/dev/null 2>&1 || { \
		echo "A C and a C++ compiler, make, pkg-config and the headers of OpenSSL and zlib are needed." >&2; \
		echo "On Debian they are: $(BUILD_PACKAGES)" >&2; \
		sudo=$$(test "$$(id -u)" = 0 || echo sudo); \
		command -v apt-get >/dev/null && $$sudo apt-get update && \
		$$sudo apt-get install --yes --no-install-recommends $(BUILD_PACKAGES); }

$(CONSOLE_TOOLS_READY): host/console/package-lock.json
	@command -v npm >/dev/null || { echo "Node.js 20.19 or later is needed, with npm" >&2; exit 1; }
	$(NPM) ci --include=dev

$(PYTHON_TOOLS_READY):
	python3 -m venv --clear $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet --disable-pip-version-check ruff mypy check-jsonschema flit_core \
		componentize-py==$(COMPONENTIZE_PY)
	touch $@
