# Installs the library and its header, for find_package(moegemm) and pkg-config.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/moegemm)
install(TARGETS moegemm EXPORT moegemm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES plugin/include/moegemm.h TYPE INCLUDE)
install(EXPORT moegemm NAMESPACE moegemm:: FILE moegemm-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(moegemm-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/moegemm-config-version.cmake DESTINATION ${package_dir})

# The .pc file finds the prefix from its own place, so `cmake --install --prefix` works.
file(RELATIVE_PATH MOEGEMM_PC_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/moegemm.pc.in moegemm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/moegemm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
