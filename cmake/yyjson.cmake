# Defines yyjson::yyjson, unless there is none. The source in its Python package comes first: pip
# and ./dev bring that, and compiling it in leaves the command no library to find at run time.
file(GLOB dev_packages ${PROJECT_SOURCE_DIR}/.venv-build/lib/*/site-packages)
find_path(YYJSON_SOURCE_DIR yyjson.c HINTS ${dev_packages} PATH_SUFFIXES yyjson)
if(YYJSON_SOURCE_DIR)
  add_library(yyjson STATIC ${YYJSON_SOURCE_DIR}/yyjson.c)
  target_include_directories(yyjson SYSTEM PUBLIC ${YYJSON_SOURCE_DIR})
  add_library(yyjson::yyjson ALIAS yyjson)
else()
  find_package(yyjson QUIET)
endif()
