# The libraries of a cross-build: the host's header-only ones, and SQLite from its source. The
# host's own include folder would bring its C library along.

enable_language(C)
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(name boost nlohmann CLI sqlite3.h sqlite3ext.h)
  file(CREATE_LINK /usr/include/${name} ${headers}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${headers})
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
add_library(CLI11::CLI11 INTERFACE IMPORTED)

# Only the program has a SQLite inside, and it keeps no user's data there.
add_library(sqlite STATIC EXCLUDE_FROM_ALL ${LOCKGRAPH_TOOLS}/sqlite/sqlite3.c)
target_compile_options(sqlite PRIVATE -w -O1)
# Without usleep() it would sleep in whole seconds.
target_compile_definitions(sqlite PRIVATE SQLITE_ENABLE_COLUMN_METADATA HAVE_USLEEP)
add_library(SQLite::SQLite3 ALIAS sqlite)
