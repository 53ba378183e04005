# Each tests/unit/NAME.c is a cmocka program, build/tests/unit-NAME, which test_unit.py runs.
add_custom_target(unit-tests)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_sources})
  cmake_path(GET source STEM name)
  add_executable(unit-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(unit-${name} PRIVATE hotweld_core cmocka)
  add_dependencies(unit-tests unit-${name})
endforeach()

# Each tests/fuzz/NAME.c is a libFuzzer target. Any build compiles them, so that they cannot rot.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_custom_target(fuzzers)
foreach(source ${fuzz_sources})
  cmake_path(GET source STEM name)
  if(HOTWELD_SANITIZE MATCHES fuzzer)
    add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${source})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_link_libraries(fuzz-${name} PRIVATE hotweld_core)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

# The tests compile these against an installation. This target only gives clang-tidy their flags.
add_library(library-clients OBJECT EXCLUDE_FROM_ALL programs/library_client.c ../examples/collect.c)
target_link_libraries(library-clients PRIVATE hotweld::hotweld)

# The AArch64 emulator's oracle, which runs under qemu.
add_custom_command(OUTPUT a64-stepper VERBATIM
                   DEPENDS programs/a64_stepper.c unit/a64_batch.h ../src/arch/aarch64/emulator/emulator.h
                   COMMAND aarch64-linux-gnu-gcc -O2 -D_GNU_SOURCE -static-pie -I${PROJECT_SOURCE_DIR}/src
                           ${CMAKE_CURRENT_SOURCE_DIR}/programs/a64_stepper.c -o a64-stepper)
target_sources(unit-a64_emulator PRIVATE a64-stepper)
target_compile_definitions(unit-a64_emulator PRIVATE STEPPER="${CMAKE_CURRENT_BINARY_DIR}/a64-stepper")
