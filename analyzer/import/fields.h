/* Picks numbers out of a line of a trainer's output, whatever stands around them. */
#ifndef ANALYZER_IMPORT_FIELDS_H
#define ANALYZER_IMPORT_FIELDS_H

#include "analyzer/import/log.h"

typedef struct {
    bool found;
    double value;    /* NaN if it was not found */
    double rounding; /* half a unit of its last decimal */
    const char *end;
} field;

/* Removes colour codes, and the no-break spaces of a log that was copied from a web page. */
void make_plain(text_line *line);

/* The number at this place in the line, past any spaces, quotes, ':' and '='. One that the end of the file may have
 * cut short is not found. */
field field_at(const text_line *line, const char *at);

/* The number behind the first `name` that begins a word and has one. */
field field_named(const text_line *line, const char *name);

/* Adds a skip for each `marker` in the line, with the scale that follows the next `lead`. Gives whether there is one.
 */
bool read_skips(training_log *into, const text_line *line, const char *marker, const char *lead,
                void (*complete)(event *skip, const text_line *line, const char *after_marker));

#endif
