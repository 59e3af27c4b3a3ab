find_package(GTest REQUIRED)

# One GoogleTest program from all the sources in a folder.
function(lockgraph_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600)
endfunction()

lockgraph_test(graph lockgraph_graph)
lockgraph_test(simulator lockgraph_protocol)
lockgraph_test(channel lockgraph_protocol)
lockgraph_test(switches lockgraph_switches)
lockgraph_test(dining lockgraph_protocol)

lockgraph_extension(lockgraph_testing ${PROJECT_BINARY_DIR}/testing failure_points.cpp)
add_library(power_cut MODULE power_cut.cpp)
set_target_properties(power_cut PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/testing)
add_dependencies(lockgraph_testing power_cut)

add_subdirectory(host)
add_subdirectory(fuzz)
lockgraph_test(crash test_host)
lockgraph_test(threads test_host)
