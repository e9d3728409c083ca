#include "analyzer/csv/number.h"

#include "analyzer/util/base.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_NUMBER = 400, /* the largest double has 309 digits */
    EXACT_DIGITS = 15     /* so many digits, and the powers below, are exact in a double */
};
static const double powers_of_ten[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Most cells are short and plain, and one division rounds them correctly. */
static bool read_plain(const char *at, char decimal_mark, double *value)
{
    int64_t whole = 0;
    int digits = 0, decimals = -1;
    for (; *at && digits < EXACT_DIGITS; at++) {
        if (is_digit(*at)) {
            whole = 10 * whole + (*at - '0');
            digits++;
            decimals += decimals >= 0;
        } else if (*at == decimal_mark && decimals < 0) {
            decimals = 0;
        } else {
            return false;
        }
    }
    *value = decimals > 0 ? (double)whole / powers_of_ten[decimals] : (double)whole;
    return digits > 0 && !*at;
}

static size_t group_mark_length(const char *at, char decimal_mark)
{
    if (*at == (decimal_mark == '.' ? ',' : '.') || *at == ' ' || *at == '\'')
        return 1;
    return strncmp(at, "\u00a0", 2) == 0 ? 2 : strncmp(at, "\u202f", 3) == 0 ? 3 : 0;
}

/* Copies the digits before the decimal mark, and gives where they end; NULL if their groups are not threes. */
static const char *copy_whole_part(const char *at, char decimal_mark, char **out)
{
    size_t leading = strspn(at, "0123456789");
    bool may_be_grouped = leading >= 1 && leading <= 3 && *at != '0';
    *out = mempcpy(*out, at, leading);
    at += leading;
    for (size_t mark; may_be_grouped && (mark = group_mark_length(at, decimal_mark)); at += mark + 3) {
        if (strspn(at + mark, "0123456789") != 3)
            return NULL;
        *out = mempcpy(*out, at + mark, 3);
    }
    return at;
}

static bool read_in_full(const char *at, char decimal_mark, double *value)
{
    char plain[LONGEST_NUMBER + 1], *out = plain, *end;
    if (strlen(at) > LONGEST_NUMBER || !(is_digit(*at) || *at == decimal_mark))
        return false;
    if (!(at = copy_whole_part(at, decimal_mark, &out)))
        return false;
    if (*at == decimal_mark) {
        *out++ = '.';
        at++;
    }
    size_t rest = strspn(at, "0123456789eE+-");
    memcpy(out, at, rest);
    out[rest] = '\0';
    *value = strtod(plain, &end);
    return !at[rest] && end > plain && !*end;
}

bool number_with_mark(const char *written, char decimal_mark, double *value)
{
    size_t minus = *written == '-' ? 1 : *written == '\xe2' && strncmp(written, "\u2212", 3) == 0 ? 3 : 0;
    written += minus ? minus : *written == '+';
    if (!read_plain(written, decimal_mark, value) && !read_in_full(written, decimal_mark, value))
        return false;
    *value = minus ? -*value : *value;
    return true;
}

bool number_from_word(const char *written, double *value, bool *absent)
{
    static const struct {
        const char *word;
        double value;
        bool absent;
    } words[] = {
        {"", NAN, true},
        {"nan", NAN, false},
        {"-nan", NAN, false},
        {"inf", INFINITY, false},
        {"infinity", INFINITY, false},
        {"+inf", INFINITY, false},
        {"-inf", -INFINITY, false},
        {"-infinity", -INFINITY, false},
        {"true", 1, false},
        {"false", 0, false},
        {"na", NAN, true},
        {"n/a", NAN, true},
        {"#n/a", NAN, true},
        {"null", NAN, true},
        {"none", NAN, true},
        {"-", NAN, true},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(written, words[i].word) == 0) {
            *value = words[i].value;
            *absent = words[i].absent;
            return true;
        }
    }
    return false;
}
