# Each tests/unit/NAME.c is a cmocka program, build/tests/unit-NAME, which test_unit.py runs.
add_library(hotweld_archive STATIC EXCLUDE_FROM_ALL)
target_link_libraries(hotweld_archive PUBLIC hotweld_core)

add_custom_target(unit-tests)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_sources})
  cmake_path(GET source STEM name)
  add_executable(unit-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(unit-${name} PRIVATE hotweld_archive cmocka)
  add_dependencies(unit-tests unit-${name})
endforeach()
