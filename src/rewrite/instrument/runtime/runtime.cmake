# The run-time part of instrumented files. It runs inside other programs, so it takes none of the
# flags of the rest: no sanitizer, no coverage and no hardening that needs a C library.
file(GLOB runtime_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(REMOVE_ITEM core_sources ${runtime_sources})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(runtime ${PROJECT_BINARY_DIR}/runtime-x86_64)
  file(GLOB runtime_inputs ${CMAKE_CURRENT_LIST_DIR}/* ${CMAKE_CURRENT_LIST_DIR}/../charter.h)
  add_custom_command(OUTPUT ${runtime} DEPENDS ${runtime_inputs} VERBATIM
                     COMMAND ${CMAKE_C_COMPILER} -std=gnu17 -O2 -Wall -I${PROJECT_SOURCE_DIR}/src
                             -ffreestanding -fPIE -fno-stack-protector -fasynchronous-unwind-tables
                             -march=x86-64 -mgeneral-regs-only -fcf-protection=branch
                             -nostdlib -static -T ${CMAKE_CURRENT_LIST_DIR}/runtime.ld
                             -Wl,--entry=enter_program,--build-id=none -o ${runtime}
                             ${runtime_sources} ${CMAKE_CURRENT_LIST_DIR}/x86_64.S)
  set_source_files_properties(src/rewrite/x86/runtime.c PROPERTIES OBJECT_DEPENDS ${runtime}
                              COMPILE_DEFINITIONS HW_X86_RUNTIME="${runtime}")
endif()
