# The moegemm command. Everything but main() is a static library, which the tests link too.

# The built-in cases become the bytes of C arrays.
foreach(name gemm-cases layer-cases)
  set(case_table ${CMAKE_CURRENT_SOURCE_DIR}/cases/${name}.tsv)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${case_table})
  file(READ ${case_table} case_bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1,\n" case_bytes "${case_bytes}")
  file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc CONTENT "${case_bytes}")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS cases/*.c commands/*.c layer/*.c models/*.c text/*.c trial/*.c)
add_library(moegemm_cli STATIC ${sources} host.c load_cases.c options.c
  cublaslt/groups.c cublaslt/operands.c device/cpu.c device/pool.c device/timing.c)
target_include_directories(moegemm_cli PUBLIC . .. PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(moegemm_cli PUBLIC $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
target_link_libraries(moegemm_cli PUBLIC moegemm::moegemm m yyjson::yyjson PRIVATE moegemm_warnings)

if(MOEGEMM_CUDA)
  target_sources(moegemm_cli PRIVATE device/cuda.cu device/cuda_timing.cu)
  set_target_properties(moegemm_cli PROPERTIES CUDA_ARCHITECTURES "90-real;75-virtual")
  target_link_libraries(moegemm_cli PRIVATE CUDA::cudart_static)
  find_path(MOEGEMM_CUBLASLT_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
else()
  target_sources(moegemm_cli PRIVATE device/cuda_absent.c)
endif()

# Only cuBLASLt's header is needed to build. Its block scale modes came with CUDA 12.9.
if(MOEGEMM_CUDA AND MOEGEMM_CUBLASLT_INCLUDE_DIR AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
  target_sources(moegemm_cli PRIVATE cublaslt/gemm.c cublaslt/loader.c)
  target_include_directories(moegemm_cli SYSTEM PRIVATE ${MOEGEMM_CUBLASLT_INCLUDE_DIR})
  target_link_libraries(moegemm_cli PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(moegemm_cli PRIVATE cublaslt/absent.c)
endif()

add_executable(moegemm_command main.c)
target_link_libraries(moegemm_command PRIVATE moegemm_cli moegemm_warnings)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(moegemm_command PROPERTIES
  OUTPUT_NAME moegemm
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  # One path for both trees. CMake would pad a build path with empty entries, which mean the
  # current directory.
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN;$ORIGIN/${bin_to_lib}")
install(TARGETS moegemm_command RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
