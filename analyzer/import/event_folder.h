/* TensorBoard keeps a run as a folder, with an event file for each start of the trainer. */
#ifndef ANALYZER_IMPORT_EVENT_FOLDER_H
#define ANALYZER_IMPORT_EVENT_FOLDER_H

#include "analyzer/csv/lines.h"

/* As lines_open. A folder gives its event files, or those of the one run below it, joined in the order of their names,
 * which begin with a time. */
line_reader *log_open(const char *path);

#endif
