/* The oldest SQLite and cJSON that the programs work with. The build checks their headers with this file. */
#ifndef GS_LIBRARIES_H
#define GS_LIBRARIES_H

#include <cjson/cJSON.h>
#include <sqlite3.h>
#include <stdbool.h>

#define GS_OLDEST_SQLITE 3031000 /* for SQLITE_DBCONFIG_TRUSTED_SCHEMA, which keeps a stranger's trace harmless */
#define GS_OLDEST_CJSON 1007013  /* for cJSON_ParseWithLength and cJSON_GetNumberValue */

#if SQLITE_VERSION_NUMBER < GS_OLDEST_SQLITE
#error "gstrace needs SQLite 3.31.0 or later"
#endif
#if CJSON_VERSION_MAJOR * 1000000 + CJSON_VERSION_MINOR * 1000 + CJSON_VERSION_PATCH < GS_OLDEST_CJSON
#error "gstrace needs cJSON 1.7.13 or later"
#endif

/* Whether those that the loader found are new enough too, as LD_LIBRARY_PATH may offer others. Says why not. */
bool gs_libraries_will_do(void);

#endif
