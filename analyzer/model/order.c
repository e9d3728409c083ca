#include "analyzer/model/order.h"

#include <ctype.h>

enum { LONGEST_REPEAT = 6, MOST_SHOWN = 16 };

const char *call_name(gs_call_kind kind, uint32_t flags)
{
    switch (kind) {
    case GS_CALL_UNSCALE:
        return "unscale_";
    case GS_CALL_EDIT:
        return "edit by hand";
    case GS_CALL_ZERO:
        return flags & GS_BY_HAND ? "zero by hand" : "zero_grad";
    case GS_CALL_SCALER_STEP:
        return "scaler.step";
    case GS_CALL_STEP:
        return flags & GS_SKIPPED ? "skipped step" : flags & GS_IN_SCALER ? "scaler.step" : "step";
    default:
        return gs_call_layouts[kind].name;
    }
}

static bool is_shown(const gs_call *call)
{
    const uint64_t shown = GS_KIND_BIT(GS_CALL_BACKWARD) | GS_KIND_BIT(GS_CALL_UNSCALE) | GS_KIND_BIT(GS_CALL_CLIP) |
                           GS_KIND_BIT(GS_CALL_EDIT) | GS_KIND_BIT(GS_CALL_ZERO) | GS_KIND_BIT(GS_CALL_STEP) |
                           GS_KIND_BIT(GS_CALL_UPDATE) | GS_KIND_BIT(GS_CALL_SCHEDULER);
    if (call->kind == GS_CALL_SCALER_STEP)
        return call->flags & GS_FAILED;
    return (shown & GS_KIND_BIT(call->kind)) && !(call->flags & GS_SAME_CALL);
}

void order_add(call_order *order, const gs_call *call)
{
    if (is_shown(call))
        order->calls[order->count++ % REMEMBERED_CALLS] = (ordered_call){call->kind, call->site, call->flags};
}

static const ordered_call *call_at(const call_order *order, uint64_t index)
{
    return &order->calls[index % REMEMBERED_CALLS];
}

static bool is_culprit(const ordered_call *call, const gs_call *culprit)
{
    bool same_kind =
        call->kind == culprit->kind || (call->kind == GS_CALL_STEP && culprit->kind == GS_CALL_SCALER_STEP);
    return same_kind && call->site == culprit->site;
}

static uint64_t first_to_show(const call_order *order, int updates, const gs_call *culprit)
{
    uint64_t oldest = order->count > REMEMBERED_CALLS ? order->count - REMEMBERED_CALLS : 0;
    uint64_t first = order->count, culprit_at = order->count;
    bool has_backward = false; /* steps with none between them are those of one batch */
    for (uint64_t i = order->count; i-- > oldest && (updates > 0 || culprit_at == order->count);) {
        const ordered_call *call = call_at(order, i);
        has_backward |= call->kind == GS_CALL_BACKWARD;
        updates -= call->kind == GS_CALL_STEP && i + 1 < order->count && (has_backward || updates > 1);
        if (updates > 0 && call->kind != GS_CALL_UPDATE && call->kind != GS_CALL_SCHEDULER)
            first = i;
        if (culprit_at == order->count && is_culprit(call, culprit))
            culprit_at = i;
    }
    return culprit_at < first ? culprit_at : first;
}

static bool read_alike(const ordered_call *a, const ordered_call *b)
{
    return a->kind == b->kind && a->site == b->site &&
           !((a->flags ^ b->flags) & (GS_IN_SCALER | GS_BY_HAND | GS_FAILED));
}

static int repeats_of(const call_order *order, uint64_t start, uint64_t length)
{
    uint64_t i = start + length;
    while (i < order->count && read_alike(call_at(order, i), call_at(order, i - length)))
        i++;
    return (int)((i - start) / length);
}

static void add_call(const ordered_call *call, process *owner, const gs_call *culprit, text *out)
{
    for (const char *letter = call_name(call->kind, call->flags); *letter; letter++)
        text_add(out, "%c", is_culprit(call, culprit) ? toupper(*letter) : *letter);
    const site *at = process_site(owner, call->site), *main = process_site(owner, culprit->site);
    if (at && main && !same_string(at->file, main->file))
        text_add(out, " (%s:%d)", base_name(at->file), at->line);
    else if (at)
        text_add(out, " (%d)", at->line);
    if (call->flags & GS_FAILED)
        text_add(out, " raises");
}

void order_describe(const call_order *order, process *owner, int updates, const gs_call *culprit, text *out)
{
    int shown = 0;
    for (uint64_t i = first_to_show(order, updates, culprit); i < order->count;) {
        uint64_t length = 1;
        while (length <= LONGEST_REPEAT && repeats_of(order, i, length) < 2)
            length++;
        int repeats = length <= LONGEST_REPEAT ? repeats_of(order, i, length) : 1;
        length = repeats > 1 ? length : 1;
        if (shown > MOST_SHOWN) {
            text_add(out, " -> ...");
            return;
        }
        text_add(out, "%s", shown ? " -> " : "");
        if (repeats > 1)
            text_add(out, "%d x [", repeats);
        for (uint64_t j = 0; j < length; j++, shown++) {
            text_add(out, "%s", j ? " -> " : "");
            add_call(call_at(order, i + j), owner, culprit, out);
        }
        text_add(out, "%s", repeats > 1 ? "]" : "");
        i += length * (uint64_t)repeats;
    }
}
