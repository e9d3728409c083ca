#include "analyzer/engine/description.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static text *add_row(description *out, const char *label, row_kind kind, const char *format, va_list arguments)
{
    description_row *row = LIST_PUSH(out->rows);
    *row = (description_row){label, kind, {0}};
    text_add_va(&row->body, format, arguments);
    return &row->body;
}

text *say(description *out, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text *body = add_row(out, label, ROW_PROSE, format, arguments);
    va_end(arguments);
    return body;
}

text *say_literally(description *out, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text *body = add_row(out, label, ROW_LITERAL, format, arguments);
    va_end(arguments);
    return body;
}

text *give_code(description *out, const char *format, ...)
{
    text *line = LIST_PUSH(out->code);
    *line = (text){0};
    va_list arguments;
    va_start(arguments, format);
    text_add_va(line, format, arguments);
    va_end(arguments);
    return line;
}

void give_lines(description *out, const char *const *lines)
{
    for (; *lines; lines++)
        give_code(out, "%s", *lines);
}

void drop_fix(description *out)
{
    text_free(&out->fix);
    while (out->code.count > 0)
        text_free(&out->code.items[--out->code.count]);
}

void say_figure(description *out, const char *name, double value, const char *remark)
{
    if (!isnan(value))
        say_literally(out, "", "%-18s %10s%s%s", name, spell_number(value).s, *remark ? "    " : "", remark);
}

void say_growth(description *out, const finding *found, const point *story, int count, int64_t overflow_step)
{
    text *steps = say_literally(out, "Growth", "%-8s", "step");
    for (int i = 0; i < count; i++)
        text_add(steps, " %8lld", trainer_step_of(found, llround(story[i].step)));
    if (overflow_step >= 0)
        text_add(steps, " %8lld", trainer_step_of(found, overflow_step));
    text *peaks = say_literally(out, "", "%-8s", "max|out|");
    for (int i = 0; i < count; i++)
        text_add(peaks, " %8s", spell_number(story[i].value).s);
    text_add(peaks, "%s    (fp16 ends at 65,504)", overflow_step >= 0 ? "      inf" : "");
}

word spell_forecast_step(const finding *found, double step)
{
    return spell_number(ceil(step) + (double)(trainer_step_of(found, found->last_step) - found->last_step));
}

word spell_line(const finding *found, int site_id)
{
    const site *at = process_site(found->process, site_id), *own = found->place.site;
    at = at && at->within && found->is_trainers_call && same_site(at, own) ? at->within : at;
    gs_call_kind kind = site_id == found->culprit.site ? found->culprit.kind : GS_CALL_NONE;
    word result = kind == GS_CALL_ZERO   ? (word){"the code that clears the gradients"}
                  : kind == GS_CALL_EDIT ? (word){"the code that changes the gradients"}
                                         : (word){"a call whose line is not known"};
    if (at && (!own || same_string(at->file, own->file)))
        snprintf(result.s, sizeof result.s, "line %d", at->line);
    else if (at && snprintf(result.s, sizeof result.s, "%s:%d", base_name(at->file), at->line) >= (int)sizeof result.s)
        snprintf(result.s, sizeof result.s, "line %d of another file", at->line);
    return result;
}

void add_layer_name(text *to, const layer *named)
{
    bool is_bare_index = *named->name >= '0' && *named->name <= '9'; /* as a Sequential names its children */
    if (*named->name)
        text_add(to, "%s%s", is_bare_index ? "layer " : "", named->name);
    else
        text_add(to, "%s", named->model ? named->model : "the model");
}

void add_layer(text *to, const layer *named, const tensor *value)
{
    add_layer_name(to, named);
    if (!*named->name)
        return;
    if (named->type && value)
        text_add(to, " (%s, %s)", named->type, value->dtype);
    else if (named->type || value)
        text_add(to, " (%s)", named->type ? named->type : value->dtype);
}

void add_birthplace(text *to, const origin *born)
{
    if (born->phase == PHASE_INPUT) {
        const tensor *input = born->tensor;
        text_add(to, "%s", input ? input->name : "the targets, or another tensor of the batch");
        if (input && input->layer) {
            text_add(to, " of ");
            add_layer(to, input->layer, NULL);
        }
    } else {
        const char *part = born->phase == PHASE_STATE && born->tensor ? born->tensor->name : born->op;
        if (part)
            text_add(to, "%s%s ", part, born->phase == PHASE_STATE && born->layer ? " of" : born->layer ? " in" : ",");
        if (born->layer)
            add_layer(to, born->layer, born->tensor && born->tensor->role != ROLE_GRADIENT ? born->tensor : NULL);
        else
            text_add(to, "%s", part ? "outside any module" : "the loss, or other code outside any module");
    }
    if (born->site)
        text_add(to, ", %s:%d", base_name(born->site->file), born->site->line);
}

bool is_in_c(const finding *found)
{
    return found->process->is_c;
}

const finding *reported_cause(const finding *symptom)
{
    const finding *root = symptom->cause;
    while (root && root->cause)
        root = root->cause;
    bool is_a_mistake = root && root->rule->group != GROUP_ORIGIN;
    return is_a_mistake ? root : symptom->cause;
}

void description_message(const finding *found, const description *described, text *out)
{
    text_add(out, "%s: %s.", found->rule->summary, text_of(&described->headline));
    for (size_t i = 0; i < described->rows.count; i++) {
        const description_row *row = &described->rows.items[i];
        if (row->kind != ROW_PROSE || row->body.count == 0)
            continue;
        text_add(out, " %s%s%s", row->label, *row->label ? ": " : "", text_of(&row->body));
        char last = row->body.items[row->body.count - 1];
        if (last == ':' && i + 1 < described->rows.count && row[1].kind == ROW_LITERAL)
            text_add(out, " `%s`", text_of(&row[1].body));
        if (last != '.')
            text_add(out, ".");
    }
}

void description_fix(const description *described, text *out)
{
    text_add(out, "%s", text_of(&described->fix));
    for (size_t i = 0; i < described->code.count; i++)
        text_add(out, "\n    %s", text_of(&described->code.items[i]));
}

void description_free(description *unused)
{
    for (size_t i = 0; i < unused->rows.count; i++)
        text_free(&unused->rows.items[i].body);
    free(unused->rows.items);
    text_free(&unused->headline);
    drop_fix(unused);
    free(unused->code.items);
}
