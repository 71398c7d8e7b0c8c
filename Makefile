# The entry points. CMake does the building; docs/development.md describes each target.
PG_CONFIG ?= pg_config
PREFIX ?= /usr/local
BUILD ?= build/release
# Debian's own, which sees Debian's pytest and psycopg.
PYTHON ?= /usr/bin/python3

export PG_CONFIG PYTHON
MAKEFLAGS += --no-print-directory

comma := ,
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING
# Runs a Python module against the staged build.
RUN_STAGED = damson=$$(scripts/stage $(BUILD) $(STAGE)) && \
	DAMSON=$$damson TPCH_GENERATE=$(abspath $(BUILD))/bench/tpch-generate \
	DAMSON_FAULTS=$(abspath $(BUILD))/extension/faults/damson.so $(PYTHON) -m

.PHONY: all configure install stage package test test-unit test-sql test-slow test-asan fuzz soak \
	stress stored-cluster lint bench demo clean
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD) >&2

configure:
	@scripts/install-packages build
	@$(CONFIGURE) -B $(BUILD) -DPG_CONFIG=$(PG_CONFIG) -DCMAKE_INSTALL_PREFIX=$(PREFIX) >/dev/null

install: all
	@umask 022 && CMAKE_INSTALL_ALWAYS=1 DESTDIR=$(DESTDIR) cmake --install $(BUILD)

stage: all
	@scripts/stage $(BUILD) $(STAGE)

package:
	@$(MAKE) all PREFIX=/usr
	@scripts/install-packages package
	@packaging/build-deb $(BUILD) build

test: test-unit test-sql

UNIT_TESTS = --label-exclude slow
# $(call unit_tests,FOLDER,SANITIZERS)
define unit_tests
	@$(CONFIGURE) -B $(1) -DDAMSON_SANITIZE=$(2) >/dev/null
	@cmake --build $(1)
	ctest --test-dir $(1) --output-on-failure --no-tests=error --parallel $$(nproc) $(UNIT_TESTS)
endef

test-unit:
	@scripts/install-packages build test
	$(call unit_tests,build/asan,address$(comma)undefined)
	$(call unit_tests,build/tsan,thread)

# The tests kill processes, never the machine, so waiting for the disk would prove nothing.
test-sql: PYTHON := eatmydata $(RUN_UNDER) $(PYTHON)
test-sql: all
	@scripts/install-packages test
	@cmake --build $(BUILD) --target damson_faults >&2
	@$(RUN_STAGED) pytest $(or $(ARGS),--numprocesses 4 --dist loadfile)

test-slow:
	@$(MAKE) test-unit UNIT_TESTS='--label-regex slow'
	@$(MAKE) test-sql ARGS='-m slow --numprocesses 2 --dist loadfile'

ASAN_BUILD = build/asan-sql
ASAN_TESTS = tests/test_scripts.py tests/test_conversion.py tests/test_bulk_writes.py
test-asan:
	@scripts/install-packages build
	@$(CONFIGURE) -B $(ASAN_BUILD) -DPG_CONFIG=$(PG_CONFIG) -DDAMSON_SANITIZE_ALL=ON \
		-DDAMSON_SANITIZE=address$(comma)undefined >/dev/null
	@$(MAKE) test-sql BUILD=$(ASAN_BUILD) RUN_UNDER=scripts/under-asan \
		$(if $(ARGS),,ARGS='$(ASAN_TESTS) --numprocesses 2')

SECONDS_EACH ?= 10
SEED ?= 1
fuzz: PYTHON := eatmydata $(PYTHON)
fuzz: all
	@scripts/install-packages test fuzz
	@$(CONFIGURE) -B build/fuzz -DCMAKE_C_COMPILER=clang -DDAMSON_FUZZ=ON \
		-DDAMSON_SANITIZE=address$(comma)undefined >/dev/null
	@cmake --build build/fuzz >&2
	@export PYTHONPATH=tests && \
		$(RUN_STAGED) fuzz.run build/fuzz --seconds $(SECONDS_EACH) --seed $(SEED) $(ARGS)

soak stress: all
	@scripts/install-packages test
	@export PYTHONPATH=tests && $(RUN_STAGED) $@ $(ARGS)

stored-cluster: all
	@scripts/install-packages test
	@cmake --build $(BUILD) --target damson_faults >&2
	@export PYTHONPATH=tests && $(RUN_STAGED) stored.store tests/stored/$(NAME).tar.xz

lint:
	@scripts/install-packages build lint
	@$(CONFIGURE) -B build/lint -DPG_CONFIG=$(PG_CONFIG) -DDAMSON_LINT=ON >/dev/null
	@scripts/lint $(FILES)

bench: all
	@scripts/install-packages bench
	@$(RUN_STAGED) bench.compare $(ARGS)

demo: all
	@scripts/install-packages bench
	@$(RUN_STAGED) bench.demo $(ARGS)

clean:
	rm -rf build
