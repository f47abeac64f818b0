# A project of its own, built against an installed moegemm:
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build && build/host
cmake_minimum_required(VERSION 3.16)
project(moegemm_host C)

find_package(moegemm REQUIRED)

# The host loads the library itself, so it takes the header and a search path, and links nothing.
add_executable(host host.c)
target_include_directories(host PRIVATE
  $<TARGET_PROPERTY:moegemm::moegemm,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(host PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(host PROPERTIES C_STANDARD 11 BUILD_RPATH $<TARGET_FILE_DIR:moegemm::moegemm>)

# This one links it.
add_executable(layer layer.c)
target_link_libraries(layer PRIVATE moegemm::moegemm)
set_target_properties(layer PROPERTIES C_STANDARD 11)
