cmake_minimum_required(VERSION 3.22)
project(moegemm VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Grouped GEMM for quantized mixture-of-experts layers")

option(MOEGEMM_CUDA "Build the CUDA backend, if nvcc is found" ON)
option(MOEGEMM_TESTS "Build the tests, which need Criterion" OFF)
option(MOEGEMM_WERROR "Treat compiler warnings as errors" OFF)
set(MOEGEMM_ARCHITECTURES all CACHE STRING "The GPUs to build for, as in \"80;90\", or all")
set(MOEGEMM_MAC_HOOK "" CACHE FILEPATH "A header that hooks the SIMT kernel: see docs/hook.md")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/cuda.cmake)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h PATH_SUFFIXES pyarrow/include/arrow/vendored/xxhash)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "xxhash.h was not found. Install libxxhash-dev, or run ./dev build.")
endif()

add_library(moegemm_warnings INTERFACE)
target_compile_options(moegemm_warnings INTERFACE
  $<$<COMPILE_LANGUAGE:C>:-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes>
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>)
if(MOEGEMM_WERROR)
  target_compile_options(moegemm_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:C>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

# Everything but the exported symbol. Tests link it to reach the parts.
add_library(moegemm_core STATIC
  scales/format.c scales/formats/mxfp4.c scales/formats/nibbles.c scales/numbers.c scales/quantize.c
  kernels/dealing.c kernels/family.c kernels/one_launch.c kernels/problem.c kernels/table.c
  kernels/target.c
  kernels/cpu/activation.c kernels/cpu/gemm.c kernels/cpu/one_launch.c kernels/cpu/stages.c
  kernels/cpu/top_k.c
  kernels/dequant/cost.c kernels/dequant/family.c kernels/mma/family.c kernels/simt/family.c
  kernels/sm90/cost.c kernels/sm90/family.c kernels/sm90/workspace.c
  moe/config.c moe/files.c moe/layer_config.c moe/layer_ranking.c moe/lots.c moe/profile.c moe/ranking.c
  moe/reason.c moe/tuning.c moe/tuning_keys.c
  moe/strategies/one_launch.c moe/strategies/staged.c moe/strategies/staged_wiring.c
  moe/strategies/stripes.c
  moe/strategies/table.c
  plugin/activation.c plugin/check_args.c plugin/check_desc.c plugin/check_fields.c
  plugin/context.c plugin/error.c plugin/overlap.c
  plugin/layer_desc.c plugin/layer_plan.c plugin/layer_run.c plugin/packing.c plugin/plan.c
  plugin/quantize.c plugin/router.c plugin/run.c plugin/structs.c)
target_include_directories(moegemm_core PUBLIC ${PROJECT_SOURCE_DIR} plugin/include)
target_include_directories(moegemm_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(moegemm_core PUBLIC MG_CUDA=$<BOOL:${MOEGEMM_CUDA}>)
target_link_libraries(moegemm_core PUBLIC m Threads::Threads PRIVATE moegemm_warnings)
set_target_properties(moegemm_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
if(MOEGEMM_CUDA)
  add_subdirectory(kernels)
  target_sources(moegemm_core PRIVATE
    kernels/cuda/device.c kernels/cuda/driver.c kernels/decode/launch.c kernels/mma/launch.c
    kernels/simt/launch.c kernels/stages/launch.c)
  target_link_libraries(moegemm_core PUBLIC CUDA::cudart_static)
else()
  target_sources(moegemm_core PRIVATE kernels/cuda/absent.c)
endif()
if(MOEGEMM_HOPPER)
  target_sources(moegemm_core PRIVATE kernels/cuda/tensor_map.c kernels/dequant/launch.c
                 kernels/sm90/launch.c kernels/sm90/tensor_maps.c)
else()
  target_sources(moegemm_core PRIVATE kernels/cuda/absent_hopper.c)
endif()

add_library(moegemm SHARED plugin/api.c)
add_library(moegemm::moegemm ALIAS moegemm)
target_include_directories(moegemm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/plugin/include>)
target_compile_definitions(moegemm PRIVATE MG_VERSION="${PROJECT_VERSION}")
target_link_libraries(moegemm PRIVATE moegemm_core moegemm_warnings)
target_link_options(moegemm PRIVATE LINKER:--as-needed
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map)
include(cmake/install.cmake)

include(cmake/yyjson.cmake)
if(TARGET yyjson::yyjson)
  add_subdirectory(integration/cli)
elseif(SKBUILD OR MOEGEMM_TESTS)
  message(FATAL_ERROR "yyjson was not found. Install it, or run ./dev build.")
else()
  message(WARNING "yyjson was not found, so the library is built without the moegemm command. "
                  "Install it, or run ./dev build.")
endif()

if(MOEGEMM_TESTS)
  enable_testing()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
  add_subdirectory(tests)
  add_subdirectory(tests/integration)
endif()
