#include "schemas/libraries.h"

#include "schemas/common/message.h"

#include <stdlib.h>

/* "3.31.0" is 3031000. */
static long number_of(const char *version)
{
    long number = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        number = 1000 * number + strtol(version, &end, 10);
        version = *end == '.' ? end + 1 : end;
    }
    return number;
}

static bool is_new_enough(const char *name, const char *version, int oldest)
{
    return number_of(version) >= oldest ||
           complain("%s %d.%d.%d or later is needed, but %s was loaded. Check LD_LIBRARY_PATH, or install the wheel, "
                    "which brings its own",
                    name, oldest / 1000000, oldest / 1000 % 1000, oldest % 1000, version);
}

bool gs_libraries_will_do(void)
{
    return is_new_enough("SQLite", sqlite3_libversion(), GS_OLDEST_SQLITE) &&
           is_new_enough("cJSON", cJSON_Version(), GS_OLDEST_CJSON);
}
