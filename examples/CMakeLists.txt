# Builds the example against an installed hotweld: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.21)
project(collect LANGUAGES C)

find_package(hotweld 0.1 REQUIRED)

add_executable(collect collect.c)
target_link_libraries(collect PRIVATE hotweld::hotweld)
