#include "analyzer/export/export.h"

#include "analyzer/export/rows.h"
#include "analyzer/export/tables.h"
#include "analyzer/export/update.h"

typedef struct {
    analysis *analysis;
    csv_writer files[TABLES]; /* one that is not wanted has no file */
    update_choice update;
} exporter;

static void export_round(void *listener, const round_of_records *fed)
{
    exporter *to = listener;
    int run = to->analysis->attempt->number;
    for (size_t i = 0; i < fed->count; i++) {
        const record *each = fed->records[i];
        write_step_row(&to->files[TABLE_STEPS], run, each);
        write_layer_rows(&to->files[TABLE_LAYERS], run, each);
        write_nonfinite_loss(&to->files[TABLE_NONFINITE_LOSSES], run, each);
        if (to->files[TABLE_EVENTS].file)
            write_event_rows(&to->files[TABLE_EVENTS], run, each);
        update_consider(&to->update, to->analysis, each);
    }
}

static bool open_files(exporter *of, const export_request *request)
{
    for (export_table table = 0; table < TABLES; table++) {
        if (request->only_plotted && table == TABLE_EVENTS)
            continue;
        uint32_t left_out = request->only_plotted ? columns_not_plotted(table) : 0;
        if (!csv_writer_open(&of->files[table], request->folder, export_layout(table), left_out))
            return false;
    }
    return true;
}

static bool write_files(exporter *to)
{
    to->analysis->after_round = export_round;
    to->analysis->listener = to;
    if (!analysis_run(to->analysis))
        return false;
    write_finding_rows(&to->files[TABLE_FINDINGS], to->analysis);
    write_summary_row(&to->files[TABLE_SUMMARY], to->analysis);
    write_coverage_rows(&to->files[TABLE_COVERAGE], to->analysis);
    update_write(&to->update, to->analysis, &to->files[TABLE_UPDATE]);
    return true;
}

static bool publish_files(exporter *of)
{
    bool ok = true;
    for (csv_writer *each = of->files; ok && each < of->files + TABLES; each++)
        ok = !each->file || csv_writer_close(each);
    for (csv_writer *each = of->files; ok && each < of->files + TABLES; each++)
        ok = !each->file || atomic_file_publish(each->file);
    return ok;
}

bool export_run(const export_request *request)
{
    job *files = job_open(request->traces, request->trace_count);
    attempt *run = files ? attempt_open(files, request->run) : NULL;
    exporter to = {.analysis = run ? analysis_new(run) : NULL};
    bool ok = run && make_folder(request->folder) && open_files(&to, request) && write_files(&to) && publish_files(&to);
    for (export_table table = 0; table < TABLES; table++)
        text_free(&to.files[table].pending);
    update_free(&to.update);
    analysis_free(to.analysis);
    attempt_close(run);
    job_close(files);
    return ok;
}
