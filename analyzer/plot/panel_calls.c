/* The calls of one update as a row of cards, with each microbatch's scale and weight, and any mistake outlined. */
#include "analyzer/plot/panels.h"

#include "analyzer/model/order.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    PER_ROW = 9,
    MOST_CARDS = 2 * PER_ROW,
    LAST_CARDS = 7, /* kept when there are too many: an update ends in its story */
    ARROW_WIDTH = 18,
    CARD_WIDTH = (PAGE_RIGHT - MARGIN + ARROW_WIDTH) / PER_ROW - ARROW_WIDTH,
    CARD_HEIGHT = 72,
    ROW_GAP = 8,
    PADDING = 7,
    CARD_LINE = 15
};

static const char title[] = "Calls of one update";

typedef struct {
    const call_row *call; /* NULL for calls that are left out */
    gs_call_kind kind;
    int64_t count;
} card;

typedef LIST(card) cards;

typedef struct {
    const char *main_file; /* whose lines go without its name */
    bool several_optimizers;
} card_context;

static gs_call_kind kind_of(const call_row *row)
{
    gs_call_kind kind = 0;
    while (kind < GS_CALL_KINDS && strcasecmp(gs_call_layouts[kind].name, row->call) != 0)
        kind++;
    return kind;
}

/* The calls that touch the gradients or the scale. */
static bool deserves_a_card(const call_row *row, gs_call_kind kind)
{
    switch (kind) {
    case GS_CALL_BACKWARD:
    case GS_CALL_UNSCALE:
    case GS_CALL_CLIP:
    case GS_CALL_EDIT:
    case GS_CALL_ZERO:
    case GS_CALL_STEP:
    case GS_CALL_UPDATE:
    case GS_CALL_SCHEDULER:
        return true;
    default:
        return *row->finding || strcasecmp(row->outcome, "raised") == 0;
    }
}

static bool is_repeat(const card *before, const card *next)
{
    const call_row *a = before->call, *b = next->call;
    return before->kind == next->kind && a->line == b->line && a->optimizer == b->optimizer &&
           same_number(a->scale, b->scale) && same_number(a->weight, b->weight) &&
           strcmp(a->outcome, b->outcome) == 0 && strcmp(a->finding, b->finding) == 0;
}

static void join_repeats(cards *all)
{
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++) {
        if (kept > 0 && is_repeat(&all->items[kept - 1], &all->items[i]))
            all->items[kept - 1].count++;
        else
            all->items[kept++] = all->items[i];
    }
    all->count = kept;
}

static void leave_out_the_middle(cards *all)
{
    size_t first = MOST_CARDS - LAST_CARDS - 1, end = all->count - LAST_CARDS;
    card gap = {0};
    for (size_t i = first; i < end; i++)
        gap.count += all->items[i].count;
    all->items[first] = gap;
    memmove(all->items + first + 1, all->items + end, LAST_CARDS * sizeof(card));
    all->count = MOST_CARDS;
}

static cards cards_of(const short_table *calls)
{
    cards all = {0};
    for (size_t i = 0; i < calls->rows.count; i++) {
        card next = {calls->rows.items[i], kind_of(calls->rows.items[i]), 1};
        if (deserves_a_card(next.call, next.kind))
            *LIST_PUSH(all) = next;
    }
    if (all.count > MOST_CARDS)
        join_repeats(&all);
    if (all.count > MOST_CARDS)
        leave_out_the_middle(&all);
    return all;
}

static word figure(const char *name, word (*spell)(double), double value)
{
    word result = {""};
    if (!isnan(value))
        snprintf(result.s, sizeof result.s, "%s %.30s", name, spell(value).s);
    return result;
}

static void figures_of(const card *shown, word lines[2])
{
    const call_row *call = shown->call;
    if (shown->kind == GS_CALL_BACKWARD) {
        snprintf(lines[0].s, sizeof lines[0].s, "scale %.30s", spell_scale(call->scale).s);
        snprintf(lines[1].s, sizeof lines[1].s, "weight %.30s", spell_number(call->weight).s);
    } else if (shown->kind == GS_CALL_UNSCALE) {
        lines[0] = figure("\u00f7", spell_scale, call->scale);
    } else if (shown->kind == GS_CALL_CLIP) {
        lines[0] = figure("saw", spell_number, call->norm);
        lines[1] = figure("threshold", spell_number, call->threshold);
    } else if (shown->kind == GS_CALL_EDIT) {
        lines[0] = isnan(call->weight) ? figure("bound", spell_number, call->threshold)
                                       : figure("\u00d7", spell_number, call->weight);
    } else if (shown->kind == GS_CALL_STEP) {
        lines[0] = figure("norm", spell_number, call->norm);
    } else if (shown->kind == GS_CALL_UPDATE) {
        lines[0] = figure("scale", spell_scale, call->scale);
    }
}

