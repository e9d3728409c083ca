/* An import opens its trace with the collector's own code, which here speaks as gsanalyze. */
#include "analyzer/util/text.h"
#include "tracer/cli/say.h"

bool refuse(const char *format, ...)
{
    text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_va(&line, format, arguments);
    va_end(arguments);
    complain("%s", text_of(&line));
    text_free(&line);
    return false;
}
