file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)

add_library(damson_extension MODULE ${sources})
set_target_properties(damson_extension PROPERTIES PREFIX "" OUTPUT_NAME damson)
target_include_directories(damson_extension PRIVATE .)
target_include_directories(damson_extension SYSTEM PRIVATE ${PG_includedir-server} ${PG_includedir})
target_compile_options(damson_extension PRIVATE -fwrapv)
target_link_libraries(damson_extension PRIVATE damson_core ${LIBPQ})

install(TARGETS damson_extension DESTINATION ${PG_pkglibdir})
install(FILES ../sql/damson.control ../sql/damson--1.sql DESTINATION ${PG_sharedir}/extension)
