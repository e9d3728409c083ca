#include "analyzer/engine/batch.h"

#include "schemas/common/shell.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    WATCH_MARGIN = 2, /* steps on each side, since a GPU does not repeat a run exactly */
    SPELT_ROWS = 8
};

/* An origin's rows are those of its first occurrence, at which it has not been taken for the finding's own yet. */
void batch_note(const context *now, finding *found, const gs_call *call, const origin *born)
{
    if ((call->flags & GS_IN_EVALUATION) && found->count == 1) /* it may have run just before that was saved */
        found->checkpoint = (checkpoint){0};
    found->was_watched |= (call->flags & GS_WATCHED) != 0;
    found->capture = found->capture ? found->capture : born->capture;
    if (found->batch.trainer_step && (found->batch.rows || !born->bad_rows))
        return;
    bool is_placed = call->origin.microbatch >= 0 && call->origin.microbatch < INT_MAX;
    found->batch =
        (guilty_batch){now->record->trainer_step, now->process->rank, is_placed ? (int)call->origin.microbatch : -1,
                       now->record->microbatches, born->bad_rows,     call->flags & GS_IN_EVALUATION};
}

int batch_rows(const guilty_batch *batch, int rows[MOST_LISTED_ROWS], int *more)
{
    int count = 0;
    *more = 0;
    char *end = NULL;
    for (const char *at = batch->rows; at && *at; at = end) {
        at += strspn(at, " ");
        long number = strtol(at, &end, 10);
        if (end == at || number < 0 || number > INT_MAX)
            break;
        if (*at == '+')
            *more = (int)number;
        else if (count < MOST_LISTED_ROWS)
            rows[count++] = (int)number;
    }
    return count;
}

const site *definition_for(const finding *found)
{
    const origin *born = found->origin;
    bool lacks_op = born && !born->op && (born->phase == PHASE_FORWARD || born->phase == PHASE_BACKWARD);
    return lacks_op && born->layer ? born->layer->definition : NULL;
}

static bool counts_its_own_steps(const loop *seen)
{
    return library_manages(seen->library) || seen->trainer == HF_TRAINER_LIBRARY ||
           seen->trainer == LIGHTNING_LIBRARY || seen->trainer == MANUAL_LIGHTNING_LIBRARY;
}

static bool was_compiled(const process *of)
{
    for (size_t i = 0; i < of->notes.count; i++) {
        if (strstr(of->notes.items[i], "--no-compile"))
            return true;
    }
    return false;
}

static bool was_watched_whole(const finding *found)
{
    return found->was_watched && !was_compiled(found->process);
}

static bool needs_rerun(const finding *found)
{
    const origin *born = found->origin;
    if (!born || !found->batch.trainer_step || is_in_c(found) || was_watched_whole(found))
        return false;
    return born->phase == PHASE_INPUT ? !found->batch.rows && !found->capture : !origin_is_exact(born);
}

/* Of a rerun from the nearest checkpoint. */
static long long first_step_of_rerun(const analysis *of, const finding *found)
{
    const observer *run = of->observers.items[found->process->index];
    if (found->checkpoint.trainer_step > 0 || run->tallies.count == 0)
        return found->checkpoint.trainer_step + 1;
    return run->tallies.items[0].first_trainer_step;
}

static word range_to_watch(const analysis *of, const finding *found)
{
    long long step = trainer_step_of(found, found->first_step), from = step;
    while (from > step - WATCH_MARGIN && from > first_step_of_rerun(of, found))
        from--;
    word range;
    snprintf(range.s, sizeof range.s, "%lld:%lld", from, step + WATCH_MARGIN);
    return range;
}

void add_rerun_options(text *to, const analysis *of, const finding *found)
{
    if (!needs_rerun(found))
        return;
    if (first_step_of_rerun(of, found) > 1 && !counts_its_own_steps(&of->observers.items[found->process->index]->loop))
        text_add(to, "--first-step %lld ", first_step_of_rerun(of, found));
    text_add(to, "--watch-steps %s%s", range_to_watch(of, found).s,
             was_compiled(found->process) ? " --no-compile" : "");
}

