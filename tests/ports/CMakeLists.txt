# What the SQL tests need of a cross-build, beside the product.

lockgraph_extension(lockgraph_testing ${PROJECT_BINARY_DIR}/testing ../failure_points.cpp)
add_executable(sqlite3 ${LOCKGRAPH_TOOLS}/sqlite/shell.c)
target_compile_options(sqlite3 PRIVATE -w -O0)
target_link_libraries(sqlite3 PRIVATE sqlite)
set_target_properties(lockgraph_testing sqlite3 PROPERTIES EXCLUDE_FROM_ALL ON)
if(WIN32)
  target_link_libraries(lockgraph_testing PRIVATE ntdll)
endif()
