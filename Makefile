# Each target installs what it needs. PRESET=asan or PRESET=tsan builds and tests under a sanitizer.
PRESET ?= release
JOBS ?= $(shell nproc)

TOOLS := build/env/build/bin
CHECK := build/env/check/bin
BIN := $(if $(filter release,$(PRESET)),build/bin,build/$(PRESET)/bin)

export CCACHE_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/portent/ccache
export CCACHE_BASEDIR := $(CURDIR)

SYMBOLS := external_symbolizer_path=$(CURDIR)/build/env/clang/bin/llvm-symbolizer-22
# libstdc++ and the other libraries are not instrumented, so containers can't be checked.
export ASAN_OPTIONS ?= $(SYMBOLS):detect_container_overflow=0:malloc_context_size=8:quarantine_size_mb=32
export LSAN_OPTIONS ?= suppressions=$(CURDIR)/tests/sanitizers/leaks.txt:print_suppressions=0
export UBSAN_OPTIONS ?= print_stacktrace=1
export TSAN_OPTIONS ?= $(SYMBOLS):suppressions=$(CURDIR)/tests/sanitizers/threads.txt

.PHONY: build serve package package-folder test test-clients test-cluster test-console test-programs crashes soak \
        fuzz lint format bench release configure clean

build: configure
	@$(TOOLS)/cmake --build --preset $(PRESET) --parallel $(JOBS)

serve: build
	@exec scripts/serve_starters.sh $(BIN)/portent

package: release env-package
	@build/env/package/bin/python scripts/package.py

release:
	@$(MAKE) --no-print-directory build PRESET=release

package-folder: release env-package
	@build/env/package/bin/python scripts/package.py --folder-only

test: test-programs env-check
	@$(TOOLS)/ctest --preset $(PRESET) --parallel $(JOBS)
	@PORTENT_BIN=$(BIN) $(CHECK)/python -m pytest $(ARGS)
	@$(if $(ARGS),,$(MAKE) --no-print-directory test-clients $(if $(filter release,$(PRESET)),test-cluster test-console))

# A process for each, since Triton's and KServe's clients declare protobuf messages of the same names.
test-clients: build env-clients
	@for file in tests/clients/test_*.py; do \
	  PORTENT_BIN=$(BIN) build/env/clients/bin/python -m pytest $$file || exit 1; \
	done

# The package, and what is under deploy/. It tests configuration, so `make test` leaves it out under a sanitizer.
test-cluster: package-folder env-cluster
	@PORTENT_BIN=$(BIN) build/env/cluster/bin/python -m tests.cluster.isolated $(ARGS)

test-console: build env-console
	@scripts/chromium.sh >/dev/null
	@PORTENT_BIN=$(BIN) build/env/console/bin/python -m pytest tests/console

test-programs: configure
	@$(TOOLS)/cmake --build --preset $(PRESET) --parallel $(JOBS) --target portent tests

# The long forms of three checks that `make test` makes briefly.
crashes: build env-check
	@PORTENT_BIN=$(BIN) $(CHECK)/python -m pytest -s -m slow tests/test_crashes.py

soak: build env-check env-clients
	@PORTENT_BIN=$(BIN) build/env/clients/bin/python -m pytest -s -m slow tests/clients/test_soak.py

fuzz: env-check
	@$(MAKE) --no-print-directory configure PRESET=asan
	@$(CHECK)/python -m tests.fuzz.run $(ARGS)

lint: test-programs env-check
	@$(CHECK)/python scripts/lint.py build/$(PRESET) $(ARGS)

format: env-check
	@$(CHECK)/python scripts/lint.py --format

bench: test-programs env-check env-bench
	@$(CHECK)/python -m bench $(ARGS)

configure: env-build $(if $(filter release,$(PRESET)),,env-clang)
	@test -e build/$(PRESET)/build.ninja || $(TOOLS)/cmake --preset $(PRESET) --log-level=WARNING

# CMake remembers where it found things, so a changed tool set starts its build folders afresh.
env-%:
	@prefix=$$(scripts/environment.sh $*) && mkdir -p build/env && \
	if [ "$$(readlink build/env/$*)" != "$$prefix" ]; then \
	  if [ $* = build ]; then rm -rf build/release build/asan build/tsan; fi; \
	  ln -sfn "$$prefix" build/env/$*; \
	fi

clean:
	rm -rf build
