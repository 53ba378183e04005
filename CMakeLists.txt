cmake_minimum_required(VERSION 3.21)
project(hotweld VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Profile toolchain and post-link optimizer for Linux ELF programs")

option(HOTWELD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(HOTWELD_WERROR "Make warnings errors" OFF)
set(HOTWELD_SANITIZE "" CACHE STRING "The value of -fsanitize=, if any")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1") # assertions stay in: a wrong profile is worse than none
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE HOTWELD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
                    -Wvla -Wundef -Wpointer-arith -Wwrite-strings -Wno-missing-field-initializers
                    -Wno-format-nonliteral $<$<BOOL:${HOTWELD_WERROR}>:-Werror>)
if(HOTWELD_SANITIZE)
  add_compile_options(-O1 -fsanitize=${HOTWELD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HOTWELD_SANITIZE})
endif()

set(HOTWELD_DEPENDENCIES Zydis dw elf iberty md yaml zstd m pthread)

file(GLOB page_files CONFIGURE_DEPENDS src/report/page/*)
add_custom_command(OUTPUT page.c DEPENDS ${page_files}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=page.c
                           -P ${PROJECT_SOURCE_DIR}/src/report/page/embed.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
add_library(hotweld_core OBJECT ${core_sources} page.c)
target_include_directories(hotweld_core PUBLIC src include)
target_link_libraries(hotweld_core PUBLIC ${HOTWELD_DEPENDENCIES})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(hotweld ${cli_sources})
target_link_libraries(hotweld PRIVATE hotweld_core)

if(HOTWELD_TESTS)
  add_subdirectory(tests)
endif()
