#include "analyzer/engine/finding.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PLACES = 16, LONGEST_CHAIN = 8 };

const char *const severity_names[4] = {"note", "warning", "error", "never"};

static bool is_at(const finding *found, const place *where)
{
    const place *own = &found->place;
    if (!same_layer(own->layer, where->layer))
        return false;
    return own->is_coarse || where->is_coarse || (same_site(own->site, where->site) && same_string(own->op, where->op));
}

bool findings_have_another_at(const finding_list *all, const finding *found, const place *where)
{
    for (size_t i = 0; i < all->count; i++) {
        const finding *each = all->items[i];
        if (each != found && each->rule == found->rule && is_at(each, where))
            return true;
    }
    return false;
}

finding *findings_at(finding_list *all, const rule *of, const place *where)
{
    finding *last = NULL;
    int places = 0;
    for (size_t i = 0; i < all->count; i++) {
        finding *each = all->items[i];
        if (each->rule != of)
            continue;
        if (!where)
            return each;
        if (is_at(each, where)) {
            if (each->place.is_coarse && !where->is_coarse)
                each->place = *where;
            return each;
        }
        last = each;
        places++;
    }
    if (places == MOST_PLACES)
        return last;
    finding *made = allocate(1, sizeof *made);
    *made = (finding){.rule = of,
                      .severity = of->severity,
                      .place = where ? *where : (place){0},
                      .optimizer = GS_NONE,
                      .evidence = allocate(1, of->evidence_size)};
    return *LIST_PUSH(*all) = made;
}

void finding_add_rank(finding *found, int rank)
{
    size_t low = 0, high = found->ranks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (found->ranks.items[middle] == rank)
            return;
        if (found->ranks.items[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    LIST_RESERVE(found->ranks, found->ranks.count + 1);
    memmove(found->ranks.items + low + 1, found->ranks.items + low, (found->ranks.count++ - low) * sizeof(int));
    found->ranks.items[low] = rank;
}

void finding_count(finding *found, process *owner, int64_t step)
{
    if (found->withdrawn) {
        found->withdrawn = found->tentative = false;
        found->count = 0;
        found->error = NULL;
        memset(found->evidence, 0, found->rule->evidence_size);
    }
    if (found->count == 0) {
        found->first_step = step;
        found->process = owner;
    }
    /* Other ranks and optimizers repeat a step. A new optimizer counts from 0 again. */
    if (found->count == 0 || step > found->last_step || (step < found->last_step && owner == found->process)) {
        found->count++;
        found->last_step = step;
    }
    finding_add_rank(found, owner->rank);
}

long long trainer_step_of(const finding *found, int64_t step)
{
    bool is_the_last = step == found->last_step && step != found->first_step;
    return numbering_look_up(&found->process->steps, is_the_last ? found->last_counter : found->first_counter, step);
}

static bool stands_for(const finding *found, const origin *born)
{
    const origin *own = found->origin;
    if (!own || found->withdrawn)
        return false;
    return own == born || own->replaces == born ||
           (own->phase == born->phase && (born->phase == PHASE_STATE || same_layer(own->layer, born->layer)));
}

const finding *findings_of_origin(const finding_list *all, const origin *born, const finding *except)
{
    for (size_t i = 0; born && i < all->count; i++) {
        if (all->items[i] != except && stands_for(all->items[i], born))
            return all->items[i];
    }
    return NULL;
}

bool finding_follows_from(const finding *from, const finding *target)
{
    while (from && from != target)
        from = from->cause;
    return from;
}

static const finding *cause_by_rule(const finding_list *all, const finding *symptom)
{
    for (const char *const *id = symptom->rule->explained_by; id && *id; id++) {
        for (size_t i = 0; i < all->count; i++) {
            const finding *each = all->items[i];
            if (!each->withdrawn && each->first_step <= symptom->first_step + 1 && strcmp(each->rule->id, *id) == 0 &&
                !finding_follows_from(each, symptom))
                return each;
        }
    }
    return NULL;
}

static int depth_of(const finding *found)
{
    int depth = 0;
    for (; found->cause && depth < LONGEST_CHAIN; found = found->cause)
        depth++;
    return depth;
}

/* A spiral is the verdict that a reader came for, and names its own cause, so it leads. */
static int by_importance(const void *a, const void *b)
{
    const finding *first = *(finding *const *)a, *second = *(finding *const *)b;
    int order[] = {
        (int)second->severity - (int)first->severity,
        (first->rule->group > GROUP_SET_UP) - (second->rule->group > GROUP_SET_UP),
        (int)first->rule->group / GROUP_ORIGIN - (int)second->rule->group / GROUP_ORIGIN,
        depth_of(first) - depth_of(second),
        (first->first_step > second->first_step) - (first->first_step < second->first_step),
        strcmp(first->rule->id, second->rule->id),
        first->place.layer && second->place.layer ? strcmp(first->place.layer->name, second->place.layer->name) : 0};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        if (order[i])
            return order[i];
    }
    return 0;
}

static bool gives_way(const finding_list *all, const finding *found)
{
    for (size_t i = 0; found->rule->is_last_resort && i < all->count; i++) {
        const finding *each = all->items[i];
        if (each->rule != found->rule && !each->withdrawn && each->severity >= SEVERITY_WARNING)
            return true;
    }
    return found->cause && found->rule->redundant_if_explained;
}

void findings_resolve(finding_list *all)
{
    for (size_t i = 0; i < all->count; i++)
        all->items[i]->cause = NULL;
    for (size_t i = 0; i < all->count; i++) {
        const finding *cause = findings_of_origin(all, all->items[i]->cause_origin, all->items[i]);
        all->items[i]->cause = finding_follows_from(cause, all->items[i]) ? NULL : cause;
    }
    for (size_t i = 0; i < all->count; i++) {
        finding *each = all->items[i];
        each->cause = each->cause ? each->cause : cause_by_rule(all, each);
        each->shown = !each->withdrawn && !gives_way(all, each);
    }
    for (size_t i = 0; i < all->count; i++) {
        finding *each = all->items[i];
        while (each->cause && !each->cause->shown)
            each->cause = each->cause->cause;
    }
    if (all->count > 1)
        qsort(all->items, all->count, sizeof *all->items, by_importance);
}

void findings_free(finding_list *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i]->ranks.items);
        free(all->items[i]->evidence);
        text_free(&all->items[i]->order);
        free(all->items[i]);
    }
    free(all->items);
}
