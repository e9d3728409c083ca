/* The numbers in one line of text that have a name from names.c before them, and its place in the training:
 *
 *     Train: [3/40][100/2000]  lr 0.0001  loss 6.0 (6.1)  grad_norm 2.5 (inf)  loss_scale 65536.0 (65536.0)
 *     Loss 40.0   LearningRate 0.1   Epoch: 0   Global Step: 100   Fp16 Grad Scale: 65536
 *     {"train_loss": 0.9, "train_grad_norm": NaN, "epoch": 2}
 *     Epoch 3:  45%|####     | 450/1000 [00:10<00:12, 44.1it/s, loss=0.31]
 */
#ifndef ANALYZER_IMPORT_NAMED_NUMBERS_H
#define ANALYZER_IMPORT_NAMED_NUMBERS_H

#include "analyzer/import/samples.h"

/* "450/1000". Either is -1 if it is not shown. */
typedef struct {
    int64_t done, total;
} position;

typedef struct {
    sample numbers;
    const known_name *names[NUMBER_ROLES];
    double scale_rounding;
    position place; /* from a named step, or else from "[450/1000]" */
    position bar;   /* of tqdm */
} named_numbers;

/* What follows a word such as "Test" or "val" is left out, up to a word such as "train". */
named_numbers read_named_numbers(const text_line *line);

#endif
