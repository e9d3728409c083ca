/* Writes one CSV file, cell by cell: UTF-8, commas, quotes as in RFC 4180. A row ends after its last column.
 *
 * An unknown value is an empty cell, and an empty text is "". Text that a spreadsheet would take for a formula gets
 * an apostrophe in front, and so does text that would seem to have been given one, so it can always be undone. */
#ifndef ANALYZER_SHEET_H
#define ANALYZER_SHEET_H

#include "analyzer/export/draft.h"
#include "analyzer/util/text.h"

typedef struct {
    const char *file_name;
    const char *const *columns;
    size_t column_count;
} sheet_layout;

typedef struct {
    draft *file;
    size_t column, column_count;
    uint32_t left_out; /* a bit for each column whose cells are taken and not written */
    text pending;
} sheet;

/* Writes the header. The first column cannot be left out. False after saying why. */
bool sheet_open(sheet *made, const char *folder, const sheet_layout *layout, uint32_t left_out);

/* The file is then ready for draft_publish. */
bool sheet_close(sheet *written);

void sheet_count(sheet *to, int64_t count);   /* unknown if negative */
void sheet_number(sheet *to, double number);  /* unknown if not finite */
void sheet_text(sheet *to, const char *cell); /* unknown if NULL */

/* The text that was given to sheet_text, from the cell as a CSV reader gives it. */
const char *sheet_original_text(const char *cell);

#endif
