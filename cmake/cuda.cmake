# Looks for nvcc, and leaves MOEGEMM_CUDA on only if the CUDA backend can be built.
set(MOEGEMM_OLDEST_CUDA 12.8)

# Sets `fault` if CMAKE_CUDA_COMPILER, CUDACXX and the usual places give no nvcc that will do.
function(find_nvcc fault)
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    return()
  endif()
  find_program(MOEGEMM_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT MOEGEMM_NVCC)
    set(${fault} "No nvcc is on PATH, in CUDA_HOME or in /usr/local/cuda" PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND ${MOEGEMM_NVCC} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  string(REGEX MATCH "release ([0-9.]+)" banner "${banner}")
  if(CMAKE_MATCH_1 VERSION_GREATER_EQUAL MOEGEMM_OLDEST_CUDA)
    set(CMAKE_CUDA_COMPILER ${MOEGEMM_NVCC} PARENT_SCOPE)
  else()
    set(${fault} "${MOEGEMM_NVCC} is of CUDA ${CMAKE_MATCH_1}" PARENT_SCOPE)
  endif()
endfunction()

if(MOEGEMM_CUDA)
  find_nvcc(nvcc_fault)
endif()
if(nvcc_fault)
  set(nvcc_fault "${nvcc_fault}. The CUDA backend needs CUDA ${MOEGEMM_OLDEST_CUDA} or later.")
  if(SKBUILD) # pip shows nothing of a build that succeeds.
    message(FATAL_ERROR "${nvcc_fault} To build the CPU backend alone, which is a slow reference, "
                        "set CMAKE_ARGS=-DMOEGEMM_CUDA=OFF.")
  endif()
  message(STATUS "${nvcc_fault}")
  set(MOEGEMM_CUDA OFF)
endif()

if(MOEGEMM_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90-real 75-virtual) # CMake wants some for targets that only link.
  endif()
  # A GPU runs the newest code of its own generation, and a later generation the PTX for sm_90.
  if(MOEGEMM_ARCHITECTURES STREQUAL all)
    set(MOEGEMM_SIMT_ARCHITECTURES 75-real 80-real 90 100-real 120-real)
    set(MOEGEMM_MMA_ARCHITECTURES 80-real 86-real 89-real 90 100-real 120-real)
  elseif(MOEGEMM_ARCHITECTURES MATCHES "^[0-9]+(-virtual)?(;[0-9]+(-virtual)?)*$")
    list(TRANSFORM MOEGEMM_ARCHITECTURES REPLACE "^([0-9]+)$" "\\1-real"
         OUTPUT_VARIABLE MOEGEMM_SIMT_ARCHITECTURES)
    list(TRANSFORM MOEGEMM_SIMT_ARCHITECTURES REPLACE "^7[0-9]" 80
         OUTPUT_VARIABLE MOEGEMM_MMA_ARCHITECTURES)
    list(REMOVE_DUPLICATES MOEGEMM_MMA_ARCHITECTURES)
  else()
    message(FATAL_ERROR "MOEGEMM_ARCHITECTURES is \"${MOEGEMM_ARCHITECTURES}\"; allowed: all, or "
                        "compute capabilities as in \"80;90\"")
  endif()
  if(MOEGEMM_MMA_ARCHITECTURES MATCHES "(^|;)90")
    set(MOEGEMM_HOPPER ON)
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  find_package(CUDAToolkit ${MOEGEMM_OLDEST_CUDA} REQUIRED)
  message(STATUS "moegemm: building the CUDA and CPU backends")
else()
  message(STATUS "moegemm: building the CPU backend alone, without nvcc")
endif()
