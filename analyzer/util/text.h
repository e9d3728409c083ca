/* Building sentences, and spelling numbers as a report does. */
#ifndef ANALYZER_TEXT_H
#define ANALYZER_TEXT_H

#include "analyzer/util/base.h"

#include <stdarg.h>
#include <stdio.h>

/* Starts as {0}. */
typedef LIST(char) text;

void text_add(text *to, const char *format, ...) PRINTF_LIKE(2);
void text_add_va(text *to, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));
const char *text_of(const text *from); /* never NULL */
void text_free(text *unused);

/* A short string that needs no freeing: printf("%s", spell_number(x).s). */
typedef struct {
    char s[64];
} word;

word spell_number(double value);                   /* 14.8, 242,028, 6.1e-05 */
word spell_scale(double scale);                    /* 65536, 0.125, 4.7e-38 */
word spell_count(int64_t count, const char *noun); /* "1 update", "2,000 updates" */

const char *base_name(const char *path);

/* Adds users' text with control characters and malformed UTF-8 spelt out as \xNN, so that it can neither steer a
 * terminal nor break a JSON reader. */
void text_add_safely(text *to, const char *untrusted);
void print_line_safely(FILE *out, const char *untrusted);

/* A copy with each malformed UTF-8 byte replaced by '?'; NULL for NULL. */
char *copy_as_utf8(const char *untrusted);

#endif
