/* NVIDIA apex prints its overflows and nothing else:
 *
 *     Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 32768.0
 */
#include "analyzer/import/fields.h"
#include "analyzer/import/formats.h"

#include <string.h>

static void complete_skip(event *skip, const text_line *line, const char *after_marker)
{
    static const char lead[] = " loss scaler";
    int64_t scaler = strncmp(after_marker, lead, strlen(lead)) == 0
                         ? as_count(field_at(line, after_marker + strlen(lead)).value)
                         : 0;
    skip->scaler = scaler < 0 ? 0 : scaler < MOST_LOG_SCALERS ? (int)scaler : MOST_LOG_SCALERS;
}

static bool read_line(training_log *into, const text_line *line)
{
    if (!strstr(line->text, "Gradient overflow.") ||
        !read_skips(into, line, "Skipping step,", "reducing loss scale to", complete_skip))
        return false;
    if (into->events.items[into->events.count - 1].scaler == MOST_LOG_SCALERS)
        log_note(into, "Only the first %d loss scalers were read.", MOST_LOG_SCALERS);
    return true;
}

const log_format apex_format = {.name = "apex", .is_a_library = true, .read_line = read_line};