static void add_word(text *to, const char *plain)
{
    char *quoted = shell_quote(plain);
    text_add(to, " %s", quoted ? quoted : "");
    free(quoted);
}

/* A trace holds no arguments, which may be secret. `gstrace run` ends by printing the command with them. */
static void say_command(description *out, const finding *found, const char *options)
{
    const char *program = found->process->launch.program, *script = found->process->script;
    if (!program) {
        say_literally(out, "", "gstrace.trace(path, watch_steps=\"%s\")", range_to_watch(out->analysis, found).s);
        return;
    }
    text *command = say_literally(out, "", "gstrace run -o");
    add_word(command, out->analysis->attempt->path);
    text_add(command, " %s --", options);
    add_word(command, program);
    if (script && *script && *script != '-' && !same_string(base_name(script), base_name(program)))
        add_word(command, script);
}

static void say_rerun(description *out, const finding *found)
{
    text options = {0};
    add_rerun_options(&options, out->analysis, found);
    if (options.count == 0)
        return;
    const checkpoint *saved = &found->checkpoint;
    text *row =
        say(out, "Next", "For the %s, ", found->origin->phase == PHASE_INPUT ? "rows" : "op, its line and the rows");
    if (saved->path)
        text_add(row, "resume from %s (step %lld)", saved->path, (long long)saved->trainer_step);
    else if (saved->trainer_step)
        text_add(row, "resume from the checkpoint of step %lld", (long long)saved->trainer_step);
    else
        text_add(row, "repeat the run");
    text_add(row, found->process->launch.program ? " with the same seed, adding your arguments to this:"
                                                 : " with the same seed, under:");
    say_command(out, found, text_of(&options));
    library trainer = observer_of(out, found)->loop.trainer;
    if (saved->trainer_step && (trainer == LIGHTNING_LIBRARY || trainer == MANUAL_LIGHTNING_LIBRARY))
        say(out, "", "Lightning begins a plain loader anew when it resumes in mid-epoch. Then repeat the whole run.");
    text_free(&options);
}

static void add_rows(text *to, const guilty_batch *batch)
{
    int rows[MOST_LISTED_ROWS], more, count = batch_rows(batch, rows, &more);
    for (int i = 0; i < count && i < SPELT_ROWS; i++)
        text_add(to, "%s%d", i > 0 ? ", " : count > 1 ? ", rows " : ", row ", rows[i]);
    if (count > SPELT_ROWS)
        text_add(to, " and %lld more", (long long)more + count - SPELT_ROWS);
}

void say_batch(description *out, const finding *found)
{
    const guilty_batch *batch = &found->batch;
    bool names_a_microbatch = batch->microbatch >= 0 && batch->microbatches > 1;
    if (batch->trainer_step && (batch->rows || names_a_microbatch)) {
        text *row = say(out, "Batch", "At step %lld", (long long)batch->trainer_step);
        if (out->analysis->attempt->world_size > 1)
            text_add(row, ", rank %d", batch->rank);
        if (batch->is_evaluation)
            text_add(row, ", in an evaluation");
        if (names_a_microbatch)
            text_add(row, ", microbatch %d", batch->microbatch);
        add_rows(row, batch);
        text_add(row, " (counted from 0).");
        if (batch->rows && found->origin && !found->origin->tensor)
            text_add(row, " These are rows of the bad tensor, which need not be samples.");
    }
    if (found->capture)
        say_literally(out, "Saved", "%s", found->capture);
    if (found->capture && found->origin && !found->origin->layer && !found->origin->tensor)
        say(out, "", "It has only what modules had been given by then. Targets and other tensors may be missing.");
    if (was_watched_whole(found) && found->origin && found->origin->phase == PHASE_FORWARD && !found->origin->op &&
        !found->fails_in_any_type)
        say(out, "Watched",
            "No op of torch's was seen to give it. Look at other code: NumPy, an extension or a kernel.");
    say_rerun(out, found);
}
