# The run-time part of instrumented files. It runs inside other programs, so it takes none of the
# flags of the rest: no sanitizer, no coverage and no hardening that needs a C library.
file(GLOB runtime_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(REMOVE_ITEM core_sources ${runtime_sources})

# Builds it for `cpu`, from CPU.S and with the flags that follow, and gives `embedder` its path in
# `macro`. Another CPU than hotweld's own needs a cross compiler, or its files cannot be instrumented.
function(add_runtime cpu embedder macro)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL cpu)
    set(compiler ${CMAKE_C_COMPILER})
  else()
    find_program(compiler ${cpu}-linux-gnu-gcc NO_CACHE)
  endif()
  if(NOT compiler)
    message(STATUS "Without ${cpu}-linux-gnu-gcc, hotweld cannot instrument files for ${cpu}")
    return()
  endif()
  set(runtime ${PROJECT_BINARY_DIR}/runtime-${cpu})
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB inputs ${here}/* ${here}/../descriptor.h)
  add_custom_command(OUTPUT ${runtime} DEPENDS ${inputs} VERBATIM
                     COMMAND ${compiler} -std=gnu17 -O2 -Wall -I${PROJECT_SOURCE_DIR}/src
                             -ffreestanding -fPIE -fno-stack-protector -fasynchronous-unwind-tables
                             -mgeneral-regs-only ${ARGN} -nostdlib -static -T ${here}/runtime.ld
                             -Wl,--entry=enter_program,--build-id=none -o ${runtime}
                             ${runtime_sources} ${here}/${cpu}.S)
  set_source_files_properties(${embedder} PROPERTIES OBJECT_DEPENDS ${runtime}
                              COMPILE_DEFINITIONS ${macro}="${runtime}")
endfunction()

add_runtime(x86_64 src/rewrite/x86/runtime.c HW_X86_RUNTIME -march=x86-64 -fcf-protection=branch)
# The tiny code model has no adrp, so the code works at any offset in a page.
add_runtime(aarch64 src/rewrite/aarch64/runtime.c HW_A64_RUNTIME -march=armv8-a -mcmodel=tiny
            -mbranch-protection=bti -mno-outline-atomics)
