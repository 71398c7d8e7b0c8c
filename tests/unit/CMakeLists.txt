# Where the CPU lacks AVX-512, each core/*/*_avx512.c is compiled again, against SIMDe. Those objects
# precede the library on the link line, and so replace its own. See cpu_levels.h.
set(emulated_objects "")
add_compile_definitions(AVX512_IS_EMULATED=$<TARGET_EXISTS:emulated_avx512>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT DAMSON_SANITIZE STREQUAL "thread")
  include(CheckCSourceRuns)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"avx512bw\"); }" HAS_AVX512)
  if(NOT HAS_AVX512)
    file(GLOB avx512_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/*/*_avx512.c)
    add_library(emulated_avx512 OBJECT ${avx512_sources})
    target_include_directories(emulated_avx512 PRIVATE emulated ${PROJECT_SOURCE_DIR}/core)
    # With __SSE2__, xxhash.h would include the compiler's intrinsics beside SIMDe's.
    target_compile_options(emulated_avx512 PRIVATE -Wno-psabi -U__SSE2__)
    set(emulated_objects $<TARGET_OBJECTS:emulated_avx512>)
  endif()
endif()

# Each *_test.c is a program of its own.
file(GLOB tests CONFIGURE_DEPENDS *_test.c)
if(DAMSON_SANITIZE STREQUAL "thread")
  # These start no thread.
  list(FILTER tests EXCLUDE REGEX "/(eval|expr_answers|kernels|reader|stripe[a-z_]*|vector)_test.c$")
endif()
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} ${emulated_objects})
  target_link_libraries(${name} PRIVATE damson_core)
  target_compile_definitions(${name} PRIVATE UNIT_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

if(TARGET reader_test)
  file(GLOB reader_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/load/reader/*.c)
  add_library(tested_reader OBJECT ${reader_sources})
  target_include_directories(tested_reader PUBLIC ${PROJECT_SOURCE_DIR}/cli/load)
  target_link_libraries(reader_test PRIVATE tested_reader z zstd)
endif()
