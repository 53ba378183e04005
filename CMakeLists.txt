cmake_minimum_required(VERSION 3.21)
project(hotweld VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Profile toolchain and post-link optimizer for Linux ELF programs")

option(HOTWELD_TESTS "Build the unit tests and the fuzz targets" ${PROJECT_IS_TOP_LEVEL})
option(HOTWELD_INSTALL "Make the manual and the rules for installing" ${PROJECT_IS_TOP_LEVEL})
option(HOTWELD_WERROR "Make warnings errors" OFF)
set(HOTWELD_SANITIZE "" CACHE STRING "The value of -fsanitize=, if any")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# What follows stays within this folder when another project includes it.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE HOTWELD_VERSION="${PROJECT_VERSION}")
add_compile_options(-UNDEBUG) # assertions stay in: a wrong profile is worse than none
add_compile_options(-fsigned-char -ffp-contract=off) # the same output on every CPU
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
                    -Wvla -Wundef -Wpointer-arith -Wwrite-strings -Wno-missing-field-initializers
                    -Wno-format-nonliteral $<$<BOOL:${HOTWELD_WERROR}>:-Werror>)
if(HOTWELD_SANITIZE)
  # ThreadSanitizer runs few tests, so there the time to compile counts for more than speed.
  string(COMPARE EQUAL ${HOTWELD_SANITIZE} thread only_threads)
  add_compile_options($<IF:${only_threads},-O0,-O1> -g1
                      -fsanitize=${HOTWELD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HOTWELD_SANITIZE})
endif()
add_link_options(LINKER:--as-needed) # each library that is loaded adds to every start

file(GLOB page_files CONFIGURE_DEPENDS src/report/views/page/*)
add_custom_command(OUTPUT page.c DEPENDS ${page_files}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=page.c
                           -P ${PROJECT_SOURCE_DIR}/src/report/views/page/embed.cmake)

# An archive, so that the program, the library and the tests each take only what they use.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.c)
list(REMOVE_ITEM core_sources ${api_sources})
include(src/rewrite/instrument/runtime/runtime.cmake)
add_library(hotweld_core STATIC ${core_sources} page.c)
target_include_directories(hotweld_core PUBLIC src)
target_link_libraries(hotweld_core PUBLIC Zydis deflate dw elf iberty md yaml zstd m pthread)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(hotweld ${cli_sources})
add_executable(hotweld::program ALIAS hotweld)
target_link_libraries(hotweld PRIVATE hotweld_core)
if(HOTWELD_SANITIZE) # the sanitizers' tables would need 200,000 relocations at each start
  target_link_options(hotweld PRIVATE -no-pie)
endif()

set(exported_symbols ${PROJECT_SOURCE_DIR}/src/api/hotweld.map)
add_library(libhotweld SHARED ${api_sources})
add_library(hotweld::hotweld ALIAS libhotweld)
target_include_directories(libhotweld PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(libhotweld PRIVATE hotweld_core)
target_link_options(libhotweld PRIVATE LINKER:--version-script=${exported_symbols})
set_target_properties(libhotweld PROPERTIES OUTPUT_NAME hotweld VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exported_symbols})

if(HOTWELD_INSTALL)
  add_subdirectory(packaging)
endif()
if(HOTWELD_TESTS)
  add_subdirectory(tests)
endif()
