/* gstrace's only voice: whole lines on stderr, each behind "gstrace: ". */
#ifndef GS_SAY_H
#define GS_SAY_H

#include <stdbool.h>

/* One write a line, from any thread. Control characters are shown as '?', and a failed write is ignored. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, for `return refuse(...)`: the result is false. */
bool refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Puts '?' for ASCII's controls, and for the two-byte ones of UTF-8 that terminals also obey. */
void mask_controls(char *text);

#endif
