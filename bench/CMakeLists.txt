file(GLOB sources CONFIGURE_DEPENDS generator/*.c)
add_executable(tpch-generate ${sources})
