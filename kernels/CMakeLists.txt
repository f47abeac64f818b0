# The device code. Each object library adds its objects to moegemm_core.
set(generator ${PROJECT_SOURCE_DIR}/cmake/generate_wgmma.cmake)
set(shapes ${CMAKE_CURRENT_BINARY_DIR}/sm90/wgmma_shapes.cuh)
add_custom_command(OUTPUT ${shapes} DEPENDS ${generator}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${shapes} -P ${generator})
add_custom_target(moegemm_wgmma_shapes DEPENDS ${shapes})

# The host side is only launch stubs, which thus need no C++ runtime.
add_library(moegemm_device_code INTERFACE)
target_include_directories(moegemm_device_code INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(moegemm_device_code INTERFACE moegemm_warnings)
target_compile_options(moegemm_device_code INTERFACE
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-exceptions,-fno-threadsafe-statics>)

function(add_kernels name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE moegemm_device_code)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_sources(moegemm_core PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# Its build fails if a kernel spills.
function(add_tuned_kernels name source architectures)
  add_kernels(${name} ${source})
  set_target_properties(${name} PROPERTIES
    CUDA_ARCHITECTURES "${architectures}"
    CUDA_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/check_ptxas.sh)
endfunction()

function(add_hopper_kernels name source)
  add_tuned_kernels(${name} ${source} OFF)
  add_dependencies(${name} moegemm_wgmma_shapes)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/sm90)
  target_compile_options(${name} PRIVATE -gencode=arch=compute_90a,code=sm_90a)
endfunction()

if(MOEGEMM_HOPPER)
  foreach(list MXFP4 MXFP4_FINE E4M3 INT8 G64 G32 INT4)
    string(TOLOWER moegemm_sm90_${list} name)
    add_hopper_kernels(${name} sm90/instances.cu)
    target_compile_definitions(${name} PRIVATE MG_KERNEL_LIST=MG_SM90_${list}_KERNELS)
  endforeach()

  foreach(list BF16 FP16 BYTE)
    string(TOLOWER moegemm_dequant_${list} name)
    add_hopper_kernels(${name} dequant/kernel.cu)
    target_compile_definitions(${name} PRIVATE MG_KERNEL_LIST=MG_DEQUANT_${list}_KERNELS)
  endforeach()
endif()

foreach(list BF16 FP16 BYTE)
  string(TOLOWER moegemm_mma_${list} name)
  add_tuned_kernels(${name} mma/kernel.cu "${MOEGEMM_MMA_ARCHITECTURES}")
  target_compile_definitions(${name} PRIVATE MG_KERNEL_LIST=MG_MMA_${list}_KERNELS)
endforeach()

add_tuned_kernels(moegemm_decode decode/layer.cu "${MOEGEMM_MMA_ARCHITECTURES}")

add_kernels(moegemm_simt simt/gemm.cu stages/activation.cu stages/combine.cu stages/dispatch.cu
            stages/mxfp4_packing.cu stages/nibbles_packing.cu stages/quantize.cu stages/reorder.cu
            stages/route.cu)
set_target_properties(moegemm_simt PROPERTIES CUDA_ARCHITECTURES "${MOEGEMM_SIMT_ARCHITECTURES}")
if(MOEGEMM_MAC_HOOK)
  set_source_files_properties(simt/gemm.cu PROPERTIES
    COMPILE_DEFINITIONS MOEGEMM_MAC_HOOK="${MOEGEMM_MAC_HOOK}")
endif()
