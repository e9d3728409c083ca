/* One run as TensorBoard shows it: scalars for each update over the trainer's steps, and the findings as text.
 * docs/dashboards.md lists the tags. A function that fails has said why. */
#ifndef ANALYZER_TENSORBOARD_BOARD_H
#define ANALYZER_TENSORBOARD_BOARD_H

#include "analyzer/engine/analysis.h"
#include "analyzer/export/export.h"
#include "analyzer/tensorboard/event_file.h"

typedef struct board board;

/* NULL on failure. */
board *board_open(const analysis *of, const char *folder, write_mode mode);

/* After the analysis has been fed the round. */
void board_add_round(board *to, const round_of_records *fed);

void board_add_finding(board *to, const finding *found);

/* Of a finished analysis: the verdict, and each finding that is new or reads differently by now. */
void board_conclude(board *to);

void board_flush(board *to);

/* False if a write has failed. */
bool board_close(board *written, bool is_complete);

/* All of it for a whole run. */
bool board_export(const export_request *request);

#endif
