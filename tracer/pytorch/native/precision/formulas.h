/* The arithmetic of the ops with which weights, averages and optimizer state are updated, for one element. */
#ifndef GS_FORMULAS_H
#define GS_FORMULAS_H

#include "tracer/pytorch/native/op_hooks.h"

enum { MOST_OPERANDS = 4 };

typedef struct {
    double (*of)(const double x[MOST_OPERANDS]);
    PyObject *operands[MOST_OPERANDS]; /* borrowed: tensors, numbers or lists of either; NULL stands for 1 */
} formula;

/* False for any other op. */
bool formula_of(const op_call *op, formula *found);

#endif
