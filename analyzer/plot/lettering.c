#include "analyzer/plot/lettering.h"

#include <ctype.h>
#include <string.h>

static const char ELLIPSIS[] = "\u2026", WORD_JOINER[] = "\u2060";

static bool continues_a_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* A character's whole width goes to its first byte. From 0xe3 on, they are East Asian or emoji. */
static double ems_of_byte(char byte)
{
    if ((unsigned char)byte >= 0x80)
        return continues_a_character(byte) ? 0 : (unsigned char)byte >= 0xe3 ? 1.1 : 0.75;
    if (strchr(" .,:;'!|ijlI/\\", byte))
        return 0.32;
    if (strchr("frt()[]-", byte))
        return 0.4;
    if (strchr("mwMW@%#=+<>~^&", byte))
        return 0.93;
    return isupper((unsigned char)byte) ? 0.71 : 0.625;
}

double ems_of(const char *words)
{
    double ems = 0;
    for (; *words; words++)
        ems += ems_of_byte(*words);
    return ems;
}

static size_t bytes_within(const char *words, double ems)
{
    size_t length = 0;
    while (words[length] && (ems -= ems_of_byte(words[length])) >= 0)
        length++;
    return length;
}

size_t line_length(const char *words, double ems)
{
    size_t length = bytes_within(words, ems > 2 ? ems : 2);
    const char *space = words[length] ? memrchr(words, ' ', length + 1) : NULL;
    return space && space > words ? (size_t)(space - words) : length;
}

/* gnuplot runs what is in backticks and expands @macros before it reads escapes, so those are written in octal. A quote
 * is not, since versions differ on octal that begins with 0. The SVG terminal passes on "&#x" and "]]>", which break
 * XML, as do the characters U+FFFE and U+FFFF, and "\U+" may be read as the start of a code point. */
static void add_escaped(text *to, const char *words, size_t length)
{
    for (const char *at = words; at < words + length; at++) {
        if (strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0) {
            text_add(to, "\ufffd");
            at += 2;
            continue;
        }
        text_add(to, strchr("\\`@", *at) ? "\\%o" : *at == '"' ? "\\%c" : "%c", (unsigned char)*at);
        if (strncmp(at, "&#x", 3) == 0 || strncmp(at, "]>", 2) == 0 || strncmp(at, "\\U+", 3) == 0)
            text_add(to, "%s", WORD_JOINER);
    }
}

void add_gnuplot_string(text *to, const char *untrusted, double ems)
{
    text safe = {0};
    text_add_safely(&safe, untrusted);
    const char *words = text_of(&safe);
    text_add(to, "\"");
    if (ems_of(words) <= ems) {
        add_escaped(to, words, safe.count);
    } else {
        double half = (ems - 1) / 2;
        const char *tail = words + safe.count;
        for (double used = 0; tail > words && (used += ems_of_byte(tail[-1])) <= half;)
            tail--;
        while (continues_a_character(*tail))
            tail++;
        add_escaped(to, words, bytes_within(words, half));
        text_add(to, "%s", ELLIPSIS);
        add_escaped(to, tail, strlen(tail));
    }
    text_add(to, "\"");
    text_free(&safe);
}
