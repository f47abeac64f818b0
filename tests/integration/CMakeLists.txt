add_executable(test_command
  cli/support.c
  cli/test_case_file.c cli/test_check.c cli/test_command.c cli/test_cublaslt.c cli/test_faults.c
  cli/test_formats.c cli/test_layer_cases.c cli/test_layer_command.c cli/test_layer_faults.c
  cli/test_layer_reference.c cli/test_models.c cli/test_numbers.c cli/test_operands.c
  cli/test_options.c cli/test_problem.c cli/test_report.c)
target_link_libraries(test_command PRIVATE moegemm_cli moegemm_warnings PkgConfig::criterion)
target_include_directories(test_command PRIVATE ${PROJECT_SOURCE_DIR}) # For tests/support.
add_dependencies(test_command moegemm_command)
# It finds the command and the library beside itself, so the three can be copied anywhere together.
set_target_properties(test_command PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_RPATH_USE_ORIGIN ON)
add_test(NAME command COMMAND test_command --verbose)

# Built here too, so that the warnings and the linters see it.
add_executable(minimal_host ../../integration/host/host.c)
target_include_directories(minimal_host PRIVATE
  $<TARGET_PROPERTY:moegemm::moegemm,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(minimal_host PRIVATE moegemm_warnings ${CMAKE_DL_LIBS})
add_test(NAME minimal_host COMMAND minimal_host $<TARGET_FILE:moegemm::moegemm>)

add_executable(layer_host ../../integration/host/layer.c)
target_link_libraries(layer_host PRIVATE moegemm::moegemm moegemm_warnings)
add_test(NAME layer_host COMMAND layer_host)

add_test(NAME installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR})
set_tests_properties(installed PROPERTIES
  ENVIRONMENT "CMAKE=${CMAKE_COMMAND};CC=${CMAKE_C_COMPILER}")

if(MOEGEMM_CUDA)
  add_test(NAME old_driver COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/old_driver.sh
           $<TARGET_FILE:moegemm_command> ${CMAKE_C_COMPILER}
           ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})
endif()
