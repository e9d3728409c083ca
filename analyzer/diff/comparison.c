#include "analyzer/diff/comparison.h"

#include "analyzer/util/progress.h"

#include <ctype.h>
#include <stdlib.h>

typedef bool likeness(const finding *a, const finding *b);

static bool in_same_layer(const finding *a, const finding *b)
{
    const layer *first = a->place.layer, *second = b->place.layer;
    return first && second ? same_string(first->name, second->name) : first == second;
}

static const char *code_of(const finding *found)
{
    const char *code = found->place.site ? found->place.site->source : NULL;
    while (code && isspace((unsigned char)*code))
        code++;
    return code;
}

static bool at_same_code(const finding *a, const finding *b)
{
    return in_same_layer(a, b) && same_string(code_of(a), code_of(b));
}

static bool at_same_line(const finding *a, const finding *b)
{
    return at_same_code(a, b) && same_site(a->place.site, b->place.site);
}

/* A finding about the scale is one for the whole run; its place only says where the overflows were born. */
static bool is_of_the_scale(const finding *a, const finding *b)
{
    (void)b;
    return a->rule->on_tick && a->rule->group == GROUP_DYNAMICS;
}

/* The surest match first, so that of two faults of one kind it is the mended one that is gone. A line may have moved,
 * or have been edited in vain. */
static likeness *const likenesses[] = {at_same_line, at_same_code, in_same_layer, is_of_the_scale};

static bool is_paired(const comparison *in, const finding *found)
{
    for (size_t i = 0; i < in->findings.count; i++) {
        if (in->findings.items[i].before == found || in->findings.items[i].after == found)
            return true;
    }
    return false;
}

/* `least_shown` is 1 to accept a partner that its report leaves out as the symptom of another finding. */
static void pair_alike(comparison *in, likeness *are_alike, int least_shown)
{
    const finding_list *before = &in->sides[0].analysis->findings, *after = &in->sides[1].analysis->findings;
    for (size_t i = 0; i < before->count; i++) {
        for (size_t j = 0; j < after->count; j++) {
            const finding *old = before->items[i], *later = after->items[j];
            if (old->rule == later->rule && old->shown + later->shown >= least_shown && !old->withdrawn &&
                !later->withdrawn && are_alike(old, later) && !is_paired(in, old) && !is_paired(in, later))
                *LIST_PUSH(in->findings) = (finding_pair){old, later};
        }
    }
}

static void pair_findings(comparison *in)
{
    for (int least_shown = 2; least_shown > 0; least_shown--) {
        for (size_t i = 0; i < COUNT_OF(likenesses); i++)
            pair_alike(in, likenesses[i], least_shown);
    }
    for (int which = 0; which < 2; which++) {
        const finding_list *all = &in->sides[which].analysis->findings;
        for (size_t i = 0; i < all->count; i++) {
            const finding *alone = all->items[i];
            if (alone->shown && !is_paired(in, alone))
                *LIST_PUSH(in->findings) = which == 0 ? (finding_pair){alone, NULL} : (finding_pair){NULL, alone};
        }
    }
}

/* A trace may lack an update that the other has: a log prints only some, a record can be dropped, and a resumed run
 * begins later. */
static bool lags(const side *one, const side *other)
{
    if (one->ended || other->ended)
        return false;
    const record *own = one->round.records[0], *theirs = other->round.records[0];
    return (own->optimizer == theirs->optimizer || other->updates == 1) && own->trainer_step < theirs->trainer_step;
}

bool comparison_run(comparison *of)
{
    side *before = &of->sides[0], *after = &of->sides[1];
    progress shown = {.what = "Comparing update"};
    for (int64_t updates = 0; !before->failed && !after->failed; updates++) {
        side_advance(before);
        side_advance(after);
        while (lags(before, after) || lags(after, before)) {
            int behind = lags(after, before);
            divergence_compare_unmatched(&of->divergence, of->sides, behind);
            side_advance(&of->sides[behind]);
        }
        if (before->ended && after->ended)
            break;
        divergence_compare(&of->divergence, of->sides);
        progress_show(&shown, updates);
    }
    progress_end(&shown);
    if (after->failed || !side_finish(before) || !side_finish(after))
        return false;
    pair_findings(of);
    return true;
}

void comparison_free(comparison *unused)
{
    side_free(&unused->sides[0]);
    side_free(&unused->sides[1]);
    free(unused->findings.items);
}

bool comparison_is_identical(const comparison *of)
{
    for (size_t i = 0; i < of->findings.count; i++) {
        if (!of->findings.items[i].before || !of->findings.items[i].after)
            return false;
    }
    return of->divergence.count == 0;
}
