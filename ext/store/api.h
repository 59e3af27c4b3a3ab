#pragma once

// SQLite's C interface, routed to the copy of SQLite that loaded the extension.

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3
