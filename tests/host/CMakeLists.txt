# What tests in C++ need to load the built extension as an application would.
add_library(test_host STATIC connection.cpp holder_counts.cpp teller.cpp)
target_include_directories(test_host PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_host PRIVATE LOCKGRAPH_EXTENSION="$<TARGET_FILE:lockgraph>")
target_link_libraries(test_host PUBLIC SQLite::SQLite3 lockgraph_table)
add_dependencies(test_host lockgraph)
