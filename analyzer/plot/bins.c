#include "analyzer/plot/bins.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void bin_join(bin *into, const bin *other)
{
    bool is_empty = into->count + into->missing == 0;
    if (is_empty || other->first_step < into->first_step)
        into->first_step = other->first_step;
    if (is_empty || other->last_step > into->last_step)
        into->last_step = other->last_step;
    into->missing += other->missing;
    if (other->count == 0)
        return;
    if (into->count == 0 || other->low < into->low)
        into->low = other->low;
    if (into->count == 0 || other->high > into->high)
        into->high = other->high;
    into->sum += other->sum;
    into->count += other->count;
}

static int64_t slot_of(const bins *in, const bin *one)
{
    return one->first_step >> in->shift;
}

static void widen(bins *all)
{
    bin *items = all->list.items;
    size_t kept = 0;
    all->shift++;
    for (size_t i = 0; i < all->list.count; i++) {
        if (kept > 0 && slot_of(all, &items[kept - 1]) == slot_of(all, &items[i]))
            bin_join(&items[kept - 1], &items[i]);
        else
            items[kept++] = items[i];
    }
    all->list.count = kept;
}

/* Of the first bin at or after the slot. Steps mostly come in order. */
static size_t position_of(const bins *in, int64_t slot)
{
    size_t low = 0, high = in->list.count;
    if (high > 0 && slot_of(in, &in->list.items[high - 1]) <= slot)
        low = high - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slot_of(in, &in->list.items[middle]) < slot)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_bin(bins *to, const bin *added)
{
    size_t at = position_of(to, slot_of(to, added));
    bin_join(&to->all, added);
    if (at < to->list.count && slot_of(to, &to->list.items[at]) == slot_of(to, added)) {
        bin_join(&to->list.items[at], added);
        return;
    }
    LIST_RESERVE(to->list, to->list.count + 1);
    memmove(to->list.items + at + 1, to->list.items + at, (to->list.count++ - at) * sizeof(bin));
    to->list.items[at] = *added;
    while (to->list.count > MOST_BINS)
        widen(to);
}

static void note_positive(bins *in, double value)
{
    if (value > 0 && (in->least_positive == 0 || value < in->least_positive))
        in->least_positive = value;
}

void bins_add(bins *to, int64_t step, double value)
{
    bool missing = isnan(value);
    add_bin(to, &(bin){step, step, !missing, missing, value, value, missing ? 0 : value});
    note_positive(to, value);
}

void bins_merge(bins *into, const bins *other)
{
    while (into->shift < other->shift)
        widen(into);
    for (size_t i = 0; i < other->list.count; i++)
        add_bin(into, &other->list.items[i]);
    note_positive(into, other->least_positive);
}

void bins_free(bins *unused)
{
    free(unused->list.items);
    *unused = (bins){0};
}
