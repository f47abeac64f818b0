# One program tests the library. Suites named gpu_* are skipped where there is no GPU for them.
file(GLOB sources CONFIGURE_DEPENDS support/*.c scales/*.c kernels/*.c moe/*.c plugin/*.c
     abi/*.c)
# Specs name their leading fields by position, and leave the rest to their defaults. A source's own
# options come after -Wextra, as Clang needs them to.
set_source_files_properties(${sources} abi/1.0/host.c PROPERTIES
                            COMPILE_OPTIONS -Wno-missing-field-initializers)
if(MOEGEMM_CUDA)
  list(APPEND sources support/launch.cu)
endif()

add_executable(library_tests ${sources})
target_link_libraries(library_tests PRIVATE moegemm::moegemm moegemm_core moegemm_warnings
                      PkgConfig::criterion)
target_include_directories(library_tests PRIVATE ../integration) # For reference/.
target_include_directories(library_tests SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_target_properties(library_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
add_test(NAME library COMMAND library_tests --verbose --timeout 300 --filter "!(gpu_soak)/*")
# Each of these keeps the GPU busy, so together they would only wait for one another.
add_test(NAME soak COMMAND library_tests --verbose --timeout 300 --filter "gpu_soak/*" --jobs 1)

# The stored files are compiled in, so that the program runs wherever it is copied.
file(GLOB stored CONFIGURE_DEPENDS abi/*/*.bin abi/*/*.txt)
foreach(path ${stored})
  get_filename_component(name ${path} NAME)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
  file(CONFIGURE OUTPUT stored/${name}.inc CONTENT "${bytes}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
target_include_directories(library_tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/stored)

add_test(NAME abi_layout COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi/layout.sh
         ${CMAKE_CURRENT_SOURCE_DIR}/abi/1.0/moegemm.h ${PROJECT_SOURCE_DIR}/plugin/include/moegemm.h)
set_tests_properties(abi_layout PROPERTIES ENVIRONMENT CC=${CMAKE_C_COMPILER})

add_executable(host_1_0 abi/1.0/host.c)
target_link_libraries(host_1_0 PRIVATE moegemm_warnings PkgConfig::criterion ${CMAKE_DL_LIBS})
add_test(NAME abi_host COMMAND host_1_0 --verbose)
set_tests_properties(abi_host PROPERTIES ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:moegemm::moegemm>)

if(MOEGEMM_HOPPER)
  add_test(NAME ptxas_check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/ptxas.sh
           ${CMAKE_CUDA_COMPILER} ${PROJECT_BINARY_DIR}/kernels/sm90)
endif()

if(MOEGEMM_CUDA)
  # The library once more. Its own SIMT GEMM, with a hook, takes the place of the core's.
  add_library(moegemm_hooked SHARED ../plugin/api.c ../kernels/simt/gemm.cu)
  target_compile_definitions(moegemm_hooked PRIVATE MG_VERSION="${PROJECT_VERSION}"
                             MOEGEMM_MAC_HOOK="tests/kernels/hook/flip_a_bit.cuh")
  target_link_libraries(moegemm_hooked PRIVATE moegemm_core moegemm_device_code)
  set_target_properties(moegemm_hooked PROPERTIES OUTPUT_NAME moegemm LIBRARY_OUTPUT_DIRECTORY hooked)
  add_test(NAME hook COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/hook/caught.sh
           $<TARGET_FILE:moegemm_command> $<TARGET_FILE_DIR:moegemm_hooked>)
  set_tests_properties(hook PROPERTIES SKIP_RETURN_CODE 77)
endif()
