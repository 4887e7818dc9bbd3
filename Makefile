# Everything native is built under the release profile and in one build folder, so that each dependency compiles once.
export CARGO_BUILD_BUILD_DIR ?= $(CURDIR)/target

CARGO ?= cargo
CONTEXTOR := target/release/contextor
# The workspace's own crates get overflow checks and debug assertions, and the binary goes to target/test.
TEST_FLAGS := --config .cargo/test.toml --release --locked
PLUGIN_TARGET := wasm32-wasip2
PYTHON_TOOLS := target/python-tools
COMPONENTIZE_PY := 0.25.1
PYTHON_TOOLS_READY := $(PYTHON_TOOLS)/componentize-py-$(COMPONENTIZE_PY)-and-linters.installed
NPM := npm --prefix host/console
CONSOLE_TOOLS_READY := host/console/node_modules/.package-lock.json
SERVICES := python3 tests/services/services.py
BUILD_PACKAGES := gcc g++ make pkg-config libssl-dev zlib1g-dev

.PHONY: build demo dist services test unit lint bench traffic soak golden freeze toolchain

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
	CONTEXTOR_BIN=$(CURDIR)/$(CONTEXTOR) $(CARGO) test $(TEST_FLAGS) --workspace --test e2e -- --ignored releases::freeze

services:
	$(SERVICES) up $(ONLY)

# The end-to-end tests run the binary, so it is built with them.
test: toolchain $(PYTHON_TOOLS_READY) $(CONSOLE_TOOLS_READY)
	PYTHONPATH=sdk/python/src:sdk/python/examples python3 -B -m unittest discover --start-directory sdk/python/tests
	$(SERVICES) install
	$(CARGO) build $(TEST_FLAGS) --workspace --bins --tests
	$(CARGO) test $(TEST_FLAGS) --workspace --no-fail-fast
	CONTEXTOR_BIN=$(CURDIR)/target/test/release/contextor $(NPM) test

# One crate's own tests, as in `make unit ONLY=engine`. Naming the binary's package too gives the dependencies the
# features that they are already built with.
unit: toolchain
	$(CARGO) test $(TEST_FLAGS) --package contextor-cli \
		--package "$$($(CARGO) pkgid --manifest-path host/$(or $(ONLY),engine)/Cargo.toml)" --tests

lint: toolchain $(PYTHON_TOOLS_READY) $(CONSOLE_TOOLS_READY)
	$(NPM) run lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets -- --deny warnings
	RUSTDOCFLAGS="--deny warnings" $(CARGO) doc --release --locked --package contextor-cli --package contextor --lib --no-deps
	python3 tests/structure/layers.py
	python3 tests/structure/dependencies.py
	$(PYTHON_TOOLS)/bin/ruff check .
	$(PYTHON_TOOLS)/bin/ruff format --check .
	$(PYTHON_TOOLS)/bin/mypy --strict tests/bench tests/services tests/structure
	$(PYTHON_TOOLS)/bin/mypy --strict topologies/traffic/driver
	rm -rf target/python-bindings
	$(PYTHON_TOOLS)/bin/componentize-py --quiet --wit-path wit --world plugin bindings target/python-bindings
	MYPYPATH=target/python-bindings $(PYTHON_TOOLS)/bin/mypy --strict --follow-imports=silent \
		sdk/python/src sdk/python/examples sdk/python/tests tests/fixtures/python

# The peers are examples.
bench: toolchain
	$(SERVICES) install mosquitto kafka influxdb
	$(CARGO) build --release --locked --workspace --bins --examples
	python3 tests/bench/bench.py $(CONTEXTOR) $(ONLY)

# Only Debian's own Python has SUMO's module. Bytecode under topologies/ would make Cargo build again.
traffic: build
	$(SERVICES) install kafka sumo
	/usr/bin/python3 -B topologies/traffic/driver/compare.py $(CONTEXTOR) $(OPTIONS)

soak: toolchain
	$(SERVICES) install
	$(CARGO) build $(TEST_FLAGS) --workspace --bins --tests
	CRASHES=100 $(CARGO) test $(TEST_FLAGS) --workspace --test e2e -- crashes:: killing_the_server cluster::failures
	$(CARGO) test $(TEST_FLAGS) --workspace --test e2e -- --ignored stops_cleanly
	FUZZ_CASES=200000 $(CARGO) test $(TEST_FLAGS) --workspace --test formats -- fuzz::
	tests/structure/embedding.sh

# The plugins' descriptions come first, as the binary embeds them.
golden: toolchain $(PYTHON_TOOLS_READY)
	$(SERVICES) install
	UPDATE_GOLDEN=1 $(CARGO) test $(TEST_FLAGS) --workspace --test descriptions
	$(CARGO) build $(TEST_FLAGS) --workspace --bins --tests
	UPDATE_GOLDEN=1 $(CARGO) test $(TEST_FLAGS) --workspace --tests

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
