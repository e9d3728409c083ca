/* The rows that come straight from records: those of the views. */
#include "analyzer/export/rows.h"
#include "analyzer/export/tables.h"

void write_site(csv_writer *to, const site *at)
{
    put_text_cell(to, at ? at->file : NULL);
    put_count_cell(to, at ? at->line : -1);
    put_text_cell(to, at ? at->source : NULL);
}

int64_t step_of_call(const record *in, size_t position)
{
    return in->step - (position < in->trailing_calls && in->step > 0);
}

static void begin_row(csv_writer *to, int run, const record *from)
{
    put_count_cell(to, run);
    put_count_cell(to, from->process->rank);
}

static void put_field(csv_writer *to, const gs_column *column, const void *fields)
{
    const void *field = (const char *)fields + column->offset;
    if (column->type == GS_REAL)
        put_number_cell(to, *(const double *)field);
    else if (column->type == GS_COUNT)
        put_count_cell(to, *(const int64_t *)field);
    else if (column->type == GS_TEXT)
        put_text_cell(to, *(const char *const *)field);
    else
        put_count_cell(to, column->type == GS_FLAG ? *(const bool *)field : *(const int *)field);
}

/* The next cells of the row, as far as they are the table's own columns and come from no join. */
static void put_fields(csv_writer *to, gs_table_id table, const void *fields)
{
    const gs_column *const *own = view_columns(table);
    while (own[to->column])
        put_field(to, own[to->column], fields);
}

void write_step_row(csv_writer *to, int run, const record *from)
{
    if (from->optimizer == GS_NONE)
        return;
    const origin *born = from->origin;
    const layer *in = born ? born->layer : NULL;
    begin_row(to, run, from);
    put_fields(to, GS_RECORDS, &from->row);
    put_text_cell(to, in ? in->name : NULL);
    put_text_cell(to, born ? phase_names[born->phase] : NULL);
    put_text_cell(to, in ? in->model : NULL);
    put_text_cell(to, born ? born->op : NULL);
    put_fields(to, GS_RECORDS, &from->row);
}

void write_layer_rows(csv_writer *to, int run, const record *from)
{
    for (const layer_row *each = from->layer_rows; each < from->layer_rows + from->layer_row_count; each++) {
        const layer *owner = each->tensor->layer;
        begin_row(to, run, from);
        put_count_cell(to, from->step);
        put_text_cell(to, owner ? owner->model : NULL);
        put_text_cell(to, owner ? owner->name : NULL);
        put_text_cell(to, each->tensor->name);
        put_fields(to, GS_LAYER_ROWS, &each->row);
        put_text_cell(to, each->tensor->dtype);
        put_count_cell(to, from->optimizer);
        put_fields(to, GS_LAYER_ROWS, &each->row);
        put_count_cell(to, from->trainer_step);
    }
}

void write_event_rows(csv_writer *to, int run, const record *from)
{
    for (size_t i = 0; i < from->call_count; i++) {
        const gs_call *call = &from->calls[i];
        begin_row(to, run, from);
        put_count_cell(to, step_of_call(from, i));
        put_count_cell(to, from->seq);
        put_count_cell(to, (int64_t)i);
        put_text_cell(to, gs_call_layouts[call->kind].name);
        put_count_cell(to, call->optimizer);
        put_count_cell(to, call->scaler);
        write_site(to, process_site(from->process, call->site));
    }
}

bool had_nonfinite_loss(const record *update)
{
    if (!isnan(update->loss))
        return false;
    for (size_t i = 0; i < update->call_count; i++) {
        if (update->calls[i].kind == GS_CALL_BACKWARD && (update->calls[i].flags & GS_NONFINITE))
            return true;
    }
    return update->call_count == 0 && update->origin && update->origin->phase != PHASE_BACKWARD;
}

void write_nonfinite_loss(csv_writer *to, int run, const record *from)
{
    if (!had_nonfinite_loss(from))
        return;
    begin_row(to, run, from);
    put_count_cell(to, from->step);
    put_count_cell(to, from->trainer_step);
}
