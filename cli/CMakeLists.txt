file(GLOB sources CONFIGURE_DEPENDS *.c backup/*.c load/*.c load/reader/*.c)
string(REGEX MATCH "[0-9]+" pg_major "${PG_version}")
set(bindir ${CMAKE_INSTALL_PREFIX}/bin)

add_executable(damson ${sources})
target_include_directories(damson PRIVATE .)
target_include_directories(damson SYSTEM PRIVATE ${PG_includedir})
target_compile_definitions(damson PRIVATE
  DAMSON_VERSION="${PROJECT_VERSION}" PG_MAJOR=${pg_major}
  PG_BINDIR="${PG_bindir}" PG_PKGLIBDIR="${PG_pkglibdir}" PG_SHAREDIR="${PG_sharedir}")
# On one file only, since "make package" changes the prefix of the same build.
set_source_files_properties(setup.c PROPERTIES COMPILE_DEFINITIONS INSTALL_BINDIR="${bindir}")
target_link_libraries(damson PRIVATE ${LIBPQ} z zstd)

install(TARGETS damson DESTINATION ${bindir})
