/* One run of a growing trace, analysed as far as its ranks have got. */
#ifndef ANALYZER_WATCH_FOLLOWED_H
#define ANALYZER_WATCH_FOLLOWED_H

#include "analyzer/tensorboard/board.h"

/* A number of the last update. */
typedef struct {
    double value; /* NaN if it is unknown or not finite */
    bool is_nonfinite;
} reading;

typedef struct {
    attempt *attempt;
    analysis *analysis;
    board *board;       /* or NULL */
    reading loss, norm; /* of the optimizer that the summary describes */
    size_t ranks_seen;
    int64_t last_arrival_ms;
    int64_t held_since_ms; /* of a record that waits for another rank's, or 0 */
    bool has_backlog;
} followed;

/* Each of these gives false after saying why. `board_folder` may be NULL. A run that fails to open needs no closing. */
bool followed_open(followed *run, job *files, int number, const char *board_folder);
bool followed_catch_up(followed *run, bool at_the_end);
bool followed_close(followed *run);

#endif
