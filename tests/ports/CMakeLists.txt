# What the SQL tests need of a cross-build, beside the product.

lockgraph_extension(lockgraph_testing ${PROJECT_BINARY_DIR}/testing ../failure_points.cpp)
add_executable(sqlite3 ${LOCKGRAPH_TOOLS}/sqlite/shell.c)
target_compile_options(sqlite3 PRIVATE -w -O0 -fno-sanitize=undefined)
target_link_libraries(sqlite3 PRIVATE sqlite)
set_target_properties(lockgraph_testing sqlite3 PROPERTIES EXCLUDE_FROM_ALL ON)
if(WIN32)
  target_link_libraries(lockgraph_testing PRIVATE ntdll)
else()
  add_library(power_cut MODULE EXCLUDE_FROM_ALL ../power_cut.cpp)
  set_target_properties(power_cut PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/testing)
  add_dependencies(lockgraph_testing power_cut)
endif()
