file(GLOB sources CONFIGURE_DEPENDS */*.c)
file(GLOB avx2_sources CONFIGURE_DEPENDS */*_avx2.c)
file(GLOB avx512_sources CONFIGURE_DEPENDS */*_avx512.c)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2_flags -mavx2 -mbmi -mbmi2 -mpopcnt)
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "${avx2_flags}")
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS
                              "${avx2_flags};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
else()
  list(FILTER sources EXCLUDE REGEX "_avx(2|512)\\.c$")
endif()

find_package(Threads REQUIRED)
add_library(damson_core STATIC ${sources})
target_include_directories(damson_core PUBLIC .)
target_compile_options(damson_core PRIVATE -fvisibility=hidden $<$<NOT:$<BOOL:${DAMSON_SANITIZE}>>:-O3>)
target_link_libraries(damson_core PUBLIC Threads::Threads gmp xxhash m)
