#include "tracer/pytorch/native/parameter_list.h"

#include <stdio.h>

static bridge_part naming = {"Naming parameters", GS_NONE, false};

void parameter_list_empty(parameter_list *list)
{
    while (list->details.count > 0)
        Py_XDECREF(list->details.items[--list->details.count].name);
    list->objects.count = 0;
}

/* An item with the same address and position as last time is known to be a tensor, which saves a cache miss. */
void parameter_list_gather(object_list *objects, PyObject *list, const parameter_list *before)
{
    const object_list *known = &before->objects;
    Py_ssize_t count = list && PyList_Check(list) ? PyList_Size(list) : 0;
    for (Py_ssize_t i = 0; i < count && GS_RESERVE(*objects, objects->count + 1); i++) {
        PyObject *item = PyList_GetItem(list, i);
        if ((objects->count < known->count && known->items[objects->count] == item) || tensor_check(item))
            objects->items[objects->count++] = item;
    }
}

bool parameter_list_holds(const parameter_list *list, const object_list *objects)
{
    bool same = list->objects.count == objects->count;
    for (size_t i = 0; same && i < objects->count; i++)
        same = list->objects.items[i] == objects->items[i];
    return same;
}

/* The helper gives a (module, name, tied, used in fp16, share) for each tensor, and then (sharded, hooked, frozen). */
parameter_traits parameter_list_fill(parameter_list *list, const object_list *objects, int slot)
{
    parameter_list_empty(list);
    PyObject *tensors = PyList_New(0), *rows = NULL;
    for (size_t i = 0; tensors && i < objects->count; i++)
        PyList_Append(tensors, objects->items[i]);
    PyObject *answer = tensors ? bridge_call(&naming, helper.describe_parameters, "(Ni)", tensors, slot) : NULL;
    int sharded = 0, hooked = 0, frozen = 0;
    if (answer && !PyArg_ParseTuple(answer, "O!ppp", &PyList_Type, &rows, &sharded, &hooked, &frozen))
        rows = NULL;
    bool has_room = GS_RESERVE(list->objects, objects->count) && GS_RESERVE(list->details, objects->count);
    for (size_t i = 0; has_room && i < objects->count; i++) {
        list->objects.items[list->objects.count++] = objects->items[i];
        parameter *each = &list->details.items[list->details.count++];
        *each = (parameter){.share = 1};
        PyObject *row = rows ? PyList_GetItem(rows, (Py_ssize_t)i) : NULL;
        int tied = 0, used_in_fp16 = 0;
        if (row)
            PyArg_ParseTuple(row, "iUppd", &each->module, &each->name, &tied, &used_in_fp16, &each->share);
        each->tied = tied;
        each->used_in_fp16 = used_in_fp16;
        Py_XINCREF(each->name);
    }
    PyErr_Clear();
    Py_XDECREF(answer);
    return (parameter_traits){sharded, hooked, frozen};
}

int parameter_name(parameter *each, gs_role role, gs_dtype dtype)
{
    int *id = role == GS_ROLE_GRADIENT ? &each->gradient_ids[dtype] : &each->weight_ids[dtype];
    if (!*id && each->name) {
        char name[256];
        const char *text = PyUnicode_AsUTF8AndSize(each->name, NULL);
        PyErr_Clear();
        snprintf(name, sizeof name, role == GS_ROLE_GRADIENT ? "%.240s.grad" : "%.240s", text ? text : "");
        *id = gs_name_tensor(each->module, name, role, dtype);
        gs_tensor_named(*id)->tied = *id && each->tied;
        gs_tensor_named(*id)->used_in_fp16 = *id && each->used_in_fp16;
    }
    return *id;
}
