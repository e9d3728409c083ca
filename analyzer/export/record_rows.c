/* The rows that come straight from records: those of the views. */
#include "analyzer/export/rows.h"

void write_site(sheet *to, const site *at)
{
    sheet_text(to, at ? at->file : NULL);
    sheet_count(to, at ? at->line : -1);
    sheet_text(to, at ? at->source : NULL);
}

int64_t step_of_call(const record *in, size_t position)
{
    return in->step - (position < in->trailing_calls && in->step > 0);
}

static void begin_row(sheet *to, int run, const record *from)
{
    sheet_count(to, run);
    sheet_count(to, from->process->rank);
}

static void write_origin(sheet *to, const origin *born)
{
    const layer *in = born ? born->layer : NULL;
    sheet_text(to, in ? in->name : NULL);
    sheet_text(to, born ? phase_names[born->phase] : NULL);
    sheet_text(to, in ? in->model : NULL);
    sheet_text(to, born ? born->op : NULL);
}

void write_step_row(sheet *to, int run, const record *from)
{
    if (from->optimizer == GS_NONE)
        return;
    begin_row(to, run, from);
    sheet_count(to, from->optimizer);
    sheet_count(to, from->step);
    sheet_count(to, from->scaler);
    sheet_number(to, from->scale);
    sheet_count(to, from->skipped);
    sheet_count(to, from->microbatches);
    sheet_number(to, from->loss);
    sheet_number(to, from->norm_pre_unscale);
    sheet_number(to, from->norm_post_unscale);
    sheet_number(to, from->norm_applied);
    write_origin(to, from->origin);
    sheet_count(to, from->inf_count);
    sheet_count(to, from->nan_count);
    sheet_number(to, from->grad_peak);
    sheet_number(to, from->learning_rate);
    sheet_number(to, from->clip_threshold);
    sheet_count(to, from->elapsed_ms);
}

void write_layer_rows(sheet *to, int run, const record *from)
{
    for (size_t i = 0; i < from->layer_row_count; i++) {
        const layer_row *row = &from->layer_rows[i];
        const layer *owner = row->tensor->layer;
        begin_row(to, run, from);
        sheet_count(to, from->step);
        sheet_text(to, owner ? owner->model : NULL);
        sheet_text(to, owner ? owner->name : NULL);
        sheet_text(to, row->tensor->name);
        sheet_number(to, row->peak);
        sheet_count(to, row->inf_count);
        sheet_count(to, row->nan_count);
        sheet_number(to, row->norm_pre_unscale);
        sheet_number(to, row->norm_post_unscale);
        sheet_text(to, row->tensor->dtype);
        sheet_count(to, from->optimizer);
    }
}

void write_event_rows(sheet *to, int run, const record *from)
{
    for (size_t i = 0; i < from->call_count; i++) {
        const gs_call *call = &from->calls[i];
        begin_row(to, run, from);
        sheet_count(to, step_of_call(from, i));
        sheet_count(to, from->seq);
        sheet_count(to, (int64_t)i);
        sheet_text(to, gs_call_layouts[call->kind].name);
        sheet_count(to, call->optimizer);
        sheet_count(to, call->scaler);
        write_site(to, process_site(from->process, call->site));
    }
}

/* The `steps` view has no loss both where it was inf or NaN and where it was not seen. The calls tell which. */
static bool had_nonfinite_loss(const record *update)
{
    if (!isnan(update->loss))
        return false;
    for (size_t i = 0; i < update->call_count; i++) {
        if (update->calls[i].kind == GS_CALL_BACKWARD && (update->calls[i].flags & GS_NONFINITE))
            return true;
    }
    return update->call_count == 0 && update->origin && update->origin->phase != PHASE_BACKWARD;
}

void write_nonfinite_loss(sheet *to, int run, const record *from)
{
    if (!had_nonfinite_loss(from))
        return;
    begin_row(to, run, from);
    sheet_count(to, from->step);
}
