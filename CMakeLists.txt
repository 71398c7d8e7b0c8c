cmake_minimum_required(VERSION 3.20)
project(damson VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(PG_CONFIG pg_config CACHE STRING "The pg_config of the PostgreSQL to build for")
set(DAMSON_SANITIZE "" CACHE STRING "Build only the core and its unit tests, under these sanitizers")
option(DAMSON_LINT "Describe every source, the unit tests included, with warnings as errors" OFF)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-O2 -g -Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla -Wno-unused-parameter
                    -fno-strict-aliasing -ffp-contract=off)
if(DAMSON_SANITIZE)
  add_compile_options(-O1 -fsanitize=${DAMSON_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${DAMSON_SANITIZE})
endif()
if(DAMSON_LINT)
  add_compile_options(-Werror -g0)
endif()

add_subdirectory(core)
if(DAMSON_SANITIZE OR DAMSON_LINT)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(DAMSON_SANITIZE)
  return()
endif()

foreach(folder bindir includedir includedir-server libdir pkglibdir sharedir version)
  execute_process(COMMAND ${PG_CONFIG} --${folder} OUTPUT_VARIABLE PG_${folder}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
find_library(LIBPQ pq HINTS ${PG_libdir} REQUIRED)

add_subdirectory(extension)
add_subdirectory(cli)
