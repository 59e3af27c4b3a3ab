# One library for each folder. A folder's headers are reachable only through its own link under
# layers/, so including a folder that is not among the named dependencies does not compile.
function(lockgraph_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${headers}/${name} SYMBOLIC)
  add_library(lockgraph_${name} STATIC ${sources})
  target_include_directories(lockgraph_${name} PUBLIC ${headers})
  list(TRANSFORM ARGN PREPEND lockgraph_)
  target_link_libraries(lockgraph_${name} PUBLIC ${ARGN})
endfunction()

lockgraph_layer(core)
lockgraph_layer(graph core)
lockgraph_layer(protocol graph)
