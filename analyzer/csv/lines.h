/* The lines of a text file, however it was saved: UTF-8 or UTF-16, with or without a byte-order mark, and with LF,
 * CRLF or CR at the ends. Memory is fixed, whatever the file holds. */
#ifndef ANALYZER_LINES_H
#define ANALYZER_LINES_H

#include "analyzer/util/base.h"

#include <stdio.h>

enum { LONGEST_LINE = 1 << 20 }; /* bytes */

typedef struct {
    char *text; /* the caller may change it; it lasts until the next line is read. A NUL byte has become a space */
    size_t length;
    int64_t number; /* from 1 */
    bool too_long;  /* only a part of the line: the rest comes next, under the same number */
    bool unended;   /* the file stops without ending it */
    bool redrawn;   /* it ends in a CR alone, as a progress bar does */
} text_line;

typedef struct line_reader line_reader;

/* Gives NULL after saying why. "-" is the standard input; it, and any other pipe, is copied to a temporary file. */
line_reader *lines_open(const char *path);
line_reader *lines_of_file(FILE *seekable, const char *name); /* closes the file with the reader */
void lines_close(line_reader *reader);

const char *lines_name(const line_reader *reader);
void lines_rewind(line_reader *reader);

/* The file itself, for a format that is not text. Rewind the reader before its next line. */
FILE *lines_file(const line_reader *reader);

/* 1 with a line, 0 at the end, -1 after saying why the file cannot be read. */
int lines_next(line_reader *reader, text_line *next);

#endif
