#include "analyzer/model/loss.h"

#include "schemas/common/intern.h"

#include <math.h>

static const double FLOAT_TOLERANCE = 1e-6;  /* of numbers that were stored as floats */
static const double CANCEL_TOLERANCE = 1e-3; /* of a weight that undoes a division, given in 16 bits */

typedef struct {
    const gs_call *first, *end;
} term_list;

static bool is_same(double a, double b)
{
    return fabs(a - b) <= FLOAT_TOLERANCE * fabs(b);
}

static loss_site *site_of(loss_model *model, int site_id)
{
    for (size_t i = 0; i < model->count && i < WATCHED_LOSS_SITES; i++) {
        if (model->sites[i].site == site_id)
            return &model->sites[i];
    }
    loss_site *added = &model->sites[model->count++ % WATCHED_LOSS_SITES];
    *added = (loss_site){site_id, .equal_scale = NAN};
    return added;
}

static double common_factor(term_list terms)
{
    double factor = INFINITY;
    for (const gs_call *each = terms.first; each < terms.end; each++)
        factor = fmin(factor, each->term.multiplier);
    return factor;
}

/* A weight may equal the scale for a while, but it does not follow it from one value to another. */
static void learn_site(loss_model *model, const record *in, const gs_call *pass, double factor)
{
    if (is_same(factor, 1))
        return;
    loss_site *known = site_of(model, pass->site);
    if (pass->scaler == GS_NONE) {
        known->is_scale |= pass->backward.scale == 1 && is_same(factor, in->scale);
    } else {
        bool is_equal = is_same(factor, pass->backward.scale);
        known->is_scale = is_equal && (known->is_scale || islessgreater(known->equal_scale, factor));
        known->equal_scale = is_equal ? factor : NAN;
    }
}

static bool is_plain_mean(const gs_call *term, double scale)
{
    return (term->flags & GS_MEAN) && term->term.multiplier == scale;
}

/* A mean that has no multiplier of its own shows best what the whole loss was divided by. */
static const gs_call *main_term(term_list terms, double scale)
{
    const gs_call *main = terms.first;
    for (const gs_call *each = main + 1; each < terms.end; each++) {
        bool outranks = each->term.scalings != main->term.scalings ? each->term.scalings > main->term.scalings
                        : is_plain_mean(each, scale) != is_plain_mean(main, scale)
                            ? is_plain_mean(each, scale)
                            : each->term.weight > main->term.weight;
        main = outranks ? each : main;
    }
    return main;
}

/* Unequal shares of one mean, as in mixup. Equal ones may be each term's own division by the microbatch count. */
static bool is_blend(term_list terms, double scale)
{
    double sum = 0;
    bool unequal = false;
    for (const gs_call *each = terms.first; each < terms.end; each++) {
        if (!(each->flags & GS_MEAN) || each->term.divisor != 1)
            return false;
        sum += each->term.weight / scale;
        unequal |= each->term.weight != terms.first->term.weight;
    }
    return unequal && is_same(sum, 1);
}

/* Of the terms that no scaler has met; inf if there are none. One with a weight of 0, as for DDP's unused parameters,
 * has no gradient to lose. */
static double least_factor_outside_the_scale(term_list terms)
{
    double least = INFINITY;
    for (const gs_call *each = terms.first; each < terms.end; each++) {
        if (each->term.scalings == 0 && each->term.multiplier != 0 && each->term.weight != 0)
            least = fmin(least, each->term.multiplier);
    }
    return least;
}

/* Whole losses on the very same targets are different losses of one batch, as of its views, and not microbatches. */
static int identity_of(const gs_call *pass, const gs_call *main)
{
    uint64_t parts = gs_hash_mix(gs_hash_mix((uint64_t)pass->detail, (uint64_t)pass->module), (uint64_t)main->detail);
    bool repeats = pass->backward.weight == 1 && pass->backward.repeats > 0 && pass->backward.repeats < INT32_MAX;
    return (int)(gs_hash_mix(parts, repeats ? (uint64_t)pass->backward.repeats : 0) & INT32_MAX);
}

static void interpret(loss_model *model, gs_call *pass, term_list terms)
{
    bool by_hand = model->count > 0 && site_of(model, pass->site)->is_scale;
    double hand_scale = by_hand ? common_factor(terms) : 1;
    const gs_call *main = main_term(terms, hand_scale);
    double weight = is_blend(terms, hand_scale) ? 1 : main->term.weight / hand_scale;
    pass->backward.scale *= hand_scale;
    pass->backward.loss /= hand_scale;
    pass->backward.weight = weight;

    /* A term's own weight may happen to cancel the division by the microbatch count. */
    bool cancels =
        main->term.multiplier > 1 && main->term.multiplier != hand_scale && fabs(weight - 1) <= CANCEL_TOLERANCE;
    pass->flags |= (cancels ? 0 : main->flags & GS_MEAN) | (main->flags & (GS_ZERO_TARGETS | GS_HINGE)) |
                   (by_hand ? GS_BY_HAND : 0) | (main->term.scalings + by_hand > 1 ? GS_TWICE : 0);
    double outside = main->term.scalings > 0 ? least_factor_outside_the_scale(terms) : INFINITY;
    pass->flags |= outside <= 1 ? GS_MIXED : outside * MOST_AVERAGING < pass->backward.scale ? LOSS_MAY_BE_MIXED : 0;
    if (!(pass->flags & GS_FAILED))
        pass->detail = identity_of(pass, main);
    double divisor = main->term.divisor;
    if (divisor > 1 && divisor != pass->backward.terms && main->term.multiplier == hand_scale &&
        fabs(weight * divisor * divisor - 1) <= CANCEL_TOLERANCE)
        pass->flags |= LOSS_DIVIDED_TWICE;
    pass->backward.count = main->term.count;
}

/* Moves on to the pass's terms. False if it has none. */
static bool next_terms(const record *in, const gs_call *pass, term_list *terms)
{
    const gs_call *first = terms->end;
    if (pass->kind != GS_CALL_BACKWARD || !(pass->backward.terms >= 1) ||
        pass->backward.terms > (double)(in->terms + in->term_count - first))
        return false;
    *terms = (term_list){first, first + (size_t)pass->backward.terms};
    return true;
}

/* The division that shows a factor to be a scale comes after all the passes of its update, so they are looked at twice.
 */
void loss_interpret(loss_model *model, record *next)
{
    if (next->term_count == 0)
        return;
    term_list terms = {.end = next->terms};
    for (const gs_call *each = next->calls; each < next->calls + next->call_count; each++) {
        if (next_terms(next, each, &terms))
            learn_site(model, next, each, common_factor(terms));
    }
    terms.end = next->terms;
    for (gs_call *each = next->calls; each < next->calls + next->call_count; each++) {
        if (next_terms(next, each, &terms))
            interpret(model, each, terms);
    }
}
