file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
file(GLOB txn_sources CONFIGURE_DEPENDS txn/*.c)
list(REMOVE_ITEM sources ${txn_sources})

add_library(damson_rooms OBJECT ${sources})
target_include_directories(damson_rooms PUBLIC .)
target_include_directories(damson_rooms SYSTEM PUBLIC ${PG_includedir-server} ${PG_includedir}
                           compat/shims)
target_compile_options(damson_rooms PUBLIC -fwrapv)
target_link_libraries(damson_rooms PUBLIC damson_core ${LIBPQ})

set_source_files_properties(gang/identity.c PROPERTIES
                            COMPILE_DEFINITIONS DAMSON_VERSION="${PROJECT_VERSION}")

add_library(damson_extension MODULE ${txn_sources})
target_link_libraries(damson_extension PRIVATE damson_rooms)

# The same with fault points, for the tests.
add_library(damson_faults MODULE EXCLUDE_FROM_ALL ${txn_sources} ../tests/faults/fault_point.c
            ../tests/faults/failing_memory.c)
target_link_libraries(damson_faults PRIVATE damson_rooms)
target_compile_definitions(damson_faults PRIVATE DAMSON_FAULTS)
foreach(function dm_alloc dm_alloc_zero dm_copy dm_copy_text dm_format)
  target_link_options(damson_faults PRIVATE LINKER:--wrap=${function})
endforeach()
set_target_properties(damson_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY faults)
set_target_properties(damson_extension damson_faults PROPERTIES PREFIX "" OUTPUT_NAME damson)

# What the tests preload to make system calls fail.
add_library(failing_calls MODULE EXCLUDE_FROM_ALL ../tests/faults/failing_calls.c)
set_target_properties(failing_calls PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY faults)
add_dependencies(damson_faults failing_calls)

install(TARGETS damson_extension DESTINATION ${PG_pkglibdir})
install(FILES ../sql/damson.control ../sql/damson--1.sql DESTINATION ${PG_sharedir}/extension)
