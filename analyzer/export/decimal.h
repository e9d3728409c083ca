/* Numbers as text that reads back to the very same value, several times faster than printf.
 * Each function writes at most LONGEST_DECIMAL bytes, with no terminator, and gives the end. */
#ifndef ANALYZER_DECIMAL_H
#define ANALYZER_DECIMAL_H

#include <stdint.h>

enum { LONGEST_DECIMAL = 32 };

char *put_whole(char *out, uint64_t value);

/* The value must be finite. 0.1, 65536, 4.7e-38: no more digits than it takes, but for a rare 17th. */
char *put_decimal(char *out, double value);

#endif
