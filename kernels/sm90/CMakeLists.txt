set(generator ${PROJECT_SOURCE_DIR}/cmake/generate_wgmma.cmake)
set(shapes ${CMAKE_CURRENT_BINARY_DIR}/wgmma_shapes.cuh)
add_custom_command(OUTPUT ${shapes} DEPENDS ${generator}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${shapes} -P ${generator})

add_library(moegemm_sm90 OBJECT instances.cu prepare.cu ${shapes})
target_include_directories(moegemm_sm90 PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(moegemm_sm90 PRIVATE moegemm_warnings)
# The host side is only launch stubs, which thus need no C++ runtime.
target_compile_options(moegemm_sm90 PRIVATE -gencode=arch=compute_90a,code=sm_90a
                       -Xcompiler=-fno-exceptions,-fno-threadsafe-statics)
set_target_properties(moegemm_sm90 PROPERTIES
  CUDA_ARCHITECTURES OFF
  CUDA_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/check_ptxas.sh
  POSITION_INDEPENDENT_CODE ON)
