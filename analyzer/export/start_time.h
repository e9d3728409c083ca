/* When a run began. */
#ifndef ANALYZER_START_TIME_H
#define ANALYZER_START_TIME_H

#include "analyzer/trace/trace.h"

/* In Unix seconds, by the first trace that has the run; 0 if it holds no sensible time. */
double start_time_of(const attempt *run);

#endif
