# The device code.
set(generator ${PROJECT_SOURCE_DIR}/cmake/generate_wgmma.cmake)
set(shapes ${CMAKE_CURRENT_BINARY_DIR}/sm90/wgmma_shapes.cuh)
add_custom_command(OUTPUT ${shapes} DEPENDS ${generator}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${shapes} -P ${generator})

add_library(moegemm_device OBJECT sm90/instances.cu sm90/prepare.cu ${shapes}
  simt/activation.cu simt/combine.cu simt/dispatch.cu simt/quantize.cu)
target_include_directories(moegemm_device PRIVATE ${PROJECT_SOURCE_DIR}
                           ${CMAKE_CURRENT_BINARY_DIR}/sm90)
target_link_libraries(moegemm_device PRIVATE moegemm_warnings)
# The host side is only launch stubs, which thus need no C++ runtime.
target_compile_options(moegemm_device PRIVATE -gencode=arch=compute_90a,code=sm_90a
                       -Xcompiler=-fno-exceptions,-fno-threadsafe-statics)
set_target_properties(moegemm_device PROPERTIES
  CUDA_ARCHITECTURES OFF
  CUDA_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/check_ptxas.sh
  POSITION_INDEPENDENT_CODE ON)
