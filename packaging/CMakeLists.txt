# What is installed, and the .deb. Every path is relative to the prefix, so the tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The program and the library, as hotweld::program and hotweld::hotweld.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hotweld)
set_target_properties(hotweld PROPERTIES EXPORT_NAME program)
set_target_properties(libhotweld PROPERTIES EXPORT_NAME hotweld)
install(TARGETS hotweld libhotweld EXPORT hotweld-config
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ../include/hotweld TYPE INCLUDE)
install(EXPORT hotweld-config NAMESPACE hotweld:: FILE hotweldConfig.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(hotweldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotweldConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(hotweld.pc.in hotweld.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotweld.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# BOLT's names get a folder of their own, where they shadow nothing until it is put in PATH.
file(RELATIVE_PATH installed_program ${CMAKE_INSTALL_FULL_LIBEXECDIR}/hotweld
     ${CMAKE_INSTALL_FULL_BINDIR}/hotweld)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/drop-in)
foreach(name llvm-bolt llvm-bolt-22 perf2bolt perf2bolt-22 merge-fdata merge-fdata-22)
  file(CREATE_LINK ../hotweld ${PROJECT_BINARY_DIR}/drop-in/${name} SYMBOLIC)
  file(CREATE_LINK ${installed_program} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/hotweld)
endforeach()

# The manual is made by running the program, for which a cross build needs an emulator.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT hotweld.1 DEPENDS hotweld make-manual hotweld.1.in VERBATIM
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manual hotweld.1
                             ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:hotweld>)
  add_custom_target(hotweld_manual ALL DEPENDS hotweld.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotweld.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES completion.bash RENAME hotweld
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ../docs ../examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE ../NOTICE TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The hotweld authors")
  set(CPACK_PACKAGE_DESCRIPTION
      "Makes programs faster without their source: records which machine code runs,\n\
and writes copies in which that code lies close together. It also stands in\n\
for llvm-bolt and its tools, and makes profiles for compilers.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS linux-perf)
  include(CPack)
endif()