static void draw_card(page *on, const card *shown, int x, const card_context *among)
{
    const call_row *call = shown->call;
    int left = x + PADDING, width = CARD_WIDTH - PADDING - 2, y = on->y + PADDING + CARD_LINE / 2;
    text words = {0};
    page_box(on, x, on->y, CARD_WIDTH, CARD_HEIGHT, "card", *call->finding ? "red" : NULL);
    if (shown->count > 1)
        text_add(&words, "%lld\u00d7 ", (long long)shown->count);
    text_add(&words, "%s", shown->kind < GS_CALL_KINDS ? call_name(shown->kind, 0) : call->call);
    if (among->several_optimizers && call->optimizer >= 0)
        text_add(&words, " #%lld", (long long)call->optimizer);
    page_label(on, left, y, width,
               (type_style){.size = BODY_TYPE, .colour = *call->finding ? "red" : "ink", .bold = true},
               text_of(&words));

    word lines[2] = {{""}, {""}};
    figures_of(shown, lines);
    type_style figures = {.size = SMALL_TYPE, .colour = "ink"};
    page_label(on, left, y + CARD_LINE, width, figures, lines[0].s);
    bool tells_outcome = strcasecmp(call->outcome, "raised") == 0 || (!*lines[1].s && shown->kind != GS_CALL_ZERO);
    page_label(on, left, y + 2 * CARD_LINE, width, figures, tells_outcome ? call->outcome : lines[1].s);
    words.count = 0;
    if (*call->file && strcmp(call->file, among->main_file) == 0)
        text_add(&words, "line %lld", (long long)call->line);
    else if (*call->file)
        text_add(&words, "%s:%lld", base_name(call->file), (long long)call->line);
    page_label(on, left, y + 3 * CARD_LINE, width, small_type, text_of(&words));
    text_free(&words);
}

static void draw_cards(page *on, const cards *all, const card_context *among)
{
    for (size_t i = 0; i < all->count; i++) {
        int x = MARGIN + (int)(i % PER_ROW) * (CARD_WIDTH + ARROW_WIDTH), middle = on->y + CARD_HEIGHT / 2;
        if (all->items[i].call)
            draw_card(on, &all->items[i], x, among);
        else
            page_label(on, x + PADDING, middle, CARD_WIDTH, muted_type,
                       spell_count(all->items[i].count, "more call").s);
        if (i + 1 < all->count)
            page_label(on, x + CARD_WIDTH + 4, middle, 2 * ARROW_WIDTH, muted_type, "\u2192");
        if (i + 1 == all->count || (i + 1) % PER_ROW == 0)
            on->y += CARD_HEIGHT + ROW_GAP;
    }
}

/* The source line of each finding's first call. */
static void draw_mistakes(page *on, const short_table *calls)
{
    enum { MOST_MISTAKES = 4 };
    const char *told[MOST_MISTAKES];
    size_t told_count = 0;
    for (size_t i = 0; i < calls->rows.count && told_count < MOST_MISTAKES; i++) {
        const call_row *call = calls->rows.items[i];
        bool is_new = *call->finding;
        for (size_t j = 0; j < told_count; j++)
            is_new &= strcmp(told[j], call->finding) != 0;
        if (!is_new)
            continue;
        told[told_count++] = call->finding;
        page_label(on, MARGIN, on->y + LINE_HEIGHT / 2, NAME_WIDTH,
                   (type_style){.size = BODY_TYPE, .colour = "red", .bold = true}, call->finding);
        page_label(on, PLOT_LEFT, on->y + LINE_HEIGHT / 2, PAGE_RIGHT - PLOT_LEFT, plain_type, call->source);
        on->y += LINE_HEIGHT;
    }
}

void draw_calls(page *on, const run_data *data)
{
    cards all = cards_of(&data->calls);
    if (all.count == 0) {
        panel_without_data(on, title, "No calls were recorded.");
        return;
    }
    const call_row *first = all.items[0].call;
    text remark = {0};
    text_add(&remark, "Step %lld", (long long)run_drawn_step(data, first->step, first->trainer_step));
    if (*first->file)
        text_add(&remark, " in %s", base_name(first->file));
    if (data->highest_rank > 0)
        text_add(&remark, " on rank %lld", (long long)first->rank);
    text_add(&remark, ". A weight is the factor on a microbatch's loss, besides the scale.%s",
             data->last_optimizer > 0 ? " # numbers the optimizers." : "");
    panel_begin(on, title, text_of(&remark));
    draw_cards(on, &all, &(card_context){first->file, data->last_optimizer > 0});
    draw_mistakes(on, &data->calls);
    panel_end(on);
    text_free(&remark);
    free(all.items);
}
