# A thin front for CMake. The program is build/hotweld.
CMAKE_FLAGS ?=
PYTEST_FLAGS ?= -n auto

.PHONY: all setup demo bench test test-plain test-asan test-spark lint format clean

all: build/build.ninja
	cmake --build build

setup:
	tools/install-packages

build/build.ninja:
	cmake -S . -B build -G Ninja $(CMAKE_FLAGS)

build/asan/build.ninja:
	cmake -S . -B build/asan -G Ninja -DHOTWELD_SANITIZE=address,undefined $(CMAKE_FLAGS)

test: test-plain test-asan

test-plain: build/build.ninja
	cmake --build build --target all unit-tests
	HOTWELD_BUILD=build pytest-3 $(PYTEST_FLAGS)

test-asan: build/asan/build.ninja
	cmake --build build/asan --target all unit-tests
	HOTWELD_BUILD=build/asan pytest-3 $(PYTEST_FLAGS)

# Spark is large, so it is fetched, with micromamba, only for this target.
SPARK_ENV ?= build/spark

$(SPARK_ENV)/bin/spark-submit:
	micromamba create --yes --prefix $(abspath $(SPARK_ENV)) --channel conda-forge pyspark openjdk=17

test-spark: all $(SPARK_ENV)/bin/spark-submit
	SPARK_ENV=$(abspath $(SPARK_ENV)) pytest-3 tests/on_spark.py

lint: build/build.ninja
	tools/lint

format:
	tools/lint --fix-format

clean:
	rm -rf build

demo: all
	examples/demo/run build/hotweld build/demo

bench: all
	bench/convert.py
