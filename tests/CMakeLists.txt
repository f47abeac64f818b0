# One program tests the library. Suites named gpu_* are skipped where there is no Hopper GPU.
file(GLOB sources CONFIGURE_DEPENDS support/*.c scales/*.c kernels/*.c moe/*.c plugin/*.c)
if(NOT MOEGEMM_CUDA)
  list(FILTER sources EXCLUDE REGEX "streams\\.c$")
endif()

add_executable(library_tests ${sources})
target_link_libraries(library_tests PRIVATE moegemm::moegemm moegemm_core moegemm_warnings
                      PkgConfig::criterion)
target_include_directories(library_tests SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
# Specs name their leading fields by position, and leave the rest to their defaults.
target_compile_options(library_tests PRIVATE -Wno-missing-field-initializers)
set_target_properties(library_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
add_test(NAME library COMMAND library_tests --verbose --timeout 300)

if(MOEGEMM_CUDA)
  add_test(NAME ptxas_check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/ptxas.sh
           ${CMAKE_CUDA_COMPILER} ${PROJECT_BINARY_DIR}/kernels/sm90)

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
