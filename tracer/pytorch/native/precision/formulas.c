#include "tracer/pytorch/native/precision/formulas.h"

#include "tracer/pytorch/native/tensor.h"

// clang-format off
static double first(const double x[])   { return x[0]; }
static double second(const double x[])  { return x[1]; }
static double negated(const double x[]) { return -x[0]; }
static double add(const double x[])     { return x[0] + x[2] * x[1]; }
static double sub(const double x[])     { return x[0] - x[2] * x[1]; }
static double mul(const double x[])     { return x[0] * x[1]; }
static double divide(const double x[])  { return x[0] / x[1]; }
static double lerp(const double x[])    { return x[0] + x[2] * (x[1] - x[0]); }
static double addcmul(const double x[]) { return x[0] + x[3] * x[1] * x[2]; }
static double addcdiv(const double x[]) { return x[0] + x[3] * x[1] / x[2]; }

/* Each operand's name, for when it is given by keyword. One that the formula does not use has none. */
static const struct {
    const char *op;
    double (*of)(const double x[]);
    const char *operands[MOST_OPERANDS];
} formulas[] = {
    {"add", add, {"input", "other", "alpha"}},
    {"sub", sub, {"input", "other", "alpha"}},
    {"mul", mul, {"input", "other"}},
    {"div", divide, {"input", "other"}},
    {"lerp", lerp, {"input", "end", "weight"}},
    {"addcmul", addcmul, {"input", "tensor1", "tensor2", "value"}},
    {"addcdiv", addcdiv, {"input", "tensor1", "tensor2", "value"}},
    {"copy", second, {NULL, "src"}},
    {"index_put", second, {NULL, "values"}},
    {"to_copy", first, {"input"}},
    {"clone", first, {"input"}},
    {"neg", negated, {"input"}},
};
// clang-format on

/* add_(alpha, other) and addcdiv_(value, tensor1, tensor2) are deprecated, and older optimizers are full of them. */
static bool has_factor_first(const op_call *op)
{
    PyObject *second = PyTuple_Size(op->args) > 2 ? PyTuple_GetItem(op->args, 1) : NULL;
    return second && (PyFloat_Check(second) || PyLong_Check(second)) && tensor_check(PyTuple_GetItem(op->args, 2));
}

bool formula_of(const op_call *op, formula *found)
{
    static const char many[] = "foreach_";
    const char *name = strncmp(op->name, many, strlen(many)) == 0 ? op->name + strlen(many) : op->name;
    size_t row = 0, rows = sizeof formulas / sizeof *formulas;
    while (row < rows && strcmp(formulas[row].op, name) != 0)
        row++;
    if (row == rows)
        return false;
    found->of = formulas[row].of;
    Py_ssize_t given = PyTuple_Size(op->args);
    bool is_rotated = has_factor_first(op);
    for (Py_ssize_t i = 0; i < MOST_OPERANDS; i++) {
        const char *keyword = formulas[row].operands[i];
        Py_ssize_t at = !is_rotated || i == 0 ? i : i % (given - 1) + 1;
        found->operands[i] = !keyword     ? NULL
                             : i < given  ? PyTuple_GetItem(op->args, at)
                             : op->kwargs ? PyDict_GetItemString(op->kwargs, keyword)
                                          : NULL;
    }
    return true;
}
