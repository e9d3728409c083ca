/* Which number the trainer gives each of a process's steps, so that a step can be named long after it was read. */
#ifndef ANALYZER_NUMBERING_H
#define ANALYZER_NUMBERING_H

#include "analyzer/util/base.h"

#include <stdint.h>

/* From `step` on, each of an optimizer's steps adds `stride` to the trainer's number. */
typedef struct {
    int optimizer;
    int64_t step, trainer_step, stride;
} numbered_stretch;

typedef LIST(numbered_stretch) numbering;

/* Each optimizer's steps come in order. */
void numbering_add(numbering *to, int optimizer, int64_t step, int64_t trainer_step);

/* A step that has not been read is counted on from the nearest one that has. */
int64_t numbering_look_up(const numbering *in, int optimizer, int64_t step);

#endif
