/* An import opens its trace with the collector's own code, which here speaks as gsanalyze. */
#include "analyzer/util/base.h"
#include "tracer/cli/say.h"

#include <stdarg.h>
#include <stdio.h>

bool refuse(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return complain("%s", line);
}
