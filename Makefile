# A thin front for CMake. The program is build/hotweld.
CMAKE_FLAGS ?=
PYTEST_FLAGS ?= -n auto
PREFIX ?= /usr/local
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 600
BENCH_FLAGS ?=

.PHONY: all setup install deb arm64 deb-arm64 demo bench lint format clean fuzzers fuzz
.PHONY: build-plain build-asan build-tsan test test-plain test-asan test-tsan
.PHONY: test-arm64 test-slow test-spark

all: build/build.ninja
	cmake --build build

setup:
	tools/install-packages

install: all
	cmake --install build --prefix "$(PREFIX)"

deb: all
	cpack --config build/CPackConfig.cmake -B build

build/build.ninja:
	cmake -S . -B build -G Ninja $(CMAKE_FLAGS)

# A cross build, against Debian's arm64 libraries.
arm64: build/arm64/build.ninja
	cmake --build build/arm64

deb-arm64: arm64
	DEB_HOST_ARCH=arm64 DPKG_ADMINDIR=$(CURDIR)/build/arm64/sysroot/var/lib/dpkg \
		cpack --config build/arm64/CPackConfig.cmake -B build

build/arm64/sysroot:
	tools/fetch-arm64 $@ libc6-dev libzydis-dev libdw-dev libxxhash-dev libzstd-dev libmd-dev \
		libyaml-dev libiberty-dev libdeflate-dev libcmocka-dev

build/arm64/build.ninja: | build/arm64/sysroot
	cmake -S . -B build/arm64 -G Ninja --toolchain $(CURDIR)/packaging/arm64.cmake \
		-DCMAKE_SYSROOT=$(CURDIR)/build/arm64/sysroot $(CMAKE_FLAGS)

build/asan/build.ninja:
	cmake -S . -B build/asan -G Ninja -DHOTWELD_SANITIZE=address,undefined $(CMAKE_FLAGS)

build/tsan/build.ninja:
	cmake -S . -B build/tsan -G Ninja -DHOTWELD_SANITIZE=thread $(CMAKE_FLAGS)

build/fuzz/build.ninja:
	cmake -S . -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang-22 \
		-DHOTWELD_SANITIZE=address,undefined,fuzzer-no-link $(CMAKE_FLAGS)

test: test-plain test-asan test-tsan

build-plain: build/build.ninja
	cmake --build build --target all unit-tests fuzzers

build-asan: build/asan/build.ninja
	cmake --build build/asan --target all unit-tests

build-tsan: build/tsan/build.ninja
	cmake --build build/tsan

test-plain: build-plain
	rm -rf build/memo
	HOTWELD_BUILD=build pytest-3 $(PYTEST_FLAGS)

test-asan: build-asan
	HOTWELD_BUILD=build/asan pytest-3 $(PYTEST_FLAGS)

build/arm64/emulated/hotweld: tests/support/emulated.sh | all arm64
	mkdir -p $(@D)
	cp -a build/drop-in build/build.ninja $(@D)
	sed 's|@BUILD@|$(CURDIR)/build|' $< >$@
	chmod +x $@

# test-slow has the unit tests and the recorder. The page's scripts are the same on any CPU.
test-arm64: build/arm64/emulated/hotweld
	HOTWELD_BUILD=$(<D) pytest-3 $(PYTEST_FLAGS) \
		$(addprefix --ignore=tests/,library record unit report/test_report_page.py)

build/arm64/machine:
	tools/fetch-arm64 $@ linux-image-cloud-arm64 busybox-static

# Debian 13 has a kernel with pages of 16 KiB, and builds all programs with BTI and signed returns.
build/arm64/debian13:
	tools/fetch-arm64 --release trixie $@ linux-image-arm64-16k libstdc++-14-dev perl-base
	ln -s usr/lib $@/lib

test-slow: deb deb-arm64 build/arm64/machine build/arm64/debian13
	tools/install-packages --slow
	cmake --build build/arm64 --target unit-tests
	pytest-3 $(PYTEST_FLAGS) tests/slow

# Spark is large, so it is fetched, with micromamba, only for this target.
SPARK_ENV ?= build/spark

$(SPARK_ENV)/bin/spark-submit:
	micromamba create --yes --prefix $(abspath $(SPARK_ENV)) --channel conda-forge pyspark openjdk=17

test-spark: all $(SPARK_ENV)/bin/spark-submit
	SPARK_ENV=$(abspath $(SPARK_ENV)) pytest-3 tests/commands/on_spark.py

test-tsan: build-tsan
	HOTWELD_BUILD=build/tsan pytest-3 $(PYTEST_FLAGS) tests/commands/test_threads.py \
		tests/library/test_library.py::test_jobs_side_by_side

fuzzers: all build/fuzz/build.ninja
	cmake --build build/fuzz --target fuzzers
	mkdir -p build/fuzz/run
	cd build/fuzz/run && PYTHONPATH=$(CURDIR)/tests/support python3 $(CURDIR)/tests/fuzz/seeds.py

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%: fuzzers
	cd build/fuzz/run && ../tests/$@ corpus/$* -artifact_prefix=$*- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=30 -rss_limit_mb=2048

lint: build/build.ninja
	tools/lint

format:
	tools/lint --fix-format

clean:
	rm -rf build

demo: all
	build/hotweld try -o build/fast --cpu-time --max-time 20 -- $(CC) -O2 -D_GNU_SOURCE -Isrc -S -o - src/base/map.c

bench: all
	tools/install-packages --bench
	bench/figures.py $(BENCH_FLAGS)
