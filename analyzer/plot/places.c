#include "analyzer/plot/places.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 1 << 17, SLOTS = 2 * MOST_LAYERS };

static uint32_t fnv1a(uint32_t hash, const char *bytes)
{
    for (; *bytes; bytes++)
        hash = (hash ^ (unsigned char)*bytes) * 16777619u;
    return hash;
}

layer_history *places_find(places *in, const char *model, const char *name, const csv *row)
{
    if (!in->slots)
        in->slots = allocate(SLOTS, sizeof *in->slots);
    uint32_t slot = fnv1a(fnv1a(2166136261u, model), name) % SLOTS;
    for (; in->slots[slot]; slot = (slot + 1) % SLOTS) {
        if (strcmp(in->slots[slot]->name, name) == 0 && strcmp(in->slots[slot]->model, model) == 0)
            return in->slots[slot];
    }
    if (in->list.count == MOST_LAYERS) {
        csv_complain(row, "more layers than the limit of %d", MOST_LAYERS);
        return NULL;
    }
    layer_history *added = allocate(1, sizeof *added);
    added->model = copy_string(model);
    added->name = copy_string(name);
    return in->slots[slot] = *LIST_PUSH(in->list) = added;
}

void tensor_history_free(tensor_history *unused)
{
    bins_free(&unused->peaks);
    bins_free(&unused->overflows);
}

void places_free(places *unused)
{
    for (size_t i = 0; i < unused->list.count; i++) {
        layer_history *each = unused->list.items[i];
        for (int way = 0; way < DIRECTIONS; way++)
            tensor_history_free(&each->tensors[way]);
        tensor_history_free(&each->norms);
        for (int when = 0; when < PHASES; when++) {
            bins_free(&each->births[when]);
            free(each->ops[when]);
        }
        free(each->model);
        free(each->name);
        free(each);
    }
    free(unused->list.items);
    free(unused->slots);
    *unused = (places){0};
}
